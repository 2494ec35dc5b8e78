"""Each probe at its chosen layer, against chance and the baselines: the rows of best_layers.csv."""

from collections.abc import Iterator, Sequence
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.probing.scoring.probed import Keys, Probed
from pipeline.errors import layer_ranges
from pipeline.stats.conventions import is_baseline
from pipeline.stats.inference.chance import chance_p
from pipeline.stats.inference.curves import CurveKey
from pipeline.stats.inference.significance import (
    Test,
    against_baselines,
    corrected_p,
    not_shown_worse,
)
from pipeline.store.scores import ALPHA, MAIN_METRIC, Tables

# A finding reads one probe of one model on all tasks, so those tests are corrected together.
_FAMILY = "model corpus unit site pooling probe role".split()
_P_VALUES = ["chance_p", "margin_p", "leak_p"]


class BestLayer(NamedTuple):
    probe: str
    metric: str
    layer: int
    tied_layers: str
    value: float
    ci_low: float
    ci_high: float
    baseline: str | None
    baseline_value: float
    margin: float
    margin_low: float
    margin_high: float
    chosen_by: str
    """The metric that the task is judged by."""
    fold_layers: str
    chance: float
    value_at_layer: float
    """That of `layer` in every fold, which differs from `value` if folds chose other layers."""
    chance_p: float
    margin_p: float
    leak_p: float
    examples: int


def best_rows(probed: Probed, twin: Probed | None) -> Iterator[tuple[object, ...]]:
    """A task's keys and `BestLayer` for each probe, in each metric that a reader is shown."""
    metrics = [MAIN_METRIC[probed.task.kind], probed.metric]
    if any(key.metric == "span_f1" for key in probed.curves):
        metrics.append("span_f1")
    for metric in dict.fromkeys(metrics):
        for probe in probed.probes:
            yield probed.keys + _best_layer(probed, twin, probe, metric)


def _best_layer(probed: Probed, twin: Probed | None, probe: str, metric: str) -> BestLayer:
    key = CurveKey(probe, "task", metric)
    curve = probed.curves[key]
    baselines = {
        other.condition: baseline.best
        for other, baseline in probed.curves.items()
        if other.metric == metric and is_baseline(other.condition)
    }
    if twin:
        baselines["random_weights"] = twin.curves[key].best
    name, baseline_value, margin = None, nan, Test(nan, nan, nan, 1)
    if baselines:
        name, margin = against_baselines(curve.best, baselines, probed.bootstrap)
        baseline_value = baselines[name].draws[0, 0]

    score, chance = curve.best.estimate(), probed.chance(metric)
    above_p = chance_p(score, chance, curve.best.holders) if score.value > chance else 1
    if set(curve.chosen) <= set(probed.task.constant_layers):
        above_p = 1
    # In every metric's row, these are the layers that the findings name.
    quoted = probed.main_curve(probe)
    not_worse = [quoted.numbers[index] for index in not_shown_worse(quoted.layers, quoted.best)]
    others = [layer for layer in not_worse if layer not in curve.chosen]
    return BestLayer(
        probe,
        metric,
        curve.layer,
        layer_ranges(others),
        *score,
        name,
        baseline_value,
        *margin[:3],
        chosen_by=probed.metric,
        fold_layers=curve.fold_layers,
        chance=chance,
        value_at_layer=curve.at([curve.layer]).draws[0, 0],
        chance_p=above_p,
        margin_p=margin.p,
        leak_p=probed.below_chance_p,
        examples=len(probed.tables.examples),
    )


def best_tables(rows: Sequence[tuple[object, ...]]) -> Tables:
    """The rows of `best_rows` for all tasks, with verdicts that are corrected for their number."""
    table = pd.DataFrame(rows, columns=Keys._fields + BestLayer._fields)
    is_quoted = table["metric"] == table["chosen_by"]
    is_main = table["metric"].isin(MAIN_METRIC.values())
    is_span = table["metric"] == "span_f1"
    roles = table.assign(role=np.where(is_quoted, "quoted", table["metric"]))
    chance_q, margin_q, leak_q = (corrected_p(roles, _FAMILY, name) for name in _P_VALUES)
    table = table.drop(columns=_P_VALUES).assign(
        below_chance=leak_q < ALPHA,
        chance_q=chance_q,
        margin_q=margin_q.where(table["margin"].notna()),
    )
    table.insert(table.columns.get_loc("chance"), "above_chance", chance_q < ALPHA)
    table["examples"] = table.pop("examples")
    of_chance = ["above_chance", "chance", "below_chance", "chance_q"]
    return {
        "best_layers": table[is_main],
        "chosen_scores": table[is_quoted & ~is_main],
        "span_scores": table[is_span].drop(columns=of_chance),
    }
