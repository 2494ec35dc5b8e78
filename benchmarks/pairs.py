"""The first pairs of each of BLiMP's 67 paradigms. Reading them and loading are not timed."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from minicons.scorer import IncrementalLMScorer, MaskedLMScorer

from benchmarks.measure import Row, race, require_same
from pipeline.analyses.surprisal.notebook.surprisals import Reading, load_pairs, pairs_frame

CAUSAL, MASKED = "openai-community/gpt2", "google-bert/bert-base-cased"


def _row(model: str, each: int, scorer: Any, batch: int, **options: Any) -> Row:
    pairs = load_pairs(Path("data/sources/blimp.yaml"), {"max_pairs": each})
    texts = [text for pair in pairs for text in (pair.good_text, pair.bad_text)]
    reader = Reading(model, device="cpu").load()
    score = partial(scorer.sequence_score, reduction=lambda nats: nats.sum().item(), **options)
    pairs_frame(reader, pairs[:2])
    score(texts[:2])
    (found, ours), (expected, theirs) = race(
        lambda: pairs_frame(reader, pairs)[["good", "bad"]].to_numpy().ravel(),
        lambda: [
            own for at in range(0, len(texts), batch) for own in score(texts[at : at + batch])
        ],
    )
    require_same("pairs", np.abs(found * np.log(2) - expected).max(), 5e-3)
    work = f"{len(pairs):,} minimal pairs, {model.rpartition('/')[2]}"
    return Row(work, f"minicons, batches of {batch}", ours, theirs, 2)


def rows() -> Iterator[Row]:
    """minicons gets the batch size at which it was fastest."""
    yield _row(CAUSAL, 15, IncrementalLMScorer(CAUSAL, "cpu"), 32, bos_token=True)
    masked = MaskedLMScorer(MASKED, "cpu")
    # minicons calls this by a name that transformers 5 dropped.
    masked.tokenizer.batch_encode_plus = masked.tokenizer
    yield _row(MASKED, 1, masked, 4)
