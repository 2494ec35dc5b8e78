"""The score that needs no look at the examples, and the test of a score against it."""

from math import isnan, nan

import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from pipeline.stats.inference.auroc import null_variance
from pipeline.stats.inference.bootstrap import LEVEL, Estimate
from pipeline.stats.inference.intervals import Z


def chance_level(metric: str, gold: pd.Series, majority: float | None = None) -> float:
    """Return the chance level of a metric, or NaN if it has none.

    For accuracy it is the better of guessing uniformly and always giving the commonest class.

    Args:
        metric: Its name, as in the tables.
        gold: The labels of the test examples.
        majority: The test accuracy of always giving the commonest class of train. Without it, the
            commonest class of `gold` is taken.
    """
    if metric in ("r2", "spearman"):
        return 0
    if metric == "auroc":
        return 0.5
    if metric == "accuracy":
        if majority is None:
            majority = gold.value_counts(normalize=True).max()
        return float(max(1 / gold.nunique(), majority))
    if metric == "macro_f1":
        return 1 / gold.nunique()
    return nan


def chance_p(score: Estimate, chance: float, class_units: NDArray | None) -> float:
    """Return the two-sided p of a z-test of a score against chance.

    The standard error is the distance from the score to the end of its interval that faces chance,
    divided by 1.96. So p is below 0.05 only where the interval excludes chance.

    Args:
        score: With its 95% interval.
        chance: The chance level.
        class_units: For an AUROC, how many units hold each class, as (classes,). Otherwise None.

    Returns:
        The p-value, which is 1 if the score, the chance level or the standard error is missing.
    """
    facing_end = score.ci_low if score.value > chance else score.ci_high
    standard_error = abs(score.value - facing_end) / Z
    if class_units is not None:
        # With few positives the draws vary too little, but the spread of random ranks is known.
        standard_error = max(standard_error, null_variance(class_units) ** 0.5)
    if isnan(score.value + chance) or not standard_error > 0:
        return 1
    return float(2 * stats.norm.sf(abs(score.value - chance) / standard_error))


def side_of_chance(score: Estimate, chance: float, class_units: NDArray | None) -> int:
    """Return 1 if a score is shown to be above chance, −1 if below, and 0 if neither is shown.

    It goes by `chance_p`, without a correction for other tests.
    """
    if chance_p(score, chance, class_units) >= 1 - LEVEL:
        return 0
    return 1 if score.value > chance else -1
