"""GPT-2 on the six garden-path suites. Loading the model is not timed."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from minicons.scorer import IncrementalLMScorer

from benchmarks.measure import Row, race, require_same
from pipeline.analyses.surprisal.compute.suites import read_suite
from pipeline.analyses.surprisal.notebook.surprisals import ModelArguments
from pipeline.corpora.download import fetch
from pipeline.corpora.manifest import read_manifest
from pipeline.corpora.sentence import Sentence

MODEL = "openai-community/gpt2"
BATCH = 32


def _read_sentences() -> list[Sentence]:
    """Reads every condition of every item of the garden-path suites."""
    manifest = read_manifest(Path("data/sources/syntaxgym.yaml"))
    sentences = []
    for file in manifest.files:
        if not file.path.startswith(("npz", "mvrr")):
            continue
        for conditions in read_suite(fetch(manifest, file)).items.values():
            for regions in conditions.values():
                words = list(chain.from_iterable(regions.values()))
                sentences.append(Sentence.from_words(words))
    return sentences


def rows() -> Iterator[Row]:
    """Compares each sentence's surprisal, in bits, with minicons'."""
    sentences = _read_sentences()
    texts = [sentence.text for sentence in sentences]
    reader = ModelArguments(MODEL, device="cpu").load()
    scorer = IncrementalLMScorer(MODEL, "cpu")

    def layerscope() -> list[float]:
        return [words.sum() for words in reader(sentences)]

    def minicons(texts: list[str]) -> list[float]:
        totals = []
        for start in range(0, len(texts), BATCH):
            batch = texts[start : start + BATCH]
            for tokens in scorer.token_score(batch, surprisal=True, base_two=True, bos_token=True):
                totals.append(sum(bits for _, bits in tokens))
        return totals

    # Both sides warm up first.
    reader(sentences[:1])
    minicons(texts[:1])
    ours, theirs = race(layerscope, lambda: minicons(texts))
    require_same("surprisal", np.abs(np.subtract(ours.answer, theirs.answer)).max(), 5e-3)
    work = f"Surprisal, {len(texts)} suite sentences"
    yield Row(work, f"minicons, batches of {BATCH}", ours.seconds, theirs.seconds, 1.5)
