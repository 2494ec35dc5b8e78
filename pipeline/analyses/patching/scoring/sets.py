"""patching_sets.csv: the chosen components, patched together on the pairs that did not choose them.

They count only if they close the gap by more than random sets of as many components do.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.patching.scoring.maps import PairSample
from pipeline.analyses.patching.stored import CHOSEN
from pipeline.stats.inference.excess import excess_over_controls
from pipeline.stats.inference.significance import Test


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


def p_against_random(effect: float, p: float, excess: Test) -> float:
    """Give the p of doing more than random controls, or of doing less.

    To do more, an effect must also be above zero, since it is no merit to do less harm than they.

    Args:
        effect: The mean effect.
        p: That of its test against zero.
        excess: Its test against the controls.
    """
    if excess.difference < 0:
        return excess.p
    return max(p, excess.p) if effect > 0 else 1.0


def score_set(sets: pd.DataFrame, held_out: PairSample) -> SetScore:
    """Score one map's rows of the table `sets`, on pairs that have a ratio."""
    effects = np.stack(sets["effects"])
    (chosen,) = np.flatnonzero(sets["draw"] == CHOSEN)
    score = held_out.score(effects[[chosen]]).iloc[0]
    draws = held_out.bootstrap.ratio(effects, held_out.gaps, held_out.items)
    controls = np.delete(draws, chosen, 1)
    excess = excess_over_controls(draws[:, chosen], controls, held_out.bootstrap)
    p = p_against_random(score["value"], score["p"], excess)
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
