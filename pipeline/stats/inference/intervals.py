"""95% intervals from bootstrap draws, none of which has zero width.

A bootstrap sees no uncertainty where every answer is right, or where two sides always agree. So a
share gets Wilson's interval. Any other score gets a percentile interval, which is widened if its
draws do not vary.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from pipeline.stats.inference.bootstrap import LEVEL, Intervals, interval

# The normal quantile of a two-sided interval, about 1.96.
Z = float(stats.norm.ppf((1 + LEVEL) / 2))
# A spread below this is only the rounding of float32.
_NO_WIDTH = 1e-6

# The least and the greatest value that a score can have.
Bounds = tuple[float, float]
SHARE: Bounds = (0.0, 1.0)
UNBOUNDED: Bounds = (-np.inf, np.inf)


class EffectiveSize(NamedTuple):
    """How many independent answers a test set is worth, at the two extremes."""

    most: float
    """The number if all rows are independent of one another."""
    least: float
    """The number if the rows within each unit of the bootstrap all go together."""


def share_interval(draws: NDArray, sample: EffectiveSize) -> Intervals:
    """Compute Wilson's interval, for the sample size that would give the variance of the draws.

    For a share p, that size is n = p (1 − p) / variance (Korn and Graubard 1998). It allows for
    groups, seeds and folds, because the draws do. The interval is then

        (n p + z² / 2 ± z √(n p (1 − p) + z² / 4)) / (n + z²).

    Args:
        draws: Of scores between 0 and 1, as (draws + 1, scores).
        sample: n is never above `sample.most`. It is `sample.least` where the draws do not vary.
    """
    share = draws[0]
    variance = np.ma.masked_invalid(draws[1:]).var(0).filled(0)
    varies = variance > _NO_WIDTH**2
    nonzero_variance = np.where(varies, variance, 1)
    size = np.where(varies, share * (1 - share) / nonzero_variance, sample.least)
    size = np.clip(size, 1, max(1, sample.most))

    centre = (size * share + Z**2 / 2) / (size + Z**2)
    half_width = Z * np.sqrt(size * share * (1 - share) + Z**2 / 4) / (size + Z**2)
    # At a share of 0 or 1, rounding could otherwise leave the estimate outside its interval.
    low = np.clip(centre - half_width, 0, share)
    high = np.clip(centre + half_width, share, 1)
    return Intervals(share, low, high)


def score_test(share: float, low: float, chance: float) -> float:
    """Give the two-sided p of the test that Wilson's interval inverts, or 1 if not above chance.

    `low` is that interval's lower end, from which the effective sample size follows.
    """
    if share <= chance:
        return 1.0
    size = Z**2 * low * (1 - low) / (share - low) ** 2
    return float(2 * stats.norm.sf((share - chance) / np.sqrt(chance * (1 - chance) / size)))


def percentile_interval(draws: NDArray, units: float, bounds: Bounds = UNBOUNDED) -> Intervals:
    """Compute percentile intervals, and widen those that have no width.

    Such an interval reaches z² / (n + z²) to each side, as Wilson's does for 0 out of n.

    Args:
        draws: As (draws + 1, scores).
        units: The number n of independent units that were drawn.
        bounds: No end lies beyond these.
    """
    value, low, high = interval(draws)
    margin = np.where(high - low > _NO_WIDTH, 0, Z**2 / (units + Z**2))
    return Intervals(value, np.clip(low - margin, *bounds), np.clip(high + margin, *bounds))
