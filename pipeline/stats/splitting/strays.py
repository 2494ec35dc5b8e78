"""Finds stray labels: numbers so far from the rest that they decide a regression.

The usual cause is a slip, or a code such as 99 for a missing value. The difficulty is to raise no
alarm on skewed data, such as reading times or populations, whose far values are real.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# Strays are at most this share of the labels, though one stray is always possible.
_MAX_STRAY_SHARE = 0.02
# They lie at least this many times as far from the median as any other label.
_MIN_DISTANCE_RATIO = 3
# They hold at least this share of the variance. If they fall in a test split of a fifth of the
# rows, that is enough to more than halve R².
_MIN_VARIANCE_SHARE = 0.2
# How often labels with a power-law tail, the heaviest usual kind, may be mistaken for strays.
_FALSE_ALARM_RATE = 0.03
# The weight of the tail is estimated from the next tenth of the labels, within these limits.
_MIN_TAIL_SIZE = 10
_MAX_TAIL_SIZE = 30
_MAX_VALUES_SHOWN = 3
_MAX_QUOTED_CHARACTERS = 60


def stray_rows(values: NDArray) -> NDArray:
    """Find the values that lie beyond a gap which the tail of the other values does not explain.

    Skewed data has far values too, but then its next values are also far apart. Let d(k) be the
    k-th largest distance from the median. Under a power law, the spacings k log(d(k) / d(k + 1))
    are independent and exponential, and have one mean. So a spacing is tested against the mean of
    those after it. Lighter tails, such as the log-normal, pass that test more easily.

    Returns:
        The rows of the strays, farthest first. Usually there are none.
    """
    if len(values) <= _MIN_TAIL_SIZE:
        return np.array([], int)
    distances = np.abs(values - np.median(values))
    # Values at the median are left out, since a distance of 0 has no logarithm.
    farthest_first = np.argsort(-distances, kind="stable")[: np.count_nonzero(distances)]
    log_ratios = -np.diff(np.log(distances[farthest_first]))
    spacings = np.arange(1, len(farthest_first)) * log_ratios

    max_strays = max(1, int(_MAX_STRAY_SHARE * len(values)))
    tail_size = np.clip(len(values) // 10, _MIN_TAIL_SIZE, _MAX_TAIL_SIZE)
    is_wide_gap = log_ratios[:max_strays] >= np.log(_MIN_DISTANCE_RATIO)
    counts_beyond_gaps = np.flatnonzero(is_wide_gap) + 1
    for count in reversed(counts_beyond_gaps):
        tail = spacings[count : count + tail_size]
        if len(tail) < _MIN_TAIL_SIZE:
            continue
        p_value = (tail.sum() / (tail.sum() + spacings[count - 1])) ** len(tail)
        # The levels for one, two and more strays add up to the level of the whole test.
        level = _FALSE_ALARM_RATE / (count * (count + 1))
        candidates = farthest_first[:count]
        if p_value < level and _variance_share(values, candidates) >= _MIN_VARIANCE_SHARE:
            return np.asarray(candidates)
    return np.array([], int)


def stray_warning(values: NDArray, texts: Sequence[str]) -> str | None:
    """Write a warning that names the stray values, or return None if there are none.

    The warning puts the data in quotation marks, by which a private report knows what to withhold.

    Args:
        values: Each example's label.
        texts: Each example's text, or another name for it.
    """
    strays = stray_rows(values)
    if len(strays) == 0:
        return None
    distinct_values = list(dict.fromkeys(values[strays]))
    quoted_values = ", ".join(f"'{value:g}'" for value in distinct_values[:_MAX_VALUES_SHOWN])
    if len(distinct_values) > _MAX_VALUES_SHOWN:
        quoted_values += ", ..."
    others = np.delete(values, strays)
    example = texts[strays[0]]
    if len(example) > _MAX_QUOTED_CHARACTERS:
        example = example[:_MAX_QUOTED_CHARACTERS] + "..."
    return (
        f"Stray labels hold {_variance_share(values, strays):.0%} of the variance, and so decide "
        f"R²: {quoted_values}, where all others lie from {others.min():g} to {others.max():g}. The "
        f"farthest belongs to the example '{example}'. Correct or remove any that is a slip, or a "
        "code for a missing value."
    )


def _variance_share(values: NDArray, rows: NDArray) -> float:
    """Return the share of the squared error around the mean that goes away with these rows."""
    others = np.delete(values, rows)
    return float(1 - len(others) * others.var() / (len(values) * values.var()))
