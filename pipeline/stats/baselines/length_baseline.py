"""The baseline that knows only an example's length.

Labels may rise smoothly with length, which a regression learns from the fewest rows. Or they may
change at certain lengths, which only a local average can follow. Several curves of both kinds are
tried, and held-out squared error chooses among them.

Rows of the same length form a level. A curve is fitted to the totals of each level, so its cost
does not grow with the number of rows.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from pipeline.stats.baselines.rounds import Round, as_outputs

# Log lengths are rounded to this. Lengths up to 200 stay apart, and long texts have few levels.
_RESOLUTION = 0.005
# These are in standard deviations of log length. The narrowest takes the nearest length alone.
_BANDWIDTHS = (0.4, 0.2, 0.1, 0.001)
# The L2 penalty of the logistic regression. It only keeps the weights finite.
_PENALTY = 0.1


class _Levels(NamedTuple):
    """These are the totals of some rows at each level of length."""

    log_lengths: NDArray
    """The logarithm of each level's length, of shape (levels,)."""
    counts: NDArray
    """How many of the rows each level has, of shape (levels,). A level may have none."""
    target_sums: NDArray
    """The sum of their targets, of shape (levels, classes or 1)."""


# A curve estimates the target at every level, as an array (levels, classes or 1).
_Curve = Callable[[_Levels], NDArray]


def by_length(lengths: NDArray, round_: Round) -> NDArray:
    """Choose the curve with the least held-out squared error, refit it, and predict the test rows.

    Args:
        lengths: The length of every example of the task.
        round_: The round.
    """
    lengths = np.maximum(lengths, 1)
    rounded_logs = np.rint(np.log(lengths) / _RESOLUTION)
    _, level_of_row = np.unique(rounded_logs, return_inverse=True)
    mean_lengths = np.bincount(level_of_row, weights=lengths) / np.bincount(level_of_row)
    log_lengths = np.log(mean_lengths)

    def tally(rows: NDArray) -> _Levels:
        """Add up these rows at each level."""
        levels = level_of_row[rows]
        target_sums = np.zeros((len(log_lengths), round_.class_count or 1))
        if round_.class_count:
            np.add.at(target_sums, (levels, round_.labels[rows]), 1)
        else:
            np.add.at(target_sums[:, 0], levels, round_.labels[rows])
        return _Levels(log_lengths, np.bincount(levels, minlength=len(log_lengths)), target_sums)

    trial_tallies = [tally(trial.train) for trial in round_.trials]
    held_out_levels = [level_of_row[trial.held_out] for trial in round_.trials]

    def held_out_estimates(curve: _Curve) -> NDArray:
        """Fit the curve in each trial, and estimate the targets of `task.held_out`."""
        trials = zip(trial_tallies, held_out_levels, strict=True)
        return np.concatenate([curve(totals)[levels] for totals, levels in trials])

    curves: list[_Curve] = [_logistic] if round_.class_count else [_line, _bent_line]
    curves += [partial(_local_average, bandwidth) for bandwidth in _BANDWIDTHS]
    targets = round_.targets(round_.held_out)
    errors = [np.square(held_out_estimates(curve) - targets).sum() for curve in curves]
    best_curve = curves[np.argmin(errors)]
    test_estimates = best_curve(tally(round_.fitted))[level_of_row[round_.test]]
    return as_outputs(round_, held_out_estimates(best_curve), test_estimates)


def _standardised_lengths(levels: _Levels) -> NDArray:
    """Scale the log lengths to a mean of 0 and a standard deviation of 1 over the rows."""
    centred = levels.log_lengths - np.average(levels.log_lengths, weights=levels.counts)
    deviation = np.sqrt(np.average(centred**2, weights=levels.counts))
    return np.asarray(centred / max(deviation, _RESOLUTION))


def _logistic(levels: _Levels) -> NDArray:
    """Fit a multinomial logistic regression on log length."""
    design = np.column_stack([np.ones(len(levels.counts)), _standardised_lengths(levels)])

    def loss_and_gradient(weights: NDArray) -> tuple[float, NDArray]:
        """Compute the penalised cross-entropy. The weights (2, classes) come flattened."""
        log_probabilities = log_softmax(design @ weights.reshape(2, -1), axis=1)
        loss = _PENALTY * weights @ weights / 2 - np.sum(levels.target_sums * log_probabilities)
        residuals = levels.counts[:, None] * np.exp(log_probabilities) - levels.target_sums
        gradient = (design.T @ residuals).ravel() + _PENALTY * weights
        return loss, gradient

    class_count = levels.target_sums.shape[1]
    start = np.zeros(2 * class_count)
    solution = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", tol=1e-6)
    return np.asarray(softmax(design @ solution.x.reshape(2, -1), axis=1))


def _line(levels: _Levels) -> NDArray:
    """Fit a straight line in log length."""
    return _least_squares([levels.log_lengths], levels)


def _bent_line(levels: _Levels) -> NDArray:
    """Fit a linear function of the length, its square root and its logarithm."""
    lengths = np.exp(levels.log_lengths)
    roots = np.exp(levels.log_lengths / 2)
    return _least_squares([lengths, roots, levels.log_lengths], levels)


def _least_squares(predictors: list[NDArray], levels: _Levels) -> NDArray:
    """Regress each level's mean target on the predictors, weighted by its number of rows."""
    design = np.column_stack([np.ones(len(levels.counts)), *predictors])
    root_counts = np.sqrt(levels.counts)[:, None]
    weighted_means = levels.target_sums / np.maximum(root_counts, 1)
    coefficients = np.linalg.lstsq(design * root_counts, weighted_means)[0]
    return np.asarray(design @ coefficients)


def _local_average(bandwidth: float, levels: _Levels) -> NDArray:
    """Average the rows' targets, weighted by a Gaussian of their distance in log length."""
    positions = _standardised_lengths(levels) / bandwidth
    has_rows = levels.counts > 0
    distances = positions[:, None] - positions[has_rows]
    # The softmax keeps the weights of a narrow Gaussian from all rounding to zero.
    weights = softmax(-np.square(distances) / 2, axis=1)
    weighted_sums = weights @ levels.target_sums[has_rows]
    weighted_counts = weights @ levels.counts[has_rows]
    return np.asarray(weighted_sums / weighted_counts[:, None])
