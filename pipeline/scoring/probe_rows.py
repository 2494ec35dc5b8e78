"""The rows of probes.csv and best_layers.csv, after the keys that they share."""

from collections.abc import Iterator
from math import nan
from typing import NamedTuple

import numpy as np

from pipeline.errors import layer_ranges
from pipeline.scoring.bootstrap import estimate, interval
from pipeline.scoring.chance import chance_level, side_of_chance
from pipeline.scoring.curves import CurveKey
from pipeline.scoring.probed import Probed
from pipeline.scoring.significance import not_shown_worse
from pipeline.scoring.stored import is_baseline


class Score(NamedTuple):
    probe: str
    condition: str
    layer: int
    metric: str
    value: float
    ci_low: float = nan
    ci_high: float = nan
    seed_sd: float = nan


class BestLayer(NamedTuple):
    probe: str
    metric: str
    layer: int
    tied_layers: str
    value: float
    ci_low: float
    ci_high: float
    baseline: str | None = None
    baseline_value: float = nan
    margin: float = nan
    margin_low: float = nan
    margin_high: float = nan
    chosen_by: str = ""
    fold_layers: str = ""
    above_chance: bool = False
    chance: float = nan


def scores(probed: Probed, group: list[Probed]) -> Iterator[Score]:
    curves, task = dict(probed.curves), probed.task
    if twin := _twin(probed, group):
        own = {key: curve for key, curve in twin.curves.items() if key.condition == "task"}
        curves |= {key._replace(condition="random_weights"): curve for key, curve in own.items()}
    layers = probed.layers
    if task.prior_code_length and task.uniform_code_length:
        # Skewed classes compress with no probe at all.
        prior = task.uniform_code_length / task.prior_code_length
        yield from (Score(probed.probes[0], "majority", n, "compression", prior) for n in layers)
    if task.code_length and task.uniform_code_length:
        compression = [task.uniform_code_length / bits for bits in task.code_length]
        for metric, values in (("code_length", task.code_length), ("compression", compression)):
            for layer, value in zip(layers, values, strict=True):
                yield Score(probed.probes[0], "task", layer, metric, value)
    for key, curve in curves.items():
        # A baseline is repeated for each layer, so that it joins to the scores beside it.
        columns = [
            np.broadcast_to(part, len(layers))
            for part in (*interval(curve.draws), curve.layers.seed_spread)
        ]
        for layer, *row in zip(layers, *columns, strict=True):
            yield Score(key.probe, key.condition, layer, key.metric, *row)


def best_layers(probed: Probed, group: list[Probed], metric: str) -> Iterator[BestLayer]:
    """Scored by `metric`, which need not be the one that chose the layer."""
    baselines = {
        key.condition: curve.draws[:, 0]
        for key, curve in probed.curves.items()
        if key.metric == metric and is_baseline(key.condition)
    }
    twin, chance = _twin(probed, group), _chance(probed, metric)
    for probe in probed.probes:
        key = CurveKey(probe, "task", metric)
        curve = probed.curves[key]
        if twin:
            baselines["random_weights"] = twin.curves[key].best.draws[:, 0]
        draws = curve.best.draws[:, 0]
        others = [curve.numbers[at] for at in not_shown_worse(curve.layers, curve.best)]
        score, ties = estimate(draws), layer_ranges([n for n in others if n != curve.layer])
        best = (probe, metric, curve.layer, ties, *score)
        row = BestLayer(*best)
        if baselines:
            name = max(baselines, key=lambda name: baselines[name][0])
            row = BestLayer(*best, name, baselines[name][0], *estimate(draws - baselines[name]))
        yield row._replace(
            chosen_by=probed.metric,
            fold_layers=", ".join(map(str, curve.chosen)) if len(curve.chosen) > 1 else "",
            above_chance=side_of_chance(score, chance, curve.best.holders) > 0,
            chance=chance,
        )


def _chance(probed: Probed, metric: str) -> float:
    """What can be had without looking at the example."""
    if chain := probed.curves.get(CurveKey("structural", "chain", metric)):
        # Where the root is seldom first, any one word is a better guess than the chain's.
        words = [max(1, len(marks) - sum(marks)) for marks in probed.tables.examples["punctuation"]]
        return float(max(chain.draws[0, 0], np.mean(np.reciprocal(words, dtype=float))))
    gold = probed.tables.predictions["gold"][: len(probed.tables.examples)]
    return chance_level(metric, gold, probed.task.chance or 0)


def _twin(probed: Probed, group: list[Probed]) -> Probed | None:
    return next((other for other in group if other.is_twin_of(probed)), None)
