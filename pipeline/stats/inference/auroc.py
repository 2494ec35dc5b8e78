"""The area under the ROC curve, under a bootstrap."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from pipeline.stats.inference.bootstrap import Bootstrap


def auroc(
    bootstrap: Bootstrap,
    gold: NDArray,
    evidence: Mapping[int, NDArray],
    sentences: NDArray,
    folds: NDArray,
    shape: tuple[int, ...],
) -> NDArray:
    """Each class against the rest, averaged over the classes that `gold` has.

    `evidence` is (..., examples) for each class, and the result has the `shape` (draws + 1, ...).
    Examples are ranked only within their fold, since each fold has a probe of its own.
    """
    weights, total, counted = bootstrap.weights(sentences), np.zeros(shape), np.zeros(shape[0])
    for own, values in evidence.items():
        wins, pairs = np.zeros(shape), np.zeros(shape[0])
        for fold in np.unique(folds):
            positive, negative = (
                np.flatnonzero((folds == fold) & side) for side in (gold == own, gold != own)
            )
            pairs += weights[positive].sum(0, float) * weights[negative].sum(0, float)
            for run in np.ndindex(shape[1:]):
                wins[:, *run] += _wins(values[run], weights, positive, negative)
        total += (wins.T / np.maximum(pairs, 1)).T
        counted += pairs > 0
    return np.asarray((total.T / np.where(counted > 0, counted, np.nan)).T)


def _wins(values: NDArray, weights: NDArray, positive: NDArray, negative: NDArray) -> NDArray:
    """In each draw, the pairs in which the positive example ranks higher. A tie is half."""
    negative = negative[np.argsort(values[negative])]
    below = np.zeros((len(negative) + 1, weights.shape[1]), np.int32)
    np.cumsum(weights[negative], 0, out=below[1:])
    ranked, own = values[negative], values[positive]
    twice = (
        below[np.searchsorted(ranked, own, "left")] + below[np.searchsorted(ranked, own, "right")]
    )
    return np.asarray(np.einsum("pd,pd->d", weights[positive], twice, dtype=float) / 2)


def null_variance(holders: NDArray) -> float:
    """Of the AUROC of random ranks, from how many units hold each class (Mann and Whitney).

    It is exact for two classes, and errs high for more.
    """
    return float(np.sum(1 / holders) / (12 * max(1, len(holders) - 1) ** 2))


def rare_count(holders: NDArray) -> int:
    """How many units hold a typical class other than the commonest."""
    return int(np.median(np.sort(holders)[:-1])) if len(holders) > 1 else 0
