"""The rows of probes.csv, after the keys that they share."""

from collections.abc import Iterator
from math import nan
from typing import NamedTuple

import numpy as np

from pipeline.analyses.probing.scoring.probed import Probed


class Score(NamedTuple):
    probe: str
    condition: str
    layer: int
    metric: str
    value: float
    ci_low: float = nan
    ci_high: float = nan
    seed_sd: float = nan
    examples: int | None = None


def scores(probed: Probed, twin: Probed | None) -> Iterator[Score]:
    curves, task = dict(probed.curves), probed.task
    if twin:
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
            for part in (*curve.intervals(), curve.layers.seed_spread)
        ]
        source = twin if twin and key.condition == "random_weights" else probed
        size = len(source.tables.examples)
        for layer, *row in zip(layers, *columns, strict=True):
            yield Score(key.probe, key.condition, layer, key.metric, *row)._replace(examples=size)
