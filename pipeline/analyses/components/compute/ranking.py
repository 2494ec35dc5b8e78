"""Ranks the neurons of all layers by the difference of the class means (Gurnee et al. 2023).

With over two classes, each is set against the rest, and the classes take turns to give a neuron.
For a label of numbers, the covariance with the standardised label takes the difference's place.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.vectors.source import Vectors

_ROWS_AT_ONCE = 4096


class Ranking(NamedTuple):
    """The best neurons, best first. Each field has a value for each."""

    neurons: NDArray[np.int64]
    """Numbered from 0, through all layers."""
    contrasts: NDArray[np.int64]
    """The index of the class that it sets apart. Of two classes, that is the second."""
    differences: NDArray[np.float32]


def rank_neurons(
    vectors: Vectors, rows: NDArray, labels: NDArray, weights: NDArray, count: int
) -> list[Ranking]:
    """Rank the neurons once for each weighting of the rows. One layer is read at a time.

    Args:
        vectors: At the site `neurons`.
        rows: The training rows.
        labels: Theirs: class numbers, or floats.
        weights: How often each row counts, as (rankings, rows).
        count: How many neurons a ranking has.
    """
    contrasts = _contrasts(labels, weights)
    shape = contrasts.shape[:2]
    contrasts = contrasts.reshape(-1, len(rows)).astype(np.float32)
    # For each ranking and class, the best neurons so far.
    best_differences = np.empty((len(contrasts), 0), np.float32)
    best_neurons = np.empty((len(contrasts), 0), np.int64)
    for index, layer in enumerate(vectors.layers):
        differences = np.zeros((len(contrasts), vectors.width), np.float32)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            differences += contrasts[:, part] @ vectors.read(layer, rows[part])
        neurons = np.broadcast_to(
            index * vectors.width + np.arange(vectors.width), differences.shape
        )
        differences = np.hstack([best_differences, differences])
        order = np.argsort(-np.abs(differences), 1, kind="stable")[:, :count]
        best_differences = np.take_along_axis(differences, order, 1)
        best_neurons = np.take_along_axis(np.hstack([best_neurons, neurons]), order, 1)

    by_ranking = zip(
        best_neurons.reshape(*shape, -1), best_differences.reshape(*shape, -1), strict=True
    )
    return [_in_turns(neurons, differences, count) for neurons, differences in by_ranking]


def resampling_weights(groups: NDArray, resamples: int) -> NDArray:
    """Return a row of ones, and then the counts of each bootstrap of whole groups."""
    numbers, names = pd.factorize(groups, sort=True)
    chances = np.full(len(names), 1 / len(names))
    counts = np.random.default_rng(0).multinomial(len(names), chances, resamples)
    return np.vstack([np.ones(len(groups)), counts[:, numbers]])


def _contrasts(labels: NDArray, weights: NDArray) -> NDArray:
    """Return the factors (rankings, classes, rows) whose products with states are differences."""
    shares = weights / weights.sum(1, keepdims=True)
    if labels.dtype.kind == "f":
        centred = labels - (shares @ labels)[:, None]
        return np.asarray(shares * centred / (labels.std() or 1))[:, None]
    classes = np.arange(labels.max() + 1)
    is_member = labels == classes[1:, None] if len(classes) == 2 else labels == classes[:, None]
    inside = shares[:, None] * is_member
    outside = shares[:, None] * ~is_member
    with np.errstate(invalid="ignore"):
        # A class that a resample lacks has no mean, and so favours no neuron.
        contrasts = inside / inside.sum(2, keepdims=True) - outside / outside.sum(2, keepdims=True)
    return np.asarray(np.nan_to_num(contrasts))


def _in_turns(neurons: NDArray, differences: NDArray, count: int) -> Ranking:
    """Merge the classes' lists (classes, count): first each one's best, the larger ones leading."""
    contrasts, turns = np.indices(neurons.shape).reshape(2, -1)
    neurons = neurons.ravel()
    differences = differences.ravel()
    order = np.lexsort((-np.abs(differences), turns, differences == 0))
    order = order[~pd.Series(neurons[order]).duplicated()][:count]
    return Ranking(neurons[order], contrasts[order], differences[order])
