"""Information, the regression scores and the structural probes' Spearman's ρ, under a bootstrap.

Throughout, `sentences` gives the sentence of each example, as (examples,). The leading axes of the
predictions, such as layers and seeds, are kept: (..., examples) gives (draws + 1, ...).
"""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from pipeline.stats.inference.bootstrap import Bootstrap

# The shortest and the longest sentences that count towards a structural probe's Spearman's ρ.
SPEARMAN_LENGTHS = (5, 50)


def information(bootstrap: Bootstrap, gold: NDArray, bits: NDArray, sentences: NDArray) -> NDArray:
    """Estimate the information about the label, in bits (Pimentel et al. 2020).

    It is the entropy of the test labels less the probe's cross-entropy on them. The class shares
    are those of the whole test set in every draw.

    Args:
        bootstrap: It gives the draws.
        gold: The class of each example, as (examples,).
        bits: −log₂ of the probability that the probe gave the right class, as (..., examples).
        sentences: As (examples,).
    """
    _, class_of_example, class_sizes = np.unique(gold, return_inverse=True, return_counts=True)
    prior_bits = -np.log2(class_sizes[class_of_example] / len(gold))
    return bootstrap.mean(prior_bits - bits, sentences)


def regression_scores(
    bootstrap: Bootstrap,
    gold: NDArray,
    predicted: NDArray,
    sentences: NDArray,
    folds: NDArray | None = None,
) -> dict[str, NDArray]:
    """Compute R², the root mean squared error and Spearman's ρ.

    R² is 1 less the mean squared error over the variance of `gold`. Spearman's ρ is Pearson's r of
    the ranks. The examples are ranked once, and keep their ranks in every draw.

    Args:
        bootstrap: It gives the draws.
        gold: The true values. They must broadcast to the shape of `predicted`.
        predicted: As (..., examples).
        sentences: As (examples,).
        folds: The fold of each example, as (examples,). Ranks are then taken within folds. A fold
            with high values trains on the lower ones that remain, so across folds even a probe
            that answers with its training mean would correlate with the truth.

    Returns:
        `r2`, `rmse` and `spearman`, each as (draws + 1, ...).
    """
    gold = np.broadcast_to(gold, predicted.shape)
    if folds is None:
        folds = np.zeros(len(sentences))
    squared_error = bootstrap.mean((predicted - gold) ** 2, sentences)
    predicted_ranks = _centred_ranks(predicted, folds)
    gold_ranks = _centred_ranks(gold, folds)

    with np.errstate(invalid="ignore", divide="ignore"):
        gold_variance = _covariance(bootstrap, gold, gold, sentences)
        predicted_rank_variance = _covariance(
            bootstrap, predicted_ranks, predicted_ranks, sentences
        )
        gold_rank_variance = _covariance(bootstrap, gold_ranks, gold_ranks, sentences)
        rank_covariance = _covariance(bootstrap, predicted_ranks, gold_ranks, sentences)
        return {
            "r2": 1 - squared_error / gold_variance,
            "rmse": np.sqrt(squared_error),
            "spearman": rank_covariance / np.sqrt(predicted_rank_variance * gold_rank_variance),
        }


def joint_regression_scores(
    bootstrap: Bootstrap, gold: NDArray, predicted: NDArray, sentences: NDArray, folds: NDArray
) -> dict[str, NDArray]:
    """Average R² and Spearman's ρ over the columns of a joint label.

    Each column counts equally whatever its scale, as under scikit-learn's `uniform_average`. There
    is no joint RMSE, because the columns may have different units.

    The arguments are those of `regression_scores`, but `gold` and `predicted` are
    (..., examples, columns).
    """
    by_column = regression_scores(
        bootstrap, gold.swapaxes(-1, -2), predicted.swapaxes(-1, -2), sentences, folds
    )
    return {metric: by_column[metric].mean(-1) for metric in ("r2", "spearman")}


def _covariance(bootstrap: Bootstrap, x: NDArray, y: NDArray, sentences: NDArray) -> NDArray:
    """Compute E[xy] − E[x] E[y] in each draw, from two arrays of shape (..., examples)."""
    # Centring first keeps the subtraction from losing digits when the means are large.
    x = x - x.mean(-1, keepdims=True)
    y = y - y.mean(-1, keepdims=True)
    mean_of_products = bootstrap.mean(x * y, sentences)
    product_of_means = bootstrap.mean(x, sentences) * bootstrap.mean(y, sentences)
    return np.asarray(mean_of_products - product_of_means)


def _centred_ranks(values: NDArray, folds: NDArray) -> NDArray:
    """Rank values of shape (..., examples) within their folds, on a scale from −½ to ½."""
    centred = np.empty(values.shape)
    for fold in np.unique(folds):
        in_fold = folds == fold
        fold_size = in_fold.sum()
        ranks = rankdata(values[..., in_fold], axis=-1)
        centred[..., in_fold] = (ranks - (fold_size + 1) / 2) / fold_size
    return centred


def spearman_by_length(
    bootstrap: Bootstrap, values: NDArray, lengths: NDArray, sentences: NDArray
) -> NDArray:
    """Average within each sentence length, and then over the lengths from 5 to 50.

    That is how Hewitt and Manning 2019 report Spearman's ρ. It is computed as a weighted mean, in
    which a sentence weighs 1 / (the test sentences of its length) in every draw.

    Args:
        bootstrap: It gives the draws.
        values: The ρ of each sentence, as (..., examples). Here an example is a sentence.
        lengths: The length of each in words, as (examples,).
        sentences: As (examples,).
    """
    shortest, longest = SPEARMAN_LENGTHS
    is_in_range = (lengths >= shortest) & (lengths <= longest)
    sentences_of_same_length = np.bincount(lengths)[lengths]
    weights = np.where(is_in_range, 1 / sentences_of_same_length, 0.0)
    return bootstrap.ratio(values * weights, weights, sentences)
