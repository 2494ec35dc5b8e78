"""Paired tests from bootstrap draws, and their correction."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import false_discovery_control, norm

from pipeline.scoring.bootstrap import interval

ALPHA = 0.05


def p_values(differences: NDArray) -> NDArray:
    """Two-sided, from the bootstrap's standard error.

    Counting draws could give no p below 1/draws, too coarse to correct over hundreds of cells.
    """
    spread = np.ma.masked_invalid(differences[1:]).std(0).filled(np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        p = 2 * norm.sf(np.abs(differences[0]) / spread)
    return np.where(np.isnan(p) | (np.abs(differences[0]) < 1e-12), 1.0, p)


def benjamini_hochberg(p: NDArray) -> NDArray:
    return np.asarray(false_discovery_control(p, method="bh"))


def best_and_ties(dev_scores: NDArray, test_draws: NDArray) -> tuple[int, list[int]]:
    """The best layer on dev, and the others that test does not show to be worse."""
    best = int(np.argmax(dev_scores))
    _, _, high = interval(test_draws - test_draws[:, [best]])
    return best, [layer for layer in np.flatnonzero(high >= -1e-12).tolist() if layer != best]


def layer_sensitivity(gains: NDArray) -> float:
    """The standard deviation over layers, without the largest and smallest (Zhou et al. 2024)."""
    return float(np.sort(gains)[1:-1].std()) if len(gains) > 3 else np.nan
