"""95% intervals from bootstrap draws. None has zero width.

A bootstrap sees no uncertainty where every answer is right, or where two sides always agree. So a
share gets Wilson's interval, and any other score at least the room that Wilson's leaves at 0 of n.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from pipeline.stats.inference.bootstrap import LEVEL, interval

Z = float(stats.norm.ppf((1 + LEVEL) / 2))
# A spread below this is float32's rounding.
_NO_WIDTH = 1e-6
# The least and the greatest that a score can be.
Bounds = tuple[float, float]
SHARE, UNBOUNDED = (0.0, 1.0), (-np.inf, np.inf)


class Sample(NamedTuple):
    """How many independent answers a share is worth."""

    most: float
    """If the rows are independent of one another."""
    least: float
    """If the rows of each unit of the bootstrap all go together."""


def share_interval(draws: NDArray, sample: Sample) -> tuple[NDArray, NDArray, NDArray]:
    """Wilson's interval, for the sample size that has the draws' variance.

    That size allows for groups, seeds and folds (Korn and Graubard 1998).

    Args:
        draws: Of scores between 0 and 1, as (draws + 1, scores). Row 0 holds the estimates.
        sample: Bounds the size where the draws vary little, or not at all.

    Returns:
        The estimates, and the lower and upper ends, each as (scores,).
    """
    value = draws[0]
    variance = np.ma.masked_invalid(draws[1:]).var(0).filled(0)
    varies = variance > _NO_WIDTH**2
    size = np.where(varies, value * (1 - value) / np.where(varies, variance, 1), sample.least)
    size = np.clip(size, 1, max(1, sample.most))
    centre = (size * value + Z**2 / 2) / (size + Z**2)
    reach = Z * np.sqrt(size * value * (1 - value) + Z**2 / 4) / (size + Z**2)
    # Rounding must not leave the estimate outside, at 0 or 1.
    return value, np.clip(centre - reach, 0, value), np.clip(centre + reach, value, 1)


def percentile_interval(
    draws: NDArray, units: float, bounds: Bounds = UNBOUNDED
) -> tuple[NDArray, NDArray, NDArray]:
    """As `bootstrap.interval`, and with some width even where all draws are equal.

    Args:
        draws: As (draws + 1, scores).
        units: How many independent units were drawn.
        bounds: No end lies beyond these.
    """
    value, low, high = interval(draws)
    room = np.where(high - low > _NO_WIDTH, 0, Z**2 / (units + Z**2))
    return value, np.clip(low - room, *bounds), np.clip(high + room, *bounds)
