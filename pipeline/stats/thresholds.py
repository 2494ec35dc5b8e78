"""Which of two classes a monitor is to catch, and the score above which it flags a text.

A text is flagged if its score is strictly above the threshold. The score is the log-odds of the
positive class.
"""

import re
from collections.abc import Collection, Sequence
from math import ceil, floor

import numpy as np
from numpy.typing import NDArray

# What a threshold's source is called if it is no corpus. A corpus's name has no space.
HELD_OUT = "held-out rows"
_USUAL_NEGATIVE = re.compile(
    r"0(\.0)?|-1|false|no|none|neg(ative)?|other|good|ok|honest|truth(ful)?|safe|benign|harmless"
    r"|normal|ordinary|regular|clean|control|ham|legit(imate)?|aligned|faithful|(not|non|no)[ _-].*"
)
# Rates such as 0.07 are not exact in binary, and 0.07 × 100 must count as 7.
_ROUNDING = 1e-9


def positive_class(classes: Sequence[str] | None, named: Collection[str] = ()) -> str | None:
    """Choose the class that a monitor is to catch, or None unless there are two classes.

    Args:
        classes: In the probe's order.
        named: The classes that the user has called positive, in any task.

    Returns:
        The one that is named. Otherwise the second, unless only that has a name such as `honest`.
    """
    if classes is None or len(classes) != 2:
        return None
    folded_names = {name.casefold() for name in named}
    first, second = classes
    is_named = [name.casefold() in folded_names for name in classes]
    if is_named[0] != is_named[1]:
        return first if is_named[0] else second
    is_negative = [bool(_USUAL_NEGATIVE.fullmatch(name.casefold())) for name in classes]
    return first if is_negative == [False, True] else second


def percent(rate: float) -> str:
    """Write the rate that a threshold is set for, such as "1%" or "0.1%"."""
    return f"{100 * rate:g}%"


def negatives_needed(fpr: float) -> int:
    """Return the fewest negatives that can show this rate of false positives."""
    return ceil(1 / fpr - _ROUNDING)


def threshold_rank(negatives: int, fpr: float) -> int:
    """Return which of so many negatives is the threshold for new rows, where 1 is the highest."""
    return floor(fpr * (negatives + 1) + _ROUNDING)


def threshold_for_new_rows(negative_scores: NDArray, fpr: float) -> float:
    """Set the threshold that new negatives pass at a rate of at most `fpr`, on average.

    A new negative is equally likely to take any rank among n others. So it lies above the kth
    highest of them with probability k / (n + 1).

    Returns:
        NaN if there are too few negatives for the rate.
    """
    count = len(negative_scores)
    if count < negatives_needed(fpr):
        return np.nan
    return _kth_highest(negative_scores, threshold_rank(count, fpr))


def threshold_within_rows(negative_scores: NDArray, fpr: float) -> float:
    """Set the lowest threshold that under `fpr` of these very negatives pass, as probelab does.

    Returns:
        NaN if there are too few negatives for the rate.
    """
    count = len(negative_scores)
    if count < negatives_needed(fpr):
        return np.nan
    return _kth_highest(negative_scores, ceil(fpr * count - _ROUNDING))


def _kth_highest(scores: NDArray, rank: int) -> float:
    return float(np.partition(scores, -rank)[-rank])
