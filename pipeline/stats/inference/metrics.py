"""Scores under a bootstrap. Predictions are (..., examples); results (draws + 1, ...)."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from pipeline.stats.inference.bootstrap import Bootstrap

SPEARMAN_LENGTHS = (5, 50)


def information(bootstrap: Bootstrap, gold: NDArray, bits: NDArray, sentences: NDArray) -> NDArray:
    """H(label) less the probe's held-out cross-entropy (Pimentel et al. 2020)."""
    _, classes, counts = np.unique(gold, return_inverse=True, return_counts=True)
    return bootstrap.mean(-np.log2(counts[classes] / len(gold)) - bits, sentences)


def regression_scores(
    bootstrap: Bootstrap,
    gold: NDArray,
    predicted: NDArray,
    sentences: NDArray,
    folds: NDArray | None = None,
) -> dict[str, NDArray]:
    """R², RMSE and Spearman's ρ, whose ranks stay the same in every draw.

    With each example's fold, ranks are taken within folds. A fold of high values leaves the others
    with low ones to train on, so even a constant answer would otherwise correlate.
    """
    gold = np.broadcast_to(gold, predicted.shape)
    error = bootstrap.mean((predicted - gold) ** 2, sentences)
    folds = np.zeros(len(sentences)) if folds is None else folds
    ranks = _centred_ranks(predicted, folds), _centred_ranks(gold, folds)

    def covariance(a: NDArray, b: NDArray) -> NDArray:
        a, b = (values - values.mean(-1, keepdims=True) for values in (a, b))
        means = [bootstrap.mean(values, sentences) for values in (a * b, a, b)]
        return np.asarray(means[0] - means[1] * means[2])

    with np.errstate(invalid="ignore", divide="ignore"):
        spread = np.sqrt(covariance(ranks[0], ranks[0]) * covariance(ranks[1], ranks[1]))
        return {
            "r2": 1 - error / covariance(gold, gold),
            "rmse": np.sqrt(error),
            "spearman": covariance(*ranks) / spread,
        }


def _centred_ranks(values: NDArray, folds: NDArray) -> NDArray:
    """Of values (..., examples) within their folds, between −½ and ½."""
    ranks = np.empty(values.shape)
    for fold in np.unique(folds):
        rows = folds == fold
        ranks[..., rows] = (
            rankdata(values[..., rows], axis=-1) - (rows.sum() + 1) / 2
        ) / rows.sum()
    return ranks


def spearman_by_length(
    bootstrap: Bootstrap, values: NDArray, lengths: NDArray, sentences: NDArray
) -> NDArray:
    """Averaged within each sentence length, then over the lengths from 5 to 50."""
    counted = (lengths >= SPEARMAN_LENGTHS[0]) & (lengths <= SPEARMAN_LENGTHS[1])
    weights = counted / np.bincount(lengths)[lengths]
    return bootstrap.ratio(values * weights, weights, sentences)
