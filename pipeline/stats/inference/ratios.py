"""Paired t-tests of many means at once, and Fieller's intervals for their ratios to another mean.

These need no draws, and so also serve the few items for which a percentile interval is far too
narrow. A `Bootstrap` only says which items are independent of each other.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from pipeline.stats.inference.bootstrap import LEVEL, Bootstrap, Intervals


class MeanTests(NamedTuple):
    """Means with their 95% intervals and their two-sided p against zero, each as (means,)."""

    value: NDArray
    low: NDArray
    high: NDArray
    p: NDArray


def mean_tests(values: NDArray, items: NDArray, bootstrap: Bootstrap) -> MeanTests:
    """Test the mean of each row of `values` (means, examples). `items` names each example's."""
    means, deviations = _deviations(values, items, bootstrap)
    errors = np.linalg.norm(deviations, axis=1)
    margins = _critical_t(bootstrap) * errors
    with np.errstate(divide="ignore", invalid="ignore"):
        p = 2 * stats.t.sf(np.abs(means) / errors, bootstrap.degrees_of_freedom)
    return MeanTests(means, means - margins, means + margins, np.nan_to_num(p, nan=1))


def ratio_intervals(
    numerators: NDArray, denominator: NDArray, items: NDArray, bootstrap: Bootstrap
) -> Intervals:
    """Divide the mean of each row by that of `denominator`, with the interval of Fieller 1954.

    The interval holds each r for which a t-test cannot tell numerator − r × denominator from zero.
    So it excludes zero just where the numerator's own test does. Its ends are NaN where the
    denominator is not told from zero, since it then has none.

    Args:
        numerators: As (ratios, examples).
        denominator: As (examples,).
        items: What `bootstrap` knows each example as.
        bootstrap: It gives the independent units.
    """
    tops, top_deviations = _deviations(numerators, items, bootstrap)
    (bottom,), (bottom_deviations,) = _deviations(denominator[None], items, bootstrap)
    t_squared = _critical_t(bootstrap) ** 2
    # The ends are the roots of a r² − 2 b r + c.
    a = bottom**2 - t_squared * bottom_deviations @ bottom_deviations
    b = tops * bottom - t_squared * top_deviations @ bottom_deviations
    c = tops**2 - t_squared * np.square(top_deviations).sum(1)
    if not a > 0:
        a = np.nan
    root = np.sqrt(np.maximum(b**2 - a * c, 0))
    return Intervals(tops / bottom, (b - root) / a, (b + root) / a)


def _deviations(values: NDArray, items: NDArray, bootstrap: Bootstrap) -> tuple[NDArray, NDArray]:
    """Return the means, and as (means, units) terms whose squares sum to each mean's variance."""
    means = values.mean(1, dtype=float)
    totals = bootstrap.totals(values - means[:, None], items)
    units = bootstrap.units
    correction = np.sqrt(units / (units - 1)) if units > 1 else np.nan
    return means, correction * totals / len(items)


def _critical_t(bootstrap: Bootstrap) -> float:
    return float(stats.t.ppf((1 + LEVEL) / 2, bootstrap.degrees_of_freedom))
