"""Makes probes.csv, which holds every score of every probe, baseline and control, by layer."""

from collections.abc import Iterator, Sequence
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.probing.scoring.probed import KeyedRow, Keys, Probed
from pipeline.analyses.probing.settings import TOKEN_KINDS
from pipeline.stats.inference.curves import Curve, CurveKey


class Score(NamedTuple):
    """A row of probes.csv, after its `Keys`."""

    probe: str
    condition: str
    layer: int
    metric: str
    value: float
    ci_low: float = nan
    ci_high: float = nan
    seed_sd: float = nan
    examples: int | None = None
    """The number of test examples. Code lengths have none: they are measured on training rows."""


def score_rows(probed: Probed, twin: Probed | None) -> list[KeyedRow]:
    """List all the scores of one task and model.

    Args:
        probed: Their results.
        twin: The same model with random weights. Its scores are the condition `random_weights`.
    """
    scores = list(_code_length_scores(probed))
    for key, curve in probed.curves.items():
        scores += _curve_scores(key, curve, probed)
    if twin:
        for key, curve in twin.curves.items():
            if key.condition == "task":
                scores += _curve_scores(key._replace(condition="random_weights"), curve, twin)
    keys = probed.keys
    return [keys + score for score in scores]


def score_table(rows: Sequence[KeyedRow]) -> pd.DataFrame:
    """Put the `score_rows` of all tasks in one table."""
    table = pd.DataFrame(rows, columns=Keys._fields + Score._fields)
    return table.astype({"examples": "Int64"})


def _code_length_scores(probed: Probed) -> Iterator[Score]:
    """Yield the online code length and the compression at each layer, if they were measured."""
    task = probed.task
    probe = probed.plain_probe
    if not task.uniform_code_length:
        return
    if task.prior_code_length:
        # Skewed classes compress with no probe at all, so compression needs a baseline.
        compression = task.uniform_code_length / task.prior_code_length
        for layer in probed.layers:
            yield Score(probe, "majority", layer, "compression", compression)
    if task.code_length:
        code_lengths = list(zip(probed.layers, task.code_length, strict=True))
        for layer, bits in code_lengths:
            yield Score(probe, "task", layer, "code_length", bits)
        for layer, bits in code_lengths:
            yield Score(probe, "task", layer, "compression", task.uniform_code_length / bits)


def _curve_scores(key: CurveKey, curve: Curve, probed: Probed) -> Iterator[Score]:
    """Yield a score for each layer from one of the curves of `probed`."""
    # A token probe may have fewer layers.
    layers = curve.numbers if key.probe in TOKEN_KINDS else probed.layers
    examples = probed.test_size
    # A baseline's one score is repeated for each layer, so that it joins to the scores beside it.
    columns = (*curve.intervals(), curve.layers.seed_spread)
    by_layer = [np.broadcast_to(column, len(layers)) for column in columns]
    for layer, value, low, high, spread in zip(layers, *by_layer, strict=True):
        yield Score(key.probe, key.condition, layer, key.metric, value, low, high, spread, examples)
