"""The rows of probes.csv and best_layers.csv."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.report.curves import Curve, CurveKey
from pipeline.report.probed import Probed
from pipeline.stats.bootstrap import interval
from pipeline.stats.significance import best_and_ties

KEYS = ["model", "corpus", "task", "unit", "pooling", "protocol"]
SCORE_COLUMNS = [
    *KEYS,
    "probe",
    "condition",
    "layer",
    "metric",
    "value",
    "ci_low",
    "ci_high",
    "seed_sd",
]
BEST_COLUMNS = [
    *KEYS,
    *"probe metric layer tied_layers value ci_low ci_high".split(),
    *"baseline baseline_value margin margin_low margin_high".split(),
]
Row = dict[str, Any]


def score_rows(probed: Probed, group: list[Probed]) -> Iterator[Row]:
    layers = len(probed.dump["layers"])
    curves = dict(probed.curves)
    if twin := _twin(probed, group):
        own = {key: curve for key, curve in twin.curves.items() if key.condition == "task"}
        curves |= {key._replace(condition="random_weights"): curve for key, curve in own.items()}
    if lengths := probed.about.get("code_length"):
        compression = probed.about["uniform_code_length"] / np.array(lengths)
        for metric, values in (("code_length", lengths), ("compression", compression)):
            key = CurveKey(probed.probes[0], "task", metric)
            for layer, value in enumerate(values):
                yield probed.keys | key._asdict() | {"layer": layer, "value": value}
    for key, curve in curves.items():
        # A baseline is repeated for each layer, so that it joins to the scores beside it.
        columns = [
            np.broadcast_to(part, layers) for part in (*interval(curve.draws), curve.seed_spread)
        ]
        for layer, values in enumerate(zip(*columns, strict=True)):
            yield (
                probed.keys
                | key._asdict()
                | {"layer": layer}
                | dict(zip(SCORE_COLUMNS[-4:], values, strict=True))
            )


def best_rows(probed: Probed, group: list[Probed]) -> Iterator[Row]:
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
        row: Row = probed.keys | {
            "probe": probe,
            "metric": probed.metric,
            "tied_layers": layer_ranges(ties),
        }
        row |= {"layer": layer} | estimate(_at_best(curve), "value", "ci_low", "ci_high")
        if baselines:
            name = max(baselines, key=lambda name: baselines[name][0])
            row |= {"baseline": name, "baseline_value": baselines[name][0]}
            row |= estimate(
                _at_best(curve) - baselines[name], "margin", "margin_low", "margin_high"
            )
        yield row


def estimate(draws: NDArray, *names: str) -> dict[str, float]:
    return {
        name: float(part[0]) for name, part in zip(names, interval(draws[:, None]), strict=True)
    }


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
