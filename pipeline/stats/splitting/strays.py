"""Numeric labels so far from the rest that they decide a regression, such as 99 for "missing"."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# Strays are at most this share of the labels, though one is always possible.
_MOST_SHARE = 0.02
# They lie this many times as far from the median as any other label.
_LEAST_RATIO = 3
# They hold this share of the variance. In a test split of a fifth, that halves R² and more.
_LEAST_VARIANCE = 0.2
# How often labels with a power-law tail, the heaviest usual kind, may be taken for strays.
_FALSE_ALARMS = 0.03
# The weight of the tail is estimated from the next tenth of the labels, within these limits.
_LEAST_TAIL = 10
_MOST_TAIL = 30
_MOST_NAMED = 3
_LONGEST_QUOTATION = 60


def stray_rows(values: NDArray) -> NDArray:
    """The rows of the values beyond a gap that the tail of the others does not explain.

    Skewed data has far values too, but then its next values are also far apart. With d(k) the
    k-th largest distance from the median, the spacings k log(d(k) / d(k + 1)) of a power law are
    independent and exponential, with one mean. So a spacing is tested against the mean of those
    after it. Lighter tails, such as the log-normal, pass that test more easily.

    Returns:
        The rows, farthest first. Usually there are none.
    """
    if len(values) <= _LEAST_TAIL:
        return np.array([], int)
    distances = np.abs(values - np.median(values))
    order = np.argsort(-distances, kind="stable")[: np.count_nonzero(distances)]
    log_ratios = -np.diff(np.log(distances[order]))
    spacings = np.arange(1, len(order)) * log_ratios
    most = max(1, int(_MOST_SHARE * len(values)))
    tail_size = np.clip(len(values) // 10, _LEAST_TAIL, _MOST_TAIL)
    for count in np.flatnonzero(log_ratios[:most] >= np.log(_LEAST_RATIO))[::-1] + 1:
        tail = spacings[count : count + tail_size]
        if len(tail) < _LEAST_TAIL:
            continue
        p = (tail.sum() / (tail.sum() + spacings[count - 1])) ** len(tail)
        # The levels for one, two and more strays add up to that of the whole test.
        is_unexplained = p < _FALSE_ALARMS / (count * (count + 1))
        if is_unexplained and _variance_share(values, order[:count]) >= _LEAST_VARIANCE:
            return np.asarray(order[:count])
    return order[:0]


def stray_warning(values: NDArray, texts: Sequence[str]) -> str | None:
    """Names the stray values, if there are any. `texts` say which example each value belongs to.

    It puts the data in quotation marks, by which a private report knows to withhold it.
    """
    strays = stray_rows(values)
    if not len(strays):
        return None
    distinct = list(dict.fromkeys(values[strays]))
    named = ", ".join(f"'{value:g}'" for value in distinct[:_MOST_NAMED])
    if len(distinct) > _MOST_NAMED:
        named += ", ..."
    others = np.delete(values, strays)
    example = texts[strays[0]]
    if len(example) > _LONGEST_QUOTATION:
        example = example[:_LONGEST_QUOTATION] + "..."
    return (
        f"Stray labels hold {_variance_share(values, strays):.0%} of the variance, and so decide "
        f"R²: {named}, where all others lie from {others.min():g} to {others.max():g}. The "
        f"farthest belongs to the example '{example}'. Correct or remove any that is a slip, or a "
        "code for a missing value."
    )


def _variance_share(values: NDArray, rows: NDArray) -> float:
    """How much of the squared error around the mean goes away with these rows."""
    others = np.delete(values, rows)
    return float(1 - len(others) * others.var() / (len(values) * values.var()))
