"""Three measures of the shape of a cloud of vectors, each with its jackknife replicates.

Every measure takes `vectors` of shape (rows, width), and the `Division` of those rows.
"""

from collections.abc import Callable
from math import nan

import numpy as np
from numpy.typing import NDArray

from pipeline.analyses.geometry.compute.replicates import Division, Jackknifed, jackknife, undefined
from pipeline.analyses.geometry.compute.two_nn import ROUNDING, intrinsic_dimension
from pipeline.analyses.geometry.settings import MIN_ROWS
from pipeline.analyses.geometry.stored import EFFECTIVE_RANK, INTRINSIC_DIMENSION, MEAN_COSINE


def effective_rank(vectors: NDArray, division: Division) -> Jackknifed:
    """Counts how many directions the centred vectors spread over (Roy and Vetterli 2007).

    It is the exponential of the entropy of the singular values, once they are scaled to sum to 1.
    So it is k for vectors that spread evenly over k directions.
    """
    vectors = vectors.astype(np.float64)
    centred = vectors - vectors.mean(axis=0)
    if np.linalg.norm(centred) <= ROUNDING * np.linalg.norm(vectors):
        # All rows are one vector, and their differences are only rounding.
        return undefined(len(vectors))
    if centred.shape[1] > len(centred):
        # These coordinates keep all distances, and are no more than the rows.
        centred = np.transpose(np.linalg.qr(centred.T, mode="r"))
    scatter = centred.T @ centred

    def estimate(is_used: NDArray) -> float:
        is_left_out = ~is_used[division.parts]
        left_out = centred[is_left_out]
        # All rows sum to zero, so the used ones sum to minus those left out.
        total = -left_out.sum(axis=0)
        recentring = np.outer(total, total) / (len(centred) - len(left_out))
        eigenvalues = np.linalg.eigvalsh(scatter - left_out.T @ left_out - recentring)
        singular_values = np.sqrt(eigenvalues[eigenvalues > 0])
        shares = singular_values / singular_values.sum()
        return float(np.exp(-(shares * np.log(shares)).sum()))

    return jackknife(estimate, len(vectors))


def mean_cosine(vectors: NDArray, division: Division) -> Jackknifed:
    """Gives the expected cosine of two rows drawn at random, which measures anisotropy.

    It is the exact mean over all pairs of different rows, and the vectors are not centred. A vector
    of zeros has no direction, and is left out.
    """
    vectors = vectors.astype(np.float64)
    lengths = np.linalg.norm(vectors, axis=1)
    has_direction = lengths > 0
    if has_direction.sum() < MIN_ROWS:
        return undefined(int(has_direction.sum()))
    directions = vectors[has_direction] / lengths[has_direction, None]
    parts = division.parts[has_direction]

    def estimate(is_used: NDArray) -> float:
        used = directions[is_used[parts]]
        count = len(used)
        if count < 2:
            return nan
        # The squared length of the sum holds each pair's cosine twice, and each row's own 1.
        total = used.sum(axis=0)
        return float((total @ total - count) / (count * (count - 1)))

    return jackknife(estimate, len(directions))


MEASURES: dict[str, Callable[[NDArray, Division], Jackknifed]] = {
    INTRINSIC_DIMENSION: intrinsic_dimension,
    EFFECTIVE_RANK: effective_rank,
    MEAN_COSINE: mean_cosine,
}
