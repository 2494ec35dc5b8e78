"""Paired tests: each probe against the one that it names, and model against model."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.probing.scoring.probed import Probed
from pipeline.stats.inference.curves import Curve
from pipeline.stats.inference.significance import Scores, corrected, paired_tests

# The tests that are corrected together share these.
_FAMILY = "comparison corpus unit model_a site_a pooling_a model_b site_b pooling_b scope".split()


class Comparison(NamedTuple):
    comparison: str
    """`models`, or the kind of probe a."""
    corpus: str
    unit: str
    model_a: str
    site_a: str
    pooling_a: str
    model_b: str
    site_b: str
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
    examples: int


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
        if a.place.model != b.place.model and a.task.site == b.task.site and comparable:
            yield from _compare("models", a, a.probes[0], b, b.probes[0])


def _compare(
    comparison: str, a: Probed, probe_a: str, b: Probed, probe_b: str
) -> Iterator[Comparison]:
    curve_a, curve_b = a.paired_curve(b, probe_a), b.paired_curve(a, probe_b)
    scopes = {"best": (curve_a.best, curve_b.best)}
    if comparison == "models":
        scopes = {"best": (with_choice(curve_a, seed=0), with_choice(curve_b, seed=1))}
    if pairs := _of_like_depth(a, b):
        at_a, at_b = zip(*pairs, strict=True)
        scopes = {"layer": (curve_a.at(at_a), curve_b.at(at_b)), **scopes}
    # Layer 0 is left out of the mean, as in Zhou et al. 2024.
    if blocks := [pair for pair in pairs if pair[0]]:
        at_a, at_b = zip(*blocks, strict=True)
        scopes["mean"] = (curve_a.at(at_a).mean(), curve_b.at(at_b).mean())
    layers = {"layer": pairs, "best": [(curve_a.layer, curve_b.layer)]}
    place = (comparison, a.place.corpus, a.place.unit)
    sides = (a.place.model, *a.task.view, b.place.model, *b.task.view)
    subject = (a.task.name, a.metric, probe_a, probe_b)
    for scope, scores in scopes.items():
        tests = paired_tests(*scores, a.bootstrap)
        for pair, test in zip(layers.get(scope, [(None, None)]), tests, strict=True):
            if pair[0] in a.task.constant_layers and pair[1] in b.task.constant_layers:
                # Neither side knows anything, so they can differ only by rounding or a bias.
                test = test._replace(p=1.0)
            yield Comparison(*place, *sides, scope, *subject, *pair, *test, a.shared_examples(b))


def with_choice(curve: Curve, seed: int) -> Scores:
    """The score at the chosen layer, with draws that also vary as the choice of layer might have.

    Of two equal models, one may be lucky in its choice, and would otherwise be said to be better.

    Args:
        curve: One model's.
        seed: The two sides of a comparison need different ones, as they chose apart.
    """
    shares = curve.choice_shares
    if shares is None:
        return curve.best
    offsets = curve.draws - (curve.draws @ shares)[:, None]
    spread = offsets[0] ** 2 @ shares
    if not spread > 0:
        return curve.best
    # Layers differ on test partly by the luck of the test rows, which the draws already hold.
    luck = np.nanvar(offsets[1:], axis=0) @ shares
    scale = np.sqrt(max(0, 1 - luck / spread))
    picks = np.random.default_rng(seed).choice(len(shares), len(offsets) - 1, p=shares)
    draws = curve.best.draws.copy()
    draws[1:, 0] += scale * offsets[0, picks]
    return curve.best._replace(draws=draws)


def _of_like_depth(a: Probed, b: Probed) -> list[tuple[int, int]]:
    """Layers at the same share of each model's depth, where both were probed.

    A model of a single layer has no depth.
    """
    last_a, last_b = a.manifest.dump.model.layers, b.manifest.dump.model.layers
    steps = min(last_a, last_b)
    pairs = [
        (round(n * last_a / steps), round(n * last_b / steps)) for n in range(steps + 1) if steps
    ]
    return [(at_a, at_b) for at_a, at_b in pairs if at_a in a.layers and at_b in b.layers]


def comparison_table(rows: Sequence[Comparison]) -> pd.DataFrame:
    """With q: Benjamini-Hochberg over the task × layer grid of each pair that is compared."""
    table = pd.DataFrame(rows, columns=Comparison._fields)
    table = corrected(table.astype({"layer_a": "Int64", "layer_b": "Int64", "p": float}), _FAMILY)
    table["examples"] = table.pop("examples")
    return table
