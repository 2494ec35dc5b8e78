"""steering.csv: what each trial does to the behaviour and to fluency, on held-out prompts.

Any large change to a layer moves a model's answers somewhat. So an effect counts only if it differs
both from no change and from the changes under random directions, and to the same side.
"""

from collections.abc import Iterator
from math import nan
from typing import NamedTuple

import pandas as pd

from pipeline.analyses.steering.scoring.measures import Measure, SplitMeasures
from pipeline.analyses.steering.stored import ASK, NONE, REAL
from pipeline.errors import layer_ranges
from pipeline.stats.inference.bootstrap import Estimate
from pipeline.stats.inference.excess import excess_over_controls
from pipeline.stats.inference.significance import Test, paired_tests

_PLAIN = 0
_NO_ESTIMATE = Estimate(nan, nan, nan)
_NO_TEST = Test(nan, nan, nan, nan)


class Effect(NamedTuple):
    """One measure of one trial. The plain model and asking have rows too, without controls."""

    action: str
    layers: str
    strength: float
    chosen: bool
    """Whether the dev prompts chose this trial."""
    measure: str
    metric: str
    value: float
    ci_low: float
    ci_high: float
    change: float
    """`value` less that of the plain model."""
    change_low: float
    change_high: float
    controls: float
    """The mean value under the random directions."""
    controls_low: float
    controls_high: float
    excess: float
    """`value` less `controls`. Its interval allows for the spread among random directions."""
    excess_low: float
    excess_high: float
    p: float
    over_asking: float
    """`value` less that under the instruction."""
    over_asking_low: float
    over_asking_high: float
    over_asking_p: float
    items: int
    cut_off: int


def effects(test: SplitMeasures) -> Iterator[Effect]:
    """Yields every measure of each trial that is no random control."""
    trials = test.trials.assign(layers=test.trials["layers"].map(lambda x: layer_ranges(list(x))))
    for _, group in trials.groupby(["action", "layers", "strength"], sort=False):
        (real,) = group.index[group["draw"] == REAL]
        controls = list(group.index[group["draw"] != REAL])
        for measure in test.measures:
            yield _effect(trials, measure, real, controls)


def _effect(trials: pd.DataFrame, measure: Measure, real: int, controls: list[int]) -> Effect:
    """Sets one trial beside the plain model, its controls, and the instruction."""
    trial = trials.loc[real]
    scores = measure.scores
    bootstrap = measure.bootstrap
    score = scores.take([real])
    change = excess = over_asking = _NO_TEST
    random = _NO_ESTIMATE
    if trial["action"] != NONE:
        (change,) = paired_tests(score, scores.take([_PLAIN]), bootstrap)
    p = change.p
    if controls:
        changes = scores.draws - scores.draws[:, [_PLAIN]]
        is_share = scores.hits is not None
        excess = excess_over_controls(changes[:, real], changes[:, controls], bootstrap, is_share)
        p = max(change.p, excess.p) if change.difference * excess.difference > 0 else 1.0
        random = scores.take(controls).mean().estimate()
        for asked in trials.index[trials["action"] == ASK]:
            (over_asking,) = paired_tests(score, scores.take([asked]), bootstrap)
    return Effect(
        trial["action"],
        trial["layers"],
        trial["strength"],
        trial["chosen"],
        measure.name,
        measure.metric,
        *score.estimate(),
        *change[:3],
        *random,
        *excess[:3],
        p,
        *over_asking,
        measure.items,
        trial["cut_off"],
    )
