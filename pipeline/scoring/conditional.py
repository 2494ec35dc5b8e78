"""The rows of conditional.csv: what a layer adds to something that is already known."""

from collections.abc import Iterator
from typing import NamedTuple

from pipeline.probes.stored import ALONE, BESIDE
from pipeline.scoring.probed import Probed
from pipeline.scoring.significance import paired_tests

FAMILY = "model corpus unit pooling given metric scope".split()


class Addition(NamedTuple):
    given: str
    metric: str
    scope: str
    layer: int
    alone: float
    difference: float
    ci_low: float
    ci_high: float
    p: float


def additions(probed: Probed) -> Iterator[Addition]:
    for key, curve in probed.curves.items():
        given = key.condition.removeprefix(BESIDE)
        if given == key.condition or key.metric not in (probed.metric, "information"):
            continue
        alone = probed.curves[key._replace(condition=ALONE + given)].best
        for scope, scores, layers in (
            ("layer", curve.layers, curve.numbers),
            ("best", curve.best, [curve.layer]),
        ):
            tests = paired_tests(scores, alone, probed.bootstrap)
            for layer, test in zip(layers, tests, strict=True):
                yield Addition(given, key.metric, scope, layer, alone.draws[0, 0], *test)
