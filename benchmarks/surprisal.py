"""GPT-2 on the six garden-path suites. Loading the model is not timed."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from minicons.scorer import IncrementalLMScorer

from benchmarks.measure import Row, race, require_same
from pipeline.analyses.surprisal.compute.suites import read_suite
from pipeline.analyses.surprisal.notebook.surprisals import Reading
from pipeline.corpora.download import fetch
from pipeline.corpora.manifest import read_manifest
from pipeline.corpora.sentence import Sentence

MODEL = "openai-community/gpt2"
BATCH = 32


def rows() -> Iterator[Row]:
    manifest = read_manifest(Path("data/sources/syntaxgym.yaml"))
    suites = [
        read_suite(fetch(manifest, file))
        for file in manifest.files
        if file.path.startswith(("npz", "mvrr"))
    ]
    conditions = [
        regions for suite in suites for item in suite.items.values() for regions in item.values()
    ]
    sentences = [
        Sentence.from_words([word for words in regions.values() for word in words])
        for regions in conditions
    ]
    texts = [sentence.text for sentence in sentences]
    reader, scorer = (
        Reading(MODEL, device="cpu").load(),
        IncrementalLMScorer(MODEL, "cpu"),
    )

    def minicons(batch: list[str]) -> list[float]:
        scores = scorer.token_score(batch, surprisal=True, base_two=True, bos_token=True)
        return [sum(bits for _, bits in tokens) for tokens in scores]

    reader(sentences[:1])
    minicons(texts[:1])
    batches = [texts[at : at + BATCH] for at in range(0, len(texts), BATCH)]
    (found, ours), (expected, theirs) = race(
        lambda: [words.sum() for words in reader(sentences)],
        lambda: [bits for batch in batches for bits in minicons(batch)],
    )
    require_same("surprisal", np.abs(np.subtract(found, expected)).max(), 5e-3)
    yield Row(
        f"Surprisal, {len(texts)} suite sentences", "minicons, batches of 32", ours, theirs, 1.5
    )
