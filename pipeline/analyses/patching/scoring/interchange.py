"""The scores of interchange on the held-out pairs, by layer and on average over the layers.

Verdicts are on that average, so that no layer has to be chosen.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.patching.scoring.maps import PairSample
from pipeline.analyses.patching.scoring.sets import p_against_random
from pipeline.analyses.patching.stored import (
    DAS,
    DAS_CONTROL,
    LOG_ODDS,
    MEANS,
    PROBE,
    PROBE_ACCURACY,
    PROBE_CHANCE,
    RANDOM,
)
from pipeline.stats.inference.excess import excess_over_controls
from pipeline.stats.inference.intervals import SHARE, EffectiveSize, score_test
from pipeline.stats.inference.means import mean_scores

_TESTED = (PROBE, MEANS, DAS)


class MethodScore(NamedTuple):
    """A row of interchange.csv: one method at one place."""

    method: str
    layer: int | None
    """None for the mean over the layers."""
    metric: str
    value: float
    ci_low: float
    ci_high: float
    cosine: float
    pairs: int


class Contrast(NamedTuple):
    """A row of interchange_tests.csv: one method less another, on average over the layers."""

    method: str
    against: str
    metric: str
    difference: float
    ci_low: float
    ci_high: float
    p: float
    pairs: int


def method_scores(swaps: pd.DataFrame, held_out: PairSample) -> Iterator[MethodScore]:
    """Score one place's rows of the table `swaps`. The random directions are averaged."""
    for method, rows in swaps.groupby("method", sort=False):
        for layer, part in [*rows.groupby("layer"), (None, rows)]:
            effects = _mean_effects(part)
            metric = "accuracy" if method == PROBE_ACCURACY else LOG_ODDS
            estimate = (
                _share(effects, held_out)
                if metric == "accuracy"
                else held_out.test_mean(effects)[:3]
            )
            yield MethodScore(method, layer, metric, *estimate, part["cosine"].mean(), len(effects))


def contrasts(swaps: pd.DataFrame, held_out: PairSample) -> Iterator[Contrast]:
    """Test each direction against the random ones and the probe's, and DAS against its control."""
    effects = {method: _mean_effects(rows) for method, rows in swaps.groupby("method")}
    random = swaps[swaps["method"] == RANDOM]
    by_draw = random.groupby(random.groupby("layer").cumcount())
    controls = np.stack([_mean_effects(rows) for _, rows in by_draw])
    control_draws = held_out.bootstrap.mean(controls, held_out.items)

    tests = {}
    for method in _TESTED:
        draws = held_out.bootstrap.mean(effects[method], held_out.items)
        excess = excess_over_controls(draws, control_draws, held_out.bootstrap)
        change = held_out.test_mean(effects[method])
        p = p_against_random(change.difference, change.p, excess)
        tests[method, RANDOM] = excess._replace(p=p)
    for method, against in ((MEANS, PROBE), (DAS, PROBE), (DAS, DAS_CONTROL)):
        tests[method, against] = held_out.test_mean(effects[method] - effects[against])
    for (method, against), test in tests.items():
        yield Contrast(method, against, LOG_ODDS, *test, len(held_out.items))
    # A t-test has no answer where the probe is always right.
    accuracy = _share(effects[PROBE_ACCURACY], held_out)
    margin, low, high = np.subtract(accuracy, PROBE_CHANCE)
    right, least_right, most_right = accuracy
    # Below chance, it is the share of wrong answers that exceeds it.
    p = min(
        score_test(right, least_right, PROBE_CHANCE),
        score_test(1 - right, 1 - most_right, 1 - PROBE_CHANCE),
    )
    yield Contrast(PROBE_ACCURACY, "chance", "accuracy", margin, low, high, p, len(held_out.items))


def _mean_effects(rows: pd.DataFrame) -> NDArray:
    return np.asarray(np.stack(rows["effects"]).mean(0))


def _share(shares: NDArray, held_out: PairSample) -> tuple[float, float, float]:
    """Average each pair's share of right answers, with an interval that has a width at 100%."""
    bootstrap = held_out.bootstrap
    size = EffectiveSize(most=bootstrap.draw_size, least=bootstrap.draw_size)
    scores = mean_scores(shares[None], held_out.items, bootstrap)
    return scores._replace(sample=size, bounds=SHARE).estimate()
