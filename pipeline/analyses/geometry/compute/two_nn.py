"""The intrinsic dimension of a cloud of vectors, by TwoNN (Facco et al. 2017).

TwoNN goes by the ratio μ of each point's distances to its second and first neighbour. On a manifold
of dimension d, the share of points with a ratio above μ is μ^−d.

That holds only for points that were drawn independently. If each text has a near twin, as in
minimal pairs, μ measures the pairing, and the estimate is about 1 on any manifold. So exact copies
count once, neighbours are taken from other groups, and a value that twins still bias is withheld.
"""

from math import nan

import numpy as np
from numpy.typing import NDArray

from pipeline.analyses.geometry.compute.replicates import Division, Jackknifed, jackknife, undefined
from pipeline.analyses.geometry.settings import MIN_ROWS
from pipeline.analyses.geometry.stored import JACKKNIFE_PARTS

# Dumps are stored as float16, so two copies of one vector can differ by this share of its length.
ROUNDING = 1e-3
# TwoNN's line is fitted without the largest tenth of the ratios, which are the least stable.
_FITTED_SHARE = 0.9
# The check for twins deals the rows into this many subsamples, in which few rows meet their twin.
_SUBSAMPLES = 10
# On one manifold, a subsample gives about the same dimension as all rows, or a lower one.
_MAX_SUBSAMPLE_RATIO = 2
_CLUSTERED = "many vectors have a near twin, which would make the estimate far too low"


def intrinsic_dimension(vectors: NDArray, division: Division) -> Jackknifed:
    """Estimates the dimension of the manifold that vectors (rows, width) lie on."""
    vectors = vectors.astype(np.float64)
    squared_distances = _squared_distances(vectors)
    rows = _distinct_rows(vectors, squared_distances)
    if len(rows) < MIN_ROWS:
        return undefined(len(rows))
    groups = division.groups
    if len(np.unique(groups[rows])) < MIN_ROWS:
        # Skipping a whole group for the second neighbour costs about 1 / groups of the estimate.
        groups = np.arange(len(vectors))
    parts = division.parts[rows]

    # A point's two nearest neighbours without some part are among its two nearest in each other.
    nearest_by_part = np.full((len(rows), JACKKNIFE_PARTS, 2), np.inf)
    for part in np.unique(parts):
        candidates = rows[parts == part]
        nearest_by_part[:, part] = _two_neighbours(squared_distances, groups, rows, candidates)

    def estimate(is_used: NDArray) -> float:
        nearest = nearest_by_part[is_used[parts]][:, is_used]
        if not len(nearest):
            return nan
        return _fit_line(_two_smallest(nearest.reshape(len(nearest), -1)))

    result = jackknife(estimate, len(rows))
    if _in_subsamples(squared_distances, groups, rows) > _MAX_SUBSAMPLE_RATIO * result.value:
        return undefined(len(rows), _CLUSTERED)
    return result


def _in_subsamples(squared_distances: NDArray, groups: NDArray, rows: NDArray) -> float:
    """Estimates the dimension with each row's neighbours taken from a random subsample.

    This is the decimation by which Facco et al. see whether an estimate depends on the scale.
    """
    shuffled = np.random.default_rng(0).permutation(rows)
    nearest = []
    for subsample in np.array_split(shuffled, _SUBSAMPLES):
        nearest.append(_two_neighbours(squared_distances, groups, subsample, subsample))
    return _fit_line(np.concatenate(nearest))


def _two_neighbours(
    squared_distances: NDArray, groups: NDArray, rows: NDArray, candidates: NDArray
) -> NDArray:
    """Finds each row's two nearest neighbours, from two different groups other than its own.

    If both neighbours came from one group they could be twins, whose distances are nearly equal.

    Args:
        squared_distances: Between all vectors, as (vectors, vectors).
        groups: The group of each vector, as (vectors,).
        rows: The numbers of the vectors whose neighbours are wanted.
        candidates: The numbers of the vectors that may be neighbours.

    Returns:
        Their squared distances in order, as (rows, 2), with infinity for a missing neighbour.
    """
    candidates = candidates[np.argsort(groups[candidates], kind="stable")]
    candidate_groups, starts = np.unique(groups[candidates], return_index=True)
    to_candidates = squared_distances[np.ix_(rows, candidates)]
    to_groups = np.minimum.reduceat(to_candidates, starts, axis=1)
    to_groups[groups[rows, None] == candidate_groups] = np.inf
    return _two_smallest(to_groups)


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
    tolerances = ROUNDING**2 * np.square(vectors).sum(axis=1)
    is_same = squared_distances <= tolerances[:, None]
    repeats_earlier = np.tril(is_same).any(axis=1)
    return np.flatnonzero(~repeats_earlier)


def _two_smallest(values: NDArray) -> NDArray:
    """Gives each row's two smallest values in order. Infinity stands for a missing second one."""
    padded = np.pad(values, ((0, 0), (0, 1)), constant_values=np.inf)
    return np.partition(padded, 1, axis=1)[:, :2]


def _fit_line(nearest: NDArray) -> float:
    """Fits −log(share of ratios above μ) = d · log μ by least squares, and returns d.

    Args:
        nearest: The squared distances to the first and the second neighbour, as (rows, 2).
    """
    nearest = nearest[np.isfinite(nearest[:, 1])]
    ratios = np.sqrt(nearest[:, 1] / nearest[:, 0])
    fitted = int(_FITTED_SHARE * len(ratios))
    log_ratios = np.log(np.sort(ratios)[:fitted])
    if not log_ratios.any():
        # There are too few rows, or a regular grid, where both neighbours are equally far.
        return nan
    shares_above = 1 - np.arange(1, fitted + 1) / len(ratios)
    return float(log_ratios @ -np.log(shares_above) / (log_ratios @ log_ratios))
