"""Paired tests: the MLP against the plain probe, and model against model."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from pipeline.report.probed import Probed
from pipeline.report.scores import Row
from pipeline.stats.bootstrap import interval
from pipeline.stats.significance import ALPHA, benjamini_hochberg, p_values

FAMILY = "comparison corpus unit model_a pooling_a model_b pooling_b scope".split()
COLUMNS = [
    *FAMILY,
    *"task metric probe_a probe_b layer_a layer_b difference ci_low ci_high p".split(),
]


def comparison_rows(group: list[Probed]) -> Iterator[Row]:
    """Differences are a - b, where a is the MLP probe or the later model of the group."""
    for probed in group:
        if len(probed.probes) == 2:
            yield from _compare("mlp", probed, probed.probes[1], probed, probed.probes[0])
    for b, a in combinations(group, 2):
        first_poolings = all(
            side.keys["pooling"] == side.dump["probe_poolings"][0] for side in (a, b)
        )
        if a.keys["model"] != b.keys["model"] and (
            first_poolings or a.keys["pooling"] == b.keys["pooling"]
        ):
            yield from _compare("models", a, a.probes[0], b, b.probes[0])


def _compare(comparison: str, a: Probed, probe_a: str, b: Probed, probe_b: str) -> Iterator[Row]:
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
    shared = {key: a.keys[key] for key in ("corpus", "unit", "task")}
    shared |= {"comparison": comparison, "metric": a.metric, "probe_a": probe_a, "probe_b": probe_b}
    shared |= {
        f"{key}_{side}": p.keys[key]
        for side, p in (("a", a), ("b", b))
        for key in ("model", "pooling")
    }
    differences = {
        scope: np.stack([draws_a[:, i] - draws_b[:, j] for i, j in pairs], 1)
        for scope, pairs in scopes.items()
    }
    # Layer 0 is left out of the mean, as in Zhou et al. 2024.
    differences["mean"] = differences["layer"][:, 1:].mean(1, keepdims=True)
    for scope, draws in differences.items():
        tests = zip(*interval(draws), p_values(draws), strict=True)
        for layers, test in zip(scopes.get(scope, [(None, None)]), tests, strict=True):
            yield shared | {"scope": scope} | dict(zip(COLUMNS[-6:], (*layers, *test), strict=True))


def corrected(rows: Sequence[Row]) -> pd.DataFrame:
    """Adds q: Benjamini-Hochberg over the task × layer grid of each pair that is compared."""
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"layer_a": "Int64", "layer_b": "Int64"})
    table["q"] = table.groupby(FAMILY)["p"].transform(benjamini_hochberg) if rows else []
    table["significant"] = table["q"] < ALPHA
    return table
