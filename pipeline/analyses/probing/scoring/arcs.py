"""The rows of trees.csv: a few predicted trees, beside the gold ones."""

from collections.abc import Iterator
from typing import NamedTuple

from pipeline.analyses.probing.scoring.probed import Probed
from pipeline.analyses.probing.stored import WORD_SEPARATOR

_SENTENCES = 3
_LENGTHS = (8, 14)


class Arc(NamedTuple):
    model: str
    corpus: str
    layer: int
    sentence: int
    words: str
    tree: str
    first: int
    second: int
    correct: bool


def arcs(probed: Probed) -> Iterator[Arc]:
    """At the best layer and first seed.

    Sentences are picked by length alone, not by how well they went.
    """
    if probed.task.kind != "distance":
        return
    examples, runs, predictions = probed.tables
    layer = probed.main_curve("structural").layer
    first_run = runs.index[runs["layer"] == layer][0]
    fitting = examples[examples["words"].map(len).between(*_LENGTHS)]
    chosen = fitting.iloc[:: max(1, len(fitting) // _SENTENCES)].head(_SENTENCES)
    for at, example in chosen.iterrows():
        flat = predictions["predicted"][first_run * len(examples) + at].tolist()
        predicted = set(zip(flat[::2], flat[1::2], strict=True))
        gold = {
            (min(word, head - 1), max(word, head - 1))
            for word, head in enumerate(example["heads"].tolist())
            if head and not example["punctuation"][[word, head - 1]].any()
        }
        place = (probed.place.model, probed.place.corpus, layer, example["sentence"])
        words = WORD_SEPARATOR.join(example["words"])
        for tree, edges in (("gold", gold), ("predicted", predicted)):
            for edge in sorted(edges):
                yield Arc(*place, words, tree, *edge, edge in gold)
