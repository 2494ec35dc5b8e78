"""The first pairs of each of BLiMP's 67 paradigms. Reading them and loading are not timed."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from minicons.scorer import IncrementalLMScorer, MaskedLMScorer
from numpy.typing import NDArray

from benchmarks.measure import Row, race, require_same
from pipeline.analyses.surprisal.notebook.surprisals import ModelArguments, load_pairs, pairs_frame

CAUSAL = "openai-community/gpt2"
MASKED = "google-bert/bert-base-cased"


def rows() -> Iterator[Row]:
    """Compares a causal and a masked model. minicons has the batch size at which it was fastest."""
    causal = IncrementalLMScorer(CAUSAL, "cpu")
    yield _compare(CAUSAL, causal, pairs_each=15, batch=32, bos_token=True)
    masked = MaskedLMScorer(MASKED, "cpu")
    # minicons calls the tokenizer by a name that transformers 5 dropped.
    masked.tokenizer.batch_encode_plus = masked.tokenizer
    yield _compare(MASKED, masked, pairs_each=1, batch=4)


def _compare(model: str, scorer: Any, pairs_each: int, batch: int, **options: Any) -> Row:
    """Times both sides on the first pairs of each paradigm.

    Args:
        model: Its hub id.
        scorer: The same model in minicons.
        pairs_each: How many pairs to take from a paradigm.
        batch: The number of sentences in one of minicons' batches.
        options: For minicons' `sequence_score`.
    """
    pairs = load_pairs(Path("data/sources/blimp.yaml"), {"max_pairs": pairs_each})
    texts = []
    for pair in pairs:
        texts += [pair.good_text, pair.bad_text]
    reader = ModelArguments(model, device="cpu").load()
    score = partial(scorer.sequence_score, reduction=lambda nats: nats.sum().item(), **options)

    def layerscope() -> NDArray:
        return np.asarray(pairs_frame(reader, pairs)[["good", "bad"]]).ravel()

    def minicons() -> list[float]:
        nats = []
        for start in range(0, len(texts), batch):
            nats += score(texts[start : start + batch])
        return nats

    # Both sides warm up first.
    pairs_frame(reader, pairs[:2])
    score(texts[:2])
    ours, theirs = race(layerscope, minicons)
    our_nats = ours.answer * np.log(2)
    require_same("pairs", np.abs(our_nats - theirs.answer).max(), 5e-3)
    work = f"{len(pairs):,} minimal pairs, {model.rpartition('/')[2]}"
    return Row(work, f"minicons, batches of {batch}", ours.seconds, theirs.seconds, 2)
