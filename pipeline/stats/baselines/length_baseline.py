"""The baseline that knows only an example's length.

Labels may rise smoothly with length, where a regression needs the fewest rows, or change at
certain lengths, which only a local average follows. Held-out squared error chooses between them.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from pipeline.stats.baselines.simple import Round, as_outputs

# Log lengths are rounded to this. Lengths up to 200 stay apart, and long texts have few levels.
_RESOLUTION = 0.005
# In standard deviations of log length. The narrowest takes the nearest length alone.
_BANDWIDTHS = (0.4, 0.2, 0.1, 0.001)
# On the weights of the logistic regression. It only keeps them finite.
_PENALTY = 0.1
# From the log of each distinct length (lengths,), its count of rows (lengths,) and the sum of
# their targets (lengths, outputs), to the estimated target at each length (lengths, outputs).
_Curve = Callable[[NDArray, NDArray, NDArray], NDArray]


def by_length(lengths: NDArray, task: Round) -> NDArray:
    """The curve over length with the least held-out squared error, refitted."""
    steps = np.rint(np.log(np.maximum(lengths, 1)) / _RESOLUTION)
    levels, level_of = np.unique(steps, return_inverse=True)
    logs = np.log(np.bincount(level_of, np.maximum(lengths, 1)) / np.bincount(level_of))

    def tally(rows: NDArray) -> tuple[NDArray, NDArray]:
        sums = np.zeros((len(levels), task.classes or 1))
        if task.classes:
            np.add.at(sums, (level_of[rows], task.labels[rows]), 1)
        else:
            np.add.at(sums[:, 0], level_of[rows], task.labels[rows])
        return np.bincount(level_of[rows], minlength=len(levels)), sums

    curves: list[_Curve] = [_logistic] if task.classes else [_line, _bent_line]
    curves += [partial(_local_average, bandwidth) for bandwidth in _BANDWIDTHS]
    trials = [(tally(fitted), level_of[held]) for fitted, held in task.trials]

    def held_out(curve: _Curve) -> NDArray:
        return np.concatenate([curve(logs, *tallies)[held] for tallies, held in trials])

    targets = task.targets(task.held_out)
    best = curves[np.argmin([np.square(held_out(curve) - targets).sum() for curve in curves])]
    tested = best(logs, *tally(task.fitted))[level_of[task.test]]
    return as_outputs(task, held_out(best), tested)


def _standardised(logs: NDArray, counts: NDArray) -> NDArray:
    centred = logs - np.average(logs, weights=counts)
    deviation = np.sqrt(np.average(centred**2, weights=counts))
    return np.asarray(centred / max(deviation, _RESOLUTION))


def _logistic(logs: NDArray, counts: NDArray, sums: NDArray) -> NDArray:
    """Multinomial logistic regression on log length, fitted to the counts and not row by row."""
    basis = np.column_stack([np.ones(len(logs)), _standardised(logs, counts)])

    def loss_and_gradient(flat: NDArray) -> tuple[float, NDArray]:
        log_probabilities = log_softmax(basis @ flat.reshape(2, -1), axis=1)
        loss = _PENALTY * flat @ flat / 2 - np.sum(sums * log_probabilities)
        excess = counts[:, None] * np.exp(log_probabilities) - sums
        return loss, (basis.T @ excess).ravel() + _PENALTY * flat

    start = np.zeros(2 * sums.shape[1])
    weights = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", tol=1e-6).x
    return np.asarray(softmax(basis @ weights.reshape(2, -1), axis=1))


def _line(logs: NDArray, counts: NDArray, sums: NDArray) -> NDArray:
    return _least_squares([logs], counts, sums)


def _bent_line(logs: NDArray, counts: NDArray, sums: NDArray) -> NDArray:
    """In the length, its root and its logarithm."""
    return _least_squares([np.exp(logs), np.exp(logs / 2), logs], counts, sums)


def _least_squares(columns: list[NDArray], counts: NDArray, sums: NDArray) -> NDArray:
    basis = np.column_stack([np.ones(len(counts)), *columns])
    roots = np.sqrt(counts)[:, None]
    weights = np.linalg.lstsq(basis * roots, sums / np.maximum(roots, 1))[0]
    return np.asarray(basis @ weights)


def _local_average(bandwidth: float, logs: NDArray, counts: NDArray, sums: NDArray) -> NDArray:
    """The mean target of the rows, weighted by a Gaussian of their distance in log length."""
    places = _standardised(logs, counts) / bandwidth
    seen = counts > 0
    weights = softmax(-np.square(places[:, None] - places[seen]) / 2, axis=1)
    return np.asarray(weights @ sums[seen] / (weights @ counts[seen])[:, None])
