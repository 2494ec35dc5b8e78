"""Whether a probe follows another corpus's labels more closely than random directions do.

Regular data varies along a few large axes. If one of them goes with the label, almost any direction
has some part along it. So a score far from chance does not show that the probe's own direction
matters. The probe's correlation with the labels is therefore ranked among those of random probes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from pipeline.analyses.transfer.stored import RANDOM_DIRECTIONS

_LEVEL = 0.95


class Alignment(NamedTuple):
    """A probe's correlation with the labels, beside those of random directions."""

    correlation: float
    random_bound: float
    """95% of random directions have a correlation within plus or minus this."""
    p: float
    """The two-sided p-value."""


def alignment(features: NDArray, outputs: NDArray, gold: NDArray) -> Alignment | None:
    """Compare a probe with random directions, by Pearson's correlation with the labels.

    Correlation needs no threshold. Unlike AUROC, it also tells a good direction from a fair one
    where both separate the classes. With several classes it is the mean over them, and each class
    has a direction of its own. The same goes for the columns of a joint label.

    Args:
        features: The tested rows as the probe standardises them, as (rows, width).
        outputs: The probe's logits as (rows, classes), or its values as (rows, columns).
        gold: The class numbers or values, with a second axis for a joint label. Rows of a class
            that the probe lacks are left out.

    Returns:
        The comparison, or None if the labels are all alike.
    """
    is_regression = outputs.shape[1] == 1 or gold.ndim == 2
    if not is_regression:
        is_known = gold < outputs.shape[1]
        features = features[is_known]
        outputs = outputs[is_known]
        gold = gold[is_known]
    present = np.unique(gold, axis=0)
    if len(present) < 2:
        return None

    if is_regression:
        targets = gold.reshape(len(gold), -1)
    else:
        # Only the differences between logits mean anything.
        outputs = outputs[:, present] - outputs[:, present].mean(1, keepdims=True)
        targets = gold[:, None] == present
        if len(present) == 2:
            # Each of two columns mirrors the other, so one is enough.
            outputs = outputs[:, 1:]
            targets = targets[:, 1:]
    targets = _normalise_columns(targets.astype(float))
    outputs = _normalise_columns(outputs.astype(float))
    correlation = float((outputs * targets).sum(0).mean())

    random_magnitudes = np.abs(_random_correlations(features, targets, is_regression))
    random_bound = float(np.quantile(random_magnitudes, _LEVEL))
    return Alignment(correlation, random_bound, _p_value(abs(correlation), random_magnitudes))


def _normalise_columns(values: NDArray) -> NDArray:
    """Centre each column and give it length 1, so that a dot product of two is a correlation."""
    # Subtracting the first row makes a constant column exactly 0, which its mean might not.
    shifted = values - values[0]
    centred = shifted - shifted.mean(0)
    lengths = np.linalg.norm(centred, axis=0)
    return np.asarray(centred / np.where(lengths > 0, lengths, 1))


def _random_correlations(features: NDArray, targets: NDArray, is_regression: bool) -> NDArray:
    """Return each random probe's mean correlation with the normalised `targets` (rows, columns)."""
    random = np.random.default_rng(0)
    directions = random.standard_normal((features.shape[1], RANDOM_DIRECTIONS), np.float32)
    correlations = targets.T.astype(np.float32) @ _normalise_columns(features @ directions)
    columns = len(correlations)
    if columns == 1:
        return np.asarray(correlations[0])
    # The columns share one pool of directions, and each takes them in an order of its own.
    means = random.permuted(correlations, axis=1).mean(0)
    if is_regression:
        return np.asarray(means)
    # The real probe's logits are centred across classes. That would shrink the spread of
    # independent random logits by this factor, and keep their covariance with the labels.
    return np.asarray(means * np.sqrt(columns / (columns - 1)))


def _p_value(magnitude: float, random_magnitudes: NDArray) -> float:
    """Estimate how often a random direction's absolute correlation reaches `magnitude`."""
    as_large = np.count_nonzero(random_magnitudes >= magnitude)
    empirical = (as_large + 1) / (len(random_magnitudes) + 1)
    spread = np.sqrt(np.mean(random_magnitudes**2))
    if as_large or not spread:
        return float(empirical)
    # A count cannot give a p-value small enough to survive a correction over hundreds of tests. If
    # no random direction is as large, the tail of a normal distribution is used.
    return float(min(empirical, 2 * stats.norm.sf(magnitude / spread)))
