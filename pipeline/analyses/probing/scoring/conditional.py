"""The rows of conditional.csv: what a layer adds to something that is already known."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from pipeline.analyses.probing.scoring.probed import Keys, Probed
from pipeline.analyses.probing.stored import ALONE, BESIDE
from pipeline.stats.inference.significance import corrected, paired_tests

_FAMILY = "model corpus unit site pooling given scope is_information".split()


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
    fold_layers: str
    """For the scope `best`, the layer at which each fold was scored."""
    examples: int


def conditional_table(rows: Sequence[tuple[object, ...]]) -> pd.DataFrame:
    """From `Keys` and `Addition`s. Tasks are corrected together, whatever they are judged by."""
    table = pd.DataFrame(rows, columns=Keys._fields + Addition._fields)
    table = corrected(table.assign(is_information=table["metric"] == "information"), _FAMILY)
    # Programs may read the earlier columns by position.
    return table[
        [
            *table.columns.drop(["fold_layers", "examples", "is_information"]),
            "fold_layers",
            "examples",
        ]
    ]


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
                scored = set(curve.chosen) if scope == "best" else {layer}
                if scored <= set(probed.task.constant_layers):
                    test = test._replace(p=1.0)
                folds = curve.fold_layers if scope == "best" else ""
                yield Addition(
                    given,
                    key.metric,
                    scope,
                    layer,
                    alone.draws[0, 0],
                    *test,
                    folds,
                    len(probed.tables.examples),
                )
