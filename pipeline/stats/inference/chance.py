"""What a score is without looking at the example, and whether another is shown to differ."""

from math import isnan, nan

import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from pipeline.stats.inference.auroc import null_variance
from pipeline.stats.inference.bootstrap import LEVEL, Estimate
from pipeline.stats.inference.intervals import Z


def chance_level(metric: str, gold: pd.Series, majority: float | None = None) -> float:
    """`majority` is the score of train's commonest class, if not of that of `gold`."""
    if metric in ("r2", "spearman"):
        return 0
    if metric == "auroc":
        return 0.5
    if metric == "accuracy":
        commonest = gold.value_counts(normalize=True).max() if majority is None else majority
        return float(max(1 / gold.nunique(), commonest))
    return 1 / gold.nunique() if metric == "macro_f1" else nan


def chance_p(score: Estimate, chance: float, holders: NDArray | None) -> float:
    """The two-sided p of a score's difference from chance.

    The standard error is read off the interval's nearer end, so that p is below 0.05 only where
    the interval excludes chance. `holders` are those of an AUROC.
    """
    end = score.ci_low if score.value > chance else score.ci_high
    error = abs(score.value - end) / Z
    if holders is not None:
        # With few positives the draws vary too little, but the spread of random ranks is known.
        error = max(error, null_variance(holders) ** 0.5)
    if isnan(score.value + chance) or not error > 0:
        return 1
    return float(2 * stats.norm.sf(abs(score.value - chance) / error))


def side_of_chance(score: Estimate, chance: float, holders: NDArray | None) -> int:
    """1 above, −1 below, and 0 where neither is shown, for a single test."""
    if chance_p(score, chance, holders) >= 1 - LEVEL:
        return 0
    return 1 if score.value > chance else -1
