"""What a score is without looking at the example, and whether another is shown to differ."""

from math import nan

import pandas as pd
from numpy.typing import NDArray

from pipeline.scoring.auroc import null_variance
from pipeline.scoring.bootstrap import Estimate

_Z = 1.96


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


def side_of_chance(score: Estimate, chance: float, holders: NDArray | None) -> int:
    """1 above, −1 below, and 0 where neither is shown. `holders` are those of an AUROC."""
    # With few positives the interval is too narrow, but the spread of random ranks is known.
    by_luck = 0 if holders is None else _Z * null_variance(holders) ** 0.5
    above = score.ci_low > chance and score.value > chance + by_luck
    below = score.ci_high < chance and score.value < chance - by_luck
    return int(above) - int(below)
