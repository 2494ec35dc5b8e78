"""Three measures of the shape of a cloud of vectors, each with its jackknife replicates.

Every measure is taken once on all rows, and once without each part of the rows. A bootstrap would
not do, because it repeats rows, and a repeated row is its own nearest neighbour.

All functions take `vectors` of shape (rows, width), and `parts` of shape (rows,), which gives each
row its part of the jackknife, from 0 to `JACKKNIFE_PARTS` − 1.
"""

from collections.abc import Callable
from math import nan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.analyses.geometry.settings import MIN_ROWS
from pipeline.analyses.geometry.stored import (
    EFFECTIVE_RANK,
    INTRINSIC_DIMENSION,
    JACKKNIFE_PARTS,
    MEAN_COSINE,
)

# TwoNN's line is fitted without the largest tenth of the ratios, which are the least stable.
_FITTED_SHARE = 0.9
# Dumps are stored as float16, so two copies of one vector can differ by this share of its length.
_ROUNDING = 1e-3


class Jackknifed(NamedTuple):
    """One measure of one cloud."""

    value: float
    replicates: list[float]
    """The value without each part in turn."""
    rows: int


def intrinsic_dimension(vectors: NDArray, parts: NDArray) -> Jackknifed:
    """Estimates the dimension of the manifold that the vectors lie on (Facco et al. 2017).

    TwoNN goes by the ratio μ of each point's distances to its second and first neighbour. On a
    manifold of dimension d, the share of points with a ratio above μ is μ^−d. Copies of a vector
    count once, since their distance of zero says nothing of the manifold.
    """
    vectors = vectors.astype(np.float64)
    squared_distances = _squared_distances(vectors)
    distinct = _distinct_rows(vectors, squared_distances)
    if len(distinct) < MIN_ROWS:
        return _undefined(len(distinct))
    parts = parts[distinct]

    # A point's two nearest neighbours without some part are among its two nearest in each other.
    nearest_by_part = np.full((len(distinct), JACKKNIFE_PARTS, 2), np.inf)
    for part in np.unique(parts):
        to_part = squared_distances[np.ix_(distinct, distinct[parts == part])]
        nearest = _two_smallest(to_part)
        nearest_by_part[:, part, : nearest.shape[1]] = nearest

    def estimate(is_used: NDArray) -> float:
        candidates = nearest_by_part[is_used[parts]][:, is_used]
        if len(candidates) < 3:
            return nan
        nearest = _two_smallest(candidates.reshape(len(candidates), -1))
        return _fit_two_nn(np.sqrt(nearest[:, 1] / nearest[:, 0]))

    return _jackknife(estimate, len(distinct))


def effective_rank(vectors: NDArray, parts: NDArray) -> Jackknifed:
    """Counts how many directions the centred vectors spread over (Roy and Vetterli 2007).

    It is the exponential of the entropy of the singular values, once they are scaled to sum to 1.
    So it is k for vectors that spread evenly over k directions.
    """
    vectors = vectors.astype(np.float64)
    centred = vectors - vectors.mean(axis=0)
    if np.linalg.norm(centred) <= _ROUNDING * np.linalg.norm(vectors):
        # All rows are one vector, and their differences are only rounding.
        return _undefined(len(vectors))
    if centred.shape[1] > len(centred):
        # These coordinates keep all distances, and are no more than the rows.
        centred = np.transpose(np.linalg.qr(centred.T, mode="r"))
    scatter = centred.T @ centred

    def estimate(is_used: NDArray) -> float:
        is_left_out = ~is_used[parts]
        left_out = centred[is_left_out]
        # All rows sum to zero, so the used ones sum to minus those left out.
        total = -left_out.sum(axis=0)
        recentring = np.outer(total, total) / (len(centred) - len(left_out))
        eigenvalues = np.linalg.eigvalsh(scatter - left_out.T @ left_out - recentring)
        singular_values = np.sqrt(eigenvalues[eigenvalues > 0])
        shares = singular_values / singular_values.sum()
        return float(np.exp(-(shares * np.log(shares)).sum()))

    return _jackknife(estimate, len(vectors))


def mean_cosine(vectors: NDArray, parts: NDArray) -> Jackknifed:
    """Gives the expected cosine of two rows drawn at random, which measures anisotropy.

    It is the exact mean over all pairs of different rows, and the vectors are not centred. A vector
    of zeros has no direction, and is left out.
    """
    vectors = vectors.astype(np.float64)
    lengths = np.linalg.norm(vectors, axis=1)
    has_direction = lengths > 0
    if has_direction.sum() < MIN_ROWS:
        return _undefined(int(has_direction.sum()))
    directions = vectors[has_direction] / lengths[has_direction, None]
    parts = parts[has_direction]

    def estimate(is_used: NDArray) -> float:
        used = directions[is_used[parts]]
        count = len(used)
        if count < 2:
            return nan
        # The squared length of the sum holds each pair's cosine twice, and each row's own 1.
        total = used.sum(axis=0)
        return float((total @ total - count) / (count * (count - 1)))

    return _jackknife(estimate, len(directions))


MEASURES: dict[str, Callable[[NDArray, NDArray], Jackknifed]] = {
    INTRINSIC_DIMENSION: intrinsic_dimension,
    EFFECTIVE_RANK: effective_rank,
    MEAN_COSINE: mean_cosine,
}


def _jackknife(estimate: Callable[[NDArray], float], rows: int) -> Jackknifed:
    """Calls `estimate` with all parts, and without each. It takes a mask of the parts to use."""
    all_parts = np.arange(JACKKNIFE_PARTS)
    value = estimate(np.ones(JACKKNIFE_PARTS, bool))
    replicates = [estimate(all_parts != left_out) for left_out in all_parts]
    return Jackknifed(value, replicates, rows)


def _undefined(rows: int) -> Jackknifed:
    return Jackknifed(nan, [nan] * JACKKNIFE_PARTS, rows)


def _squared_distances(vectors: NDArray) -> NDArray:
    """Gives (rows, rows), with infinity on the diagonal so that no row is its own neighbour."""
    # Centring keeps the distances, and keeps a large common offset from costing precision.
    centred = vectors - vectors.mean(axis=0)
    squared_lengths = np.square(centred).sum(axis=1)
    distances: NDArray = centred @ centred.T
    distances *= -2
    distances += squared_lengths[:, None]
    distances += squared_lengths[None, :]
    np.fill_diagonal(distances, np.inf)
    return distances


def _distinct_rows(vectors: NDArray, squared_distances: NDArray) -> NDArray:
    """Gives the numbers of the rows that repeat no earlier row, up to rounding."""
    tolerances = _ROUNDING**2 * np.square(vectors).sum(axis=1)
    is_same = squared_distances <= tolerances[:, None]
    repeats_earlier = np.tril(is_same).any(axis=1)
    return np.flatnonzero(~repeats_earlier)


def _two_smallest(values: NDArray) -> NDArray:
    """Gives each row's two smallest values in order, or its only value."""
    if values.shape[1] < 2:
        return values
    return np.partition(values, 1, axis=1)[:, :2]


def _fit_two_nn(ratios: NDArray) -> float:
    """Fits −log(share of ratios above μ) = d · log μ by least squares, and returns d."""
    fitted = int(_FITTED_SHARE * len(ratios))
    log_ratios = np.log(np.sort(ratios)[:fitted])
    shares_above = 1 - np.arange(1, fitted + 1) / len(ratios)
    if not log_ratios.any():
        # On a regular grid, both neighbours of every point are equally far.
        return nan
    return float(log_ratios @ -np.log(shares_above) / (log_ratios @ log_ratios))
