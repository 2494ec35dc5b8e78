"""Scores each probe at its chosen layer, and tests it against chance and the baselines.

The rows are made task by task. Their verdicts come last, since they are corrected over all tasks.
They fill three tables: best_layers.csv in each task's main metric, chosen_scores.csv where a task
is judged by another metric, and span_scores.csv in span F1.
"""

from collections.abc import Iterator, Sequence
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.probing.scoring.probed import KeyedRow, Keys, Probed
from pipeline.errors import layer_ranges
from pipeline.stats.conventions import ALPHA, MAIN_METRIC, is_baseline
from pipeline.stats.inference.chance import chance_p
from pipeline.stats.inference.curves import Curve, CurveKey
from pipeline.stats.inference.significance import (
    Test,
    against_baselines,
    family_q_values,
    not_shown_worse,
)
from pipeline.store.scores import Tables

# A finding reads one probe of one model on all tasks, so those tests are corrected together.
_FAMILY = ["model", "corpus", "unit", "site", "pooling", "probe", "role"]
# Span F1 has no chance level.
_CHANCE_COLUMNS = ["above_chance", "chance", "below_chance", "chance_q"]


class BestLayer(NamedTuple):
    """One probe at its chosen layer in one metric, before its p-values are corrected."""

    probe: str
    metric: str
    layer: int
    tied_layers: str
    """The other layers that are not shown to be worse, such as "3, 7 to 9"."""
    value: float
    ci_low: float
    ci_high: float
    baseline: str | None
    """The name of the strongest baseline, if any ran."""
    baseline_value: float
    margin: float
    """`value` less `baseline_value`."""
    margin_low: float
    margin_high: float
    chosen_by: str
    """The metric that the task is judged by."""
    fold_layers: str
    chance: float
    value_at_layer: float
    """The score of `layer` in every fold. It differs from `value` if folds chose other layers."""
    chance_p: float
    margin_p: float
    leak_p: float
    examples: int
    """The number of test examples."""


class _Margin(NamedTuple):
    """How a probe stands against its strongest baseline."""

    baseline: str | None
    baseline_value: float
    test: Test


def best_rows(probed: Probed, twin: Probed | None) -> Iterator[KeyedRow]:
    """Yield a `BestLayer` for each probe of a task, in each metric that a reader is shown.

    Args:
        probed: The results of the task for one model.
        twin: The same model with random weights, which counts as one more baseline.
    """
    metrics = [MAIN_METRIC[probed.task.kind], probed.metric]
    if any(key.metric == "span_f1" for key in probed.curves):
        metrics.append("span_f1")
    for metric in dict.fromkeys(metrics):
        for probe in probed.probes:
            yield probed.keys + _best_layer(probed, twin, probe, metric)


def _best_layer(probed: Probed, twin: Probed | None, probe: str, metric: str) -> BestLayer:
    """Score and test one probe at its chosen layer, in one metric."""
    key = CurveKey(probe, "task", metric)
    curve = probed.curves[key]
    score = curve.best.estimate()
    margin = _margin_over_baselines(probed, twin, key)

    chance = probed.chance(metric)
    above_chance_p: float = 1
    if score.value > chance and not probed.knows_nothing_at(curve.chosen):
        above_chance_p = chance_p(score, chance, curve.best.class_units)

    return BestLayer(
        probe=probe,
        metric=metric,
        layer=curve.layer,
        # Ties go by the metric of the findings, so that every metric's row names the same layers.
        tied_layers=layer_ranges(_tied_layers(probed.main_curve(probe))),
        value=score.value,
        ci_low=score.ci_low,
        ci_high=score.ci_high,
        baseline=margin.baseline,
        baseline_value=margin.baseline_value,
        margin=margin.test.difference,
        margin_low=margin.test.ci_low,
        margin_high=margin.test.ci_high,
        chosen_by=probed.metric,
        fold_layers=curve.fold_layers,
        chance=chance,
        value_at_layer=curve.at_layers([curve.layer]).draws[0, 0],
        chance_p=above_chance_p,
        margin_p=margin.test.p,
        leak_p=probed.below_chance_p,
        examples=probed.test_size,
    )


def _margin_over_baselines(probed: Probed, twin: Probed | None, key: CurveKey) -> _Margin:
    """Test the best score of the curve `key` against all the baselines in its metric."""
    baselines = {}
    for other_key, curve in probed.curves.items():
        if other_key.metric == key.metric and is_baseline(other_key.condition):
            baselines[other_key.condition] = curve.best
    if twin:
        baselines["random_weights"] = twin.curves[key].best
    if not baselines:
        return _Margin(None, nan, Test(nan, nan, nan, p=1))

    name, test = against_baselines(probed.curves[key].best, baselines, probed.bootstrap)
    return _Margin(name, baselines[name].draws[0, 0], test)


def _tied_layers(curve: Curve) -> list[int]:
    """Find the layers that no fold chose, but that are not shown to be worse than the best."""
    layers = [curve.numbers[index] for index in not_shown_worse(curve.layers, curve.best)]
    return [layer for layer in layers if layer not in curve.chosen]


def best_tables(rows: Sequence[KeyedRow]) -> Tables:
    """Correct the `best_rows` of all tasks for their number, and sort them into their tables."""
    table = pd.DataFrame(rows, columns=Keys._fields + BestLayer._fields)
    is_quoted = table["metric"] == table["chosen_by"]
    is_main = table["metric"].isin(MAIN_METRIC.values())
    is_span = table["metric"] == "span_f1"

    # The rows that findings quote form one family, although their metrics may differ.
    tests = table.assign(role=np.where(is_quoted, "quoted", table["metric"]))
    chance_q = family_q_values(tests, _FAMILY, "chance_p")
    margin_q = family_q_values(tests, _FAMILY, "margin_p")
    leak_q = family_q_values(tests, _FAMILY, "leak_p")

    table = table.drop(columns=["chance_p", "margin_p", "leak_p", "examples"]).assign(
        below_chance=leak_q < ALPHA,
        chance_q=chance_q,
        margin_q=margin_q.where(table["margin"].notna()),
        examples=table["examples"],
    )
    table.insert(table.columns.get_loc("chance"), "above_chance", chance_q < ALPHA)
    return {
        "best_layers": table[is_main],
        "chosen_scores": table[is_quoted & ~is_main],
        "span_scores": table[is_span].drop(columns=_CHANCE_COLUMNS),
    }
