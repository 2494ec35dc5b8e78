"""patching_sets.csv: the chosen components, patched together on the pairs that did not choose them.

They count only if they close the gap by more than random sets of as many components do.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.patching.scoring.maps import PairSample
from pipeline.analyses.patching.stored import CHOSEN
from pipeline.stats.inference.excess import excess_over_controls


class SetScore(NamedTuple):
    """One map's chosen set. All but `components` and `pairs` are shares of the gap."""

    components: int
    value: float
    ci_low: float
    ci_high: float
    controls: float
    """The mean of the random sets."""
    excess: float
    """`value` less `controls`. Its interval allows for the spread among random sets."""
    excess_low: float
    excess_high: float
    p: float
    pairs: int


def score_set(sets: pd.DataFrame, held_out: PairSample) -> SetScore:
    """Score one map's rows of the table `sets`, on pairs that have a ratio."""
    effects = np.stack(sets["effects"])
    (chosen,) = np.flatnonzero(sets["draw"] == CHOSEN)
    score = held_out.score(effects[[chosen]]).iloc[0]
    draws = held_out.bootstrap.ratio(effects, held_out.gaps, held_out.items)
    controls = np.delete(draws, chosen, 1)
    excess = excess_over_controls(draws[:, chosen], controls, held_out.bootstrap)
    p = max(score["p"], excess.p) if min(score["value"], excess.difference) > 0 else 1.0
    return SetScore(
        len(sets["layers"].iloc[chosen]),
        score["value"],
        score["ci_low"],
        score["ci_high"],
        controls[0].mean(),
        *excess[:3],
        p,
        len(held_out.items),
    )
