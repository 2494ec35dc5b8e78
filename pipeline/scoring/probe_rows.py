"""The rows of probes.csv and best_layers.csv, after the keys that they share."""

from collections.abc import Iterator
from math import nan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.scoring.bootstrap import estimate, interval
from pipeline.scoring.curves import Curve
from pipeline.scoring.probed import Probed
from pipeline.scoring.significance import best_and_ties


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


def scores(probed: Probed, group: list[Probed]) -> Iterator[Score]:
    curves, task = dict(probed.curves), probed.task
    if twin := _twin(probed, group):
        own = {key: curve for key, curve in twin.curves.items() if key.condition == "task"}
        curves |= {key._replace(condition="random_weights"): curve for key, curve in own.items()}
    if task.code_length and task.uniform_code_length:
        compression = [task.uniform_code_length / bits for bits in task.code_length]
        for metric, values in (("code_length", task.code_length), ("compression", compression)):
            for layer, value in enumerate(values):
                yield Score(probed.probes[0], "task", layer, metric, value)
    layers = len(probed.manifest.dump.layers)
    for key, curve in curves.items():
        # A baseline is repeated for each layer, so that it joins to the scores beside it.
        columns = [
            np.broadcast_to(part, layers) for part in (*interval(curve.draws), curve.seed_spread)
        ]
        for layer, row in enumerate(zip(*columns, strict=True)):
            yield Score(key.probe, key.condition, layer, key.metric, *row)


def best_layers(probed: Probed, group: list[Probed]) -> Iterator[BestLayer]:
    baselines = {
        key.condition: curve.draws[:, 0]
        for key, curve in probed.curves.items()
        if key.metric == probed.metric and key.condition not in ("task", "control")
    }
    twin = _twin(probed, group)
    for probe in probed.probes:
        curve = probed.main_curve(probe)
        if twin:
            baselines["random_weights"] = _at_best(twin.main_curve(probe))
        layer, ties = best_and_ties(curve.dev, curve.draws)
        best = (probe, probed.metric, layer, layer_ranges(ties), *estimate(_at_best(curve)))
        if baselines:
            name = max(baselines, key=lambda name: baselines[name][0])
            margin = estimate(_at_best(curve) - baselines[name])
            yield BestLayer(*best, name, baselines[name][0], *margin)
        else:
            yield BestLayer(*best)


def layer_ranges(layers: list[int]) -> str:
    """[1, 3, 4, 5] gives '1, 3 to 5'."""
    starts = [layer for layer in layers if layer - 1 not in layers]
    ends = [layer for layer in layers if layer + 1 not in layers]
    spans = zip(starts, ends, strict=True)
    return ", ".join(
        f"{a}" if a == b else f"{a}, {b}" if b == a + 1 else f"{a} to {b}" for a, b in spans
    )


def _twin(probed: Probed, group: list[Probed]) -> Probed | None:
    return next((other for other in group if other.is_twin_of(probed)), None)


def _at_best(curve: Curve) -> NDArray:
    return curve.draws[:, int(curve.dev.argmax())]
