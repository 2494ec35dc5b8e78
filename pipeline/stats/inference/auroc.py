"""The area under the ROC curve (AUROC), under a bootstrap.

The AUROC of a class is the share of the pairs of a positive and a negative example in which the
positive one has more evidence for the class. A tie counts as half. In a draw of the bootstrap, a
pair counts as often as the product of how often its two examples were drawn.
"""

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
    """Compute the AUROC of each class against the rest, and average it over the classes.

    Examples are paired only within their fold, because each fold has a probe of its own. A class
    that has no pair in a draw is left out of that draw's average.

    Args:
        bootstrap: It gives the draws.
        gold: The number of each example's class, as (examples,).
        evidence: By the number of a class, how strongly each run favours it, as (..., examples).
        sentences: The sentence of each example, as (examples,).
        folds: The fold of each example, as (examples,).
        shape: That of the result, which is (draws + 1, ...).

    Returns:
        The AUROC in each draw, or NaN where no class has a pair.
    """
    weights = bootstrap.weights(sentences)
    auroc_sum = np.zeros(shape)
    class_counts = np.zeros(shape[0])
    for class_number, class_evidence in evidence.items():
        wins = np.zeros(shape)
        pairs = np.zeros(shape[0])
        for fold in np.unique(folds):
            positives = np.flatnonzero((folds == fold) & (gold == class_number))
            negatives = np.flatnonzero((folds == fold) & (gold != class_number))
            pairs += weights[positives].sum(0, float) * weights[negatives].sum(0, float)
            for run in np.ndindex(shape[1:]):
                wins[:, *run] += _count_wins(class_evidence[run], weights, positives, negatives)
        # Transposing puts the draws last, where they broadcast against one number for each draw.
        auroc_sum += (wins.T / np.maximum(pairs, 1)).T
        class_counts[pairs > 0] += 1
    return np.asarray((auroc_sum.T / np.where(class_counts > 0, class_counts, np.nan)).T)


def _count_wins(
    evidence: NDArray, weights: NDArray, positives: NDArray, negatives: NDArray
) -> NDArray:
    """Count the pairs in which the positive example has more evidence, with a tie as half.

    Args:
        evidence: As (examples,).
        weights: How often each example is drawn, as (examples, draws + 1).
        positives: The indices of the examples of the class.
        negatives: The indices of the examples to pair them with.

    Returns:
        The count in each draw, as (draws + 1,).
    """
    negatives = negatives[np.argsort(evidence[negatives])]
    # Row n holds the weight of the n lowest negatives.
    cumulative_weights = np.zeros((len(negatives) + 1, weights.shape[1]), np.int32)
    np.cumsum(weights[negatives], 0, out=cumulative_weights[1:])

    negative_evidence = evidence[negatives]
    positive_evidence = evidence[positives]
    lower = np.searchsorted(negative_evidence, positive_evidence, "left")
    lower_or_tied = np.searchsorted(negative_evidence, positive_evidence, "right")
    # This sum counts a lower negative twice, and a tied one once.
    doubled_wins = cumulative_weights[lower] + cumulative_weights[lower_or_tied]
    return np.asarray(np.einsum("pd,pd->d", weights[positives], doubled_wins, dtype=float) / 2)


def null_variance(class_units: NDArray) -> float:
    """Return the variance that the AUROC has if the examples are ranked at random.

    With k classes of sizes n₁ … nₖ it is Σ (1 / nᵢ) / (12 (k − 1)²). For two classes that is Mann
    and Whitney's (n₁ + n₂ + 1) / (12 n₁ n₂), without the 1. For more classes it errs high.

    Args:
        class_units: How many independent units hold each class, as (classes,).
    """
    other_classes = max(1, len(class_units) - 1)
    return float(np.sum(1 / class_units) / (12 * other_classes**2))


def rare_class_units(class_units: NDArray) -> int:
    """Return the median of `class_units` without the commonest class, or 0 if there is no other."""
    if len(class_units) < 2:
        return 0
    return int(np.median(np.sort(class_units)[:-1]))
