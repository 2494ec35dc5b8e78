"""Paired tests: each probe against the one that it names, and model against model."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.scoring.bootstrap import interval
from pipeline.scoring.probed import Probed
from pipeline.scoring.significance import ALPHA, benjamini_hochberg, p_values

# The tests that are corrected together share these.
_FAMILY = "comparison corpus unit model_a pooling_a model_b pooling_b scope".split()


class Comparison(NamedTuple):
    comparison: str
    """`models`, or the kind of probe a."""
    corpus: str
    unit: str
    model_a: str
    pooling_a: str
    model_b: str
    pooling_b: str
    scope: str
    task: str
    metric: str
    probe_a: str
    probe_b: str
    layer_a: int | None
    layer_b: int | None
    difference: float
    ci_low: float
    ci_high: float
    p: float


def comparisons(group: list[Probed]) -> Iterator[Comparison]:
    """Differences are a - b, where a is the added probe or the later model of the group."""
    for probed in group:
        for probe in probed.manifest.probes:
            if probe.name in probed.probes and probe.compared_with in probed.probes:
                yield from _compare(probe.kind, probed, probe.name, probed, probe.compared_with)
    for b, a in combinations(group, 2):
        first_poolings = all(
            side.task.pooling == side.manifest.dump.probe_poolings[0] for side in (a, b)
        )
        if a.place.model != b.place.model and (first_poolings or a.task.pooling == b.task.pooling):
            yield from _compare("models", a, a.probes[0], b, b.probes[0])


def _compare(
    comparison: str, a: Probed, probe_a: str, b: Probed, probe_b: str
) -> Iterator[Comparison]:
    draws_a, draws_b = a.paired_draws(b, probe_a), b.paired_draws(a, probe_b)
    last_a, last_b = draws_a.shape[1] - 1, draws_b.shape[1] - 1
    # Models of different depth are paired at the same share of it.
    steps = min(last_a, last_b)
    scopes = {
        "layer": [(round(n * last_a / steps), round(n * last_b / steps)) for n in range(steps + 1)],
        "best": [
            (int(a.main_curve(probe_a).dev.argmax()), int(b.main_curve(probe_b).dev.argmax()))
        ],
    }
    differences = {
        scope: np.stack([draws_a[:, i] - draws_b[:, j] for i, j in pairs], 1)
        for scope, pairs in scopes.items()
    }
    # Layer 0 is left out of the mean, as in Zhou et al. 2024.
    differences["mean"] = differences["layer"][:, 1:].mean(1, keepdims=True)
    place = (comparison, a.place.corpus, a.place.unit)
    sides = (a.place.model, a.task.pooling, b.place.model, b.task.pooling)
    subject = (a.task.name, a.metric, probe_a, probe_b)
    for scope, draws in differences.items():
        tests = zip(*interval(draws), p_values(draws), strict=True)
        for layers, test in zip(scopes.get(scope, [(None, None)]), tests, strict=True):
            yield Comparison(*place, *sides, scope, *subject, *layers, *test)


def corrected(rows: Sequence[Comparison]) -> pd.DataFrame:
    """Adds q: Benjamini-Hochberg over the task × layer grid of each pair that is compared."""
    table = pd.DataFrame(rows, columns=Comparison._fields)
    table = table.astype({"layer_a": "Int64", "layer_b": "Int64"})
    table["q"] = table.groupby(_FAMILY)["p"].transform(benjamini_hochberg) if rows else []
    table["significant"] = table["q"] < ALPHA
    return table
