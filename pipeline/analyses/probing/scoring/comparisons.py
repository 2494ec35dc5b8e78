"""Makes comparisons.csv: paired tests of an added probe against its rival, and of two models.

Each pair is tested in up to three scopes: `layer` at each depth, `best` with each side at its
chosen layer, and `mean` on average over the layers. Both sides are scored on the test examples that
they share. layer_sensitivity.csv then sums up the MLP's rows.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.probing.scoring.probed import Probed
from pipeline.analyses.probing.stored import PAIR_COLUMNS
from pipeline.stats.inference.curves import Curve
from pipeline.stats.inference.significance import (
    Scores,
    layer_sensitivity,
    paired_tests,
    with_q_values,
)

# The tests of one pair in one scope are corrected together, over all its tasks and layers.
_FAMILY = [*PAIR_COLUMNS, "scope"]


class Comparison(NamedTuple):
    """A row of comparisons.csv, before its p is corrected."""

    comparison: str
    """`models`, or the kind of the added probe."""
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
    """a less b, where a is the added probe or the later model."""
    ci_low: float
    ci_high: float
    p: float
    examples: int
    """The number of test examples that both sides answered."""


class Sensitivity(NamedTuple):
    """A row of layer_sensitivity.csv, which says how much the MLP's gain depends on the layer."""

    model: str
    corpus: str
    unit: str
    site: str
    pooling: str
    task: str
    mean_gain: float
    sensitivity: float
    layers_better: int
    """The number of layers at which the MLP is shown to be better."""
    layers_worse: int


class _LayerPair(NamedTuple):
    """The layer of each side in one test. A mean over layers has None."""

    a: int | None
    b: int | None


class _Scope(NamedTuple):
    """Both sides' scores in one scope, with a pair of layers for each score."""

    name: str
    scores_a: Scores
    scores_b: Scores
    layers: list[_LayerPair]


def comparisons(group: list[Probed]) -> Iterator[Comparison]:
    """Run all the paired tests of one task, given every model's results for it."""
    for probed in group:
        for probe in probed.manifest.probes:
            if probe.name in probed.probes and probe.compared_with in probed.probes:
                yield from _compare(probe.kind, probed, probe.name, probed, probe.compared_with)
    for earlier, later in combinations(group, 2):
        if _are_comparable_models(later, earlier):
            yield from _compare("models", later, later.plain_probe, earlier, earlier.plain_probe)


def _are_comparable_models(a: Probed, b: Probed) -> bool:
    """Say whether these are two models' results that were measured alike.

    Different poolings count as alike if each is its model's first, since the pooling that suits
    one model need not suit the other.
    """
    if a.place.model == b.place.model or a.task.site != b.task.site or a.metric != b.metric:
        return False
    if a.task.pooling == b.task.pooling:
        return True
    return all(side.task.pooling == side.manifest.dump.probe_poolings[0] for side in (a, b))


def _compare(
    comparison: str, a: Probed, probe_a: str, b: Probed, probe_b: str
) -> Iterator[Comparison]:
    """Test `a`'s probe against `b`'s in every scope."""
    curve_a = a.paired_curve(b, probe_a)
    curve_b = b.paired_curve(a, probe_b)
    examples = len(a.shared_rows(b))
    counterparts = _layers_of_like_depth(a, b)
    # A token probe may have fewer layers.
    counterparts = {key: value for key, value in counterparts.items() if key in curve_a.numbers}
    for scope in _scopes(comparison, curve_a, curve_b, counterparts):
        tests = paired_tests(scope.scores_a, scope.scores_b, a.bootstrap)
        for layers, test in zip(scope.layers, tests, strict=True):
            # Two constant layers know nothing, so they can differ only by rounding or by a bias.
            both_constant = (
                layers.a in a.task.constant_layers and layers.b in b.task.constant_layers
            )
            yield Comparison(
                comparison=comparison,
                corpus=a.place.corpus,
                unit=a.place.unit,
                model_a=a.place.model,
                site_a=a.task.site,
                pooling_a=a.task.pooling,
                model_b=b.place.model,
                site_b=b.task.site,
                pooling_b=b.task.pooling,
                scope=scope.name,
                task=a.task.name,
                metric=a.metric,
                probe_a=probe_a,
                probe_b=probe_b,
                layer_a=layers.a,
                layer_b=layers.b,
                difference=test.difference,
                ci_low=test.ci_low,
                ci_high=test.ci_high,
                p=1.0 if both_constant else test.p,
                examples=examples,
            )


def _scopes(
    comparison: str, curve_a: Curve, curve_b: Curve, counterparts: dict[int, int]
) -> Iterator[_Scope]:
    """Yield the scopes in which two curves can be compared.

    Args:
        comparison: `models`, or the kind of the added probe.
        curve_a: The curve of side a.
        curve_b: The curve of side b.
        counterparts: For layers of a, the layer of b at the same depth.
    """
    if counterparts:
        pairs = [_LayerPair(layer_a, layer_b) for layer_a, layer_b in counterparts.items()]
        yield _Scope(
            "layer",
            curve_a.at_layers(counterparts),
            curve_b.at_layers(counterparts.values()),
            pairs,
        )

    chosen = [_LayerPair(curve_a.layer, curve_b.layer)]
    if comparison == "models":
        yield _Scope(
            "best",
            with_choice_variance(curve_a, seed=0),
            with_choice_variance(curve_b, seed=1),
            chosen,
        )
    else:
        yield _Scope("best", curve_a.best, curve_b.best, chosen)

    # Layer 0 is left out of the mean, as in Zhou et al. 2024.
    blocks_a = [layer for layer in counterparts if layer != 0]
    if blocks_a:
        blocks_b = [counterparts[layer] for layer in blocks_a]
        mean_a = curve_a.at_layers(blocks_a).mean()
        mean_b = curve_b.at_layers(blocks_b).mean()
        yield _Scope("mean", mean_a, mean_b, [_LayerPair(None, None)])


def with_choice_variance(curve: Curve, seed: int) -> Scores:
    """Return the score at the chosen layer, with draws that also vary as that choice might have.

    Of two equal models, one may be lucky in its choice, and would otherwise be said to be better.
    So each draw picks a layer as other held-out rows might have, and moves by that layer's offset
    from the expected score.

    Args:
        curve: One model's.
        seed: The two sides of a comparison need different ones, since they chose independently.
    """
    shares = curve.choice_shares
    if shares is None:
        return curve.best
    expected_score = curve.draws @ shares
    offsets = curve.draws - expected_score[:, None]
    offset_variance = offsets[0] ** 2 @ shares
    if not offset_variance > 0:
        return curve.best

    # Layers differ on test partly by the luck of the test rows. The draws already hold that part,
    # so the offsets are shrunk to leave it out.
    sampling_variance = np.nanvar(offsets[1:], axis=0) @ shares
    shrinkage = np.sqrt(max(0, 1 - sampling_variance / offset_variance))
    picked_layers = np.random.default_rng(seed).choice(len(shares), len(offsets) - 1, p=shares)
    draws = curve.best.draws.copy()
    draws[1:, 0] += shrinkage * offsets[0, picked_layers]
    return curve.best._replace(draws=draws)


def _layers_of_like_depth(a: Probed, b: Probed) -> dict[int, int]:
    """Match layers of `a` to those of `b` at the same share of each model's depth.

    Each layer of the shallower model gets one match, if both layers were probed.
    """
    depth_a = a.manifest.dump.model.layers
    depth_b = b.manifest.dump.model.layers
    steps = min(depth_a, depth_b)
    if steps == 0:
        # A model that has only layer 0 has no depth to take a share of.
        return {}
    counterparts = {}
    for step in range(steps + 1):
        layer_a = round(step * depth_a / steps)
        layer_b = round(step * depth_b / steps)
        if layer_a in a.layers and layer_b in b.layers:
            counterparts[layer_a] = layer_b
    return counterparts


def comparison_table(rows: Sequence[Comparison]) -> pd.DataFrame:
    """Put the tests of all tasks in one table, with the corrected `q` and `significant`."""
    table = pd.DataFrame(rows, columns=Comparison._fields)
    table = table.astype({"layer_a": "Int64", "layer_b": "Int64", "p": float})
    examples = table.pop("examples")
    return with_q_values(table, _FAMILY).assign(examples=examples)


def sensitivity_table(tests: pd.DataFrame) -> pd.DataFrame:
    """Sum up the MLP's gains in a `comparison_table` over layers 1 and up (Zhou et al. 2024)."""
    is_mlp_at_layer = (tests["comparison"] == "mlp") & (tests["scope"] == "layer")
    mlp_tests = tests[is_mlp_at_layer & (tests["layer_a"] > 0)]
    keys = ["model_a", "corpus", "unit", "site_a", "pooling_a", "task"]
    rows = []
    for (model, corpus, unit, site, pooling, task), layers in mlp_tests.groupby(keys, sort=False):
        gains = layers["difference"].to_numpy()
        is_significant = layers["significant"].to_numpy()
        row = Sensitivity(
            model=model,
            corpus=corpus,
            unit=unit,
            site=site,
            pooling=pooling,
            task=task,
            mean_gain=gains.mean(),
            sensitivity=layer_sensitivity(gains),
            layers_better=(is_significant & (gains > 0)).sum(),
            layers_worse=(is_significant & (gains < 0)).sum(),
        )
        rows.append(row)
    return pd.DataFrame(rows, columns=Sensitivity._fields)
