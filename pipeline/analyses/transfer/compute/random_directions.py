"""Whether a probe follows another corpus's labels more closely than random directions do.

Regular data has few large axes, and almost any direction has a part along one that goes with the
label. So a score far from chance does not show that the probe's own direction matters.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from pipeline.analyses.transfer.stored import RANDOM_DIRECTIONS

_LEVEL = 0.95


class Alignment(NamedTuple):
    correlation: float
    """Of the probe's outputs with the labels."""
    random_bound: float
    """95% of random directions have a correlation within plus or minus this."""
    p: float
    """Two-sided."""


def alignment(features: NDArray, outputs: NDArray, gold: NDArray) -> Alignment | None:
    """Compare a probe with random directions, by Pearson's correlation with the labels.

    Correlation needs no threshold. Unlike AUROC, it also tells a good direction from a fair one
    where both separate the classes. With several classes it is the mean over them, and each class
    has a direction of its own.

    Args:
        features: The tested rows as the probe standardises them, as (rows, width).
        outputs: The probe's logits as (rows, classes), or its values as (rows, 1).
        gold: The class numbers or values. Rows of a class that the probe lacks are passed over.

    Returns:
        None if the labels are all alike.
    """
    is_regression = outputs.shape[1] == 1
    if not is_regression:
        is_known = gold < outputs.shape[1]
        features, outputs, gold = features[is_known], outputs[is_known], gold[is_known]
    present = np.unique(gold)
    if len(present) < 2:
        return None
    if is_regression:
        targets = gold[:, None]
    else:
        # Only the differences between logits mean anything.
        outputs = outputs[:, present] - outputs[:, present].mean(1, keepdims=True)
        targets = gold[:, None] == present
        if len(present) == 2:
            outputs, targets = outputs[:, 1:], targets[:, 1:]
    targets = _unit_columns(targets.astype(float))
    correlation = float((_unit_columns(outputs.astype(float)) * targets).sum(0).mean())
    sizes = np.abs(_random_correlations(features, targets))
    return Alignment(correlation, float(np.quantile(sizes, _LEVEL)), _p(abs(correlation), sizes))


def _unit_columns(values: NDArray) -> NDArray:
    """Centred and of length 1, so that a product of two is a correlation. A constant becomes 0."""
    shifted = values - values[0]
    centred = shifted - shifted.mean(0)
    lengths = np.linalg.norm(centred, axis=0)
    return np.asarray(centred / np.where(lengths > 0, lengths, 1))


def _random_correlations(features: NDArray, targets: NDArray) -> NDArray:
    """Each random probe's mean correlation with the columns of `targets` (rows, columns)."""
    random = np.random.default_rng(0)
    directions = random.standard_normal((features.shape[1], RANDOM_DIRECTIONS), np.float32)
    by_column = targets.T.astype(np.float32) @ _unit_columns(features @ directions)
    columns = len(by_column)
    if columns == 1:
        return np.asarray(by_column[0])
    # The columns share one pool of directions, each in an order of its own.
    means = random.permuted(by_column, axis=1).mean(0)
    # Centring independent logits would shorten each by this factor, and keep their covariance.
    return np.asarray(means * np.sqrt(columns / (columns - 1)))


def _p(size: float, random_sizes: NDArray) -> float:
    as_large = np.count_nonzero(random_sizes >= size)
    counted = (as_large + 1) / (len(random_sizes) + 1)
    spread = np.sqrt(np.mean(random_sizes**2))
    if as_large or not spread:
        return float(counted)
    # A count is too coarse to correct over hundreds of tests. Beyond it, the normal tail serves.
    return float(min(counted, 2 * stats.norm.sf(size / spread)))
