"""Intervals and paired tests from jackknife replicates.

The replicates of a statistic are its values without each part of the rows in turn. Their spread
gives its standard error, and Student's t with one degree of freedom fewer than there are parts
gives the interval.
"""

from math import comb

import numpy as np
from numpy.typing import NDArray
from scipy.stats import t

from pipeline.stats.conventions import ALPHA

# Smaller differences are rounding. Two layers that are the same have no spread to set them against.
_SMALLEST_DIFFERENCE = 1e-6


def standard_error(replicates: NDArray) -> NDArray:
    """Takes replicates of shape (..., parts), and gives (...)."""
    parts = replicates.shape[-1]
    errors: NDArray = np.sqrt((parts - 1) * replicates.var(axis=-1))
    return errors


def half_width(replicates: NDArray, alpha: float = ALPHA) -> NDArray:
    """Gives half the width of the interval at the level 1 − alpha. Shapes are as above."""
    degrees_of_freedom = replicates.shape[-1] - 1
    widths: NDArray = t.isf(alpha / 2, degrees_of_freedom) * standard_error(replicates)
    return widths


def differs_from(layer_index: int, values: NDArray, replicates: NDArray) -> NDArray:
    """Tests each layer against one of them, on the same parts.

    The layer is picked for being the highest or the lowest. So the test is corrected, by
    Bonferroni's method, for every pair of layers that could have been picked.

    Args:
        layer_index: The position of that layer in `values`.
        values: (layers,).
        replicates: (layers, parts).

    Returns:
        (layers,), true where the difference is shown.
    """
    pairs = max(1, comb(len(values), 2))
    margins = half_width(replicates - replicates[layer_index], ALPHA / pairs)
    differences = np.abs(values - values[layer_index])
    is_shown: NDArray = differences > np.maximum(margins, _SMALLEST_DIFFERENCE)
    return is_shown
