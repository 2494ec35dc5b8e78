"""Span F1 as the CoNLL evaluation has it: a span counts if both ends and its type are right."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.corpora.bio import opens
from pipeline.stats.inference.bootstrap import Bootstrap


def span_f1(
    bootstrap: Bootstrap,
    gold: NDArray,
    predicted: NDArray,
    tags: Sequence[str],
    examples: pd.DataFrame,
) -> NDArray:
    """`gold` (words,) and `predicted` (..., words) index `tags`. Gives (draws + 1, ...)."""
    sentences = examples["sentence"].to_numpy()
    follows = np.r_[False, (np.diff(examples["row"]) == 1) & (np.diff(sentences) == 0)]
    types = pd.factorize(pd.Series([tag[2:] for tag in tags]))[0]
    (gold_ends, gold_starts), (ends, starts) = (_spans(t, tags, follows) for t in (gold, predicted))
    hits = gold_ends & ends & (gold_starts == starts) & (types[gold] == types[predicted])
    claims = bootstrap.sums(gold_ends.astype(int) + ends, sentences)
    return np.asarray(2 * bootstrap.sums(hits, sentences) / np.where(claims > 0, claims, np.nan))


def _spans(labels: NDArray, tags: Sequence[str], follows: NDArray) -> tuple[NDArray, NDArray]:
    """For each word, whether a span ends there, and where the latest span started."""
    after = np.array([[opens(previous, tag) for tag in tags] for previous in tags])
    inside = np.array([tag != "O" for tag in tags])[labels]
    starts = np.where(follows, after[np.roll(labels, 1, -1), labels], inside)
    ends = inside & ~np.roll(inside & ~starts, -1, -1)
    return ends, np.maximum.accumulate(np.where(starts, np.arange(len(follows)), -1), -1)
