"""Paired tests: each probe against the one that it names, and model against model."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import pandas as pd

from pipeline.scoring.probed import Probed
from pipeline.scoring.significance import corrected, paired_tests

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
        comparable = a.metric == b.metric and (first_poolings or a.task.pooling == b.task.pooling)
        if a.place.model != b.place.model and comparable:
            yield from _compare("models", a, a.probes[0], b, b.probes[0])


def _compare(
    comparison: str, a: Probed, probe_a: str, b: Probed, probe_b: str
) -> Iterator[Comparison]:
    curve_a, curve_b = a.paired_curve(b, probe_a), b.paired_curve(a, probe_b)
    last_a, last_b = curve_a.draws.shape[1] - 1, curve_b.draws.shape[1] - 1
    scopes = {"best": (curve_a.best, curve_b.best)}
    at_a, at_b = [0], [0]
    # Models of different depth are paired at the same share of it. A single layer has none.
    if steps := min(last_a, last_b):
        at_a, at_b = (
            [round(n * end / steps) for n in range(steps + 1)] for end in (last_a, last_b)
        )
        scopes = {
            "layer": (curve_a.layers.take(at_a), curve_b.layers.take(at_b)),
            **scopes,
            # Layer 0 is left out of the mean, as in Zhou et al. 2024.
            "mean": (curve_a.layers.take(at_a[1:]).mean(), curve_b.layers.take(at_b[1:]).mean()),
        }
    layers = {"layer": list(zip(at_a, at_b, strict=True)), "best": [(curve_a.layer, curve_b.layer)]}
    place = (comparison, a.place.corpus, a.place.unit)
    sides = (a.place.model, a.task.pooling, b.place.model, b.task.pooling)
    subject = (a.task.name, a.metric, probe_a, probe_b)
    for scope, scores in scopes.items():
        tests = paired_tests(*scores, a.bootstrap)
        for pair, test in zip(layers.get(scope, [(None, None)]), tests, strict=True):
            yield Comparison(*place, *sides, scope, *subject, *pair, *test)


def comparison_table(rows: Sequence[Comparison]) -> pd.DataFrame:
    """With q: Benjamini-Hochberg over the task × layer grid of each pair that is compared."""
    table = pd.DataFrame(rows, columns=Comparison._fields)
    return corrected(table.astype({"layer_a": "Int64", "layer_b": "Int64"}), _FAMILY)
