"""Makes the rows of trees.csv, which sets a few predicted trees beside the gold ones.

The sentences are picked by their length alone, so that they do not flatter the probe.
"""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from pipeline.analyses.probing.scoring.probed import Probed
from pipeline.analyses.probing.stored import WORD_SEPARATOR

_SENTENCES = 3
_MIN_WORDS = 8
_MAX_WORDS = 14


class Arc(NamedTuple):
    """A row of trees.csv: one undirected edge of one tree."""

    model: str
    corpus: str
    layer: int
    sentence: int
    words: str
    """All the sentence's words, joined by `WORD_SEPARATOR`."""
    tree: str
    """Either "gold" or "predicted"."""
    first: int
    second: int
    """The positions of the edge's two words, from 0."""
    correct: bool
    """Whether the gold tree has this edge."""


def arcs(probed: Probed) -> Iterator[Arc]:
    """Yield the edges of a few sentences, from the distance probe's chosen layer and first seed."""
    if probed.task.kind != "distance":
        return
    examples, runs, predictions = probed.tables
    layer = probed.main_curve("structural").layer
    first_run = runs.index[runs["layer"] == layer][0]
    for position, example in _pick_sentences(examples).iterrows():
        ends = predictions["predicted"][first_run * len(examples) + position].tolist()
        predicted_edges = set(zip(ends[::2], ends[1::2], strict=True))
        gold_edges = _gold_edges(example)
        words = WORD_SEPARATOR.join(example["words"])
        for tree, edges in (("gold", gold_edges), ("predicted", predicted_edges)):
            for first, second in sorted(edges):
                yield Arc(
                    model=probed.place.model,
                    corpus=probed.place.corpus,
                    layer=layer,
                    sentence=example["sentence"],
                    words=words,
                    tree=tree,
                    first=first,
                    second=second,
                    correct=(first, second) in gold_edges,
                )


def _pick_sentences(examples: pd.DataFrame) -> pd.DataFrame:
    """Pick a few test sentences at even steps, among those of a length that is easy to draw."""
    candidates = examples[examples["words"].map(len).between(_MIN_WORDS, _MAX_WORDS)]
    step = max(1, len(candidates) // _SENTENCES)
    return candidates.iloc[::step].head(_SENTENCES)


def _gold_edges(example: pd.Series) -> set[tuple[int, int]]:
    """List a sentence's edges that touch no punctuation, each with its earlier word first."""
    is_punctuation = example["punctuation"]
    edges = set()
    for word, head_number in enumerate(example["heads"].tolist()):
        # Heads count from 1, and the root has 0.
        if head_number == 0:
            continue
        head = head_number - 1
        if not (is_punctuation[word] or is_punctuation[head]):
            edges.add((min(word, head), max(word, head)))
    return edges
