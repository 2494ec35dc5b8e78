"""Makes conditional.csv, which says what a layer adds to something that is already known.

What is known is called the given, such as layer 0 or the corpus's covariates. A probe that reads a
layer beside the given is tested against a probe that reads the given alone.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from pipeline.analyses.probing.scoring.probed import KeyedRow, Keys, Probed
from pipeline.stats.conventions import ALONE, BESIDE
from pipeline.stats.inference.curves import CurveKey
from pipeline.stats.inference.significance import Test, paired_tests, with_q_values

# Tasks are corrected together whatever metric they are judged by. Information is a family apart.
_FAMILY = ["model", "corpus", "unit", "site", "pooling", "given", "scope", "is_information"]
# These follow `q` and `significant`, since users' programs may read those by position.
_LAST_COLUMNS = ["fold_layers", "examples"]


class Addition(NamedTuple):
    """A row of conditional.csv, after its `Keys` and before its p is corrected."""

    given: str
    metric: str
    scope: str
    """`layer` for each layer, or `best` for the chosen one."""
    layer: int
    alone: float
    """The score of the given alone."""
    difference: float
    """The score of the layer beside the given, less `alone`."""
    ci_low: float
    ci_high: float
    p: float
    fold_layers: str
    """For the scope `best`, the layer at which each fold was scored."""
    examples: int
    """The number of test examples."""


def conditional_rows(probed: Probed) -> Iterator[KeyedRow]:
    """Yield the `Addition`s of one task and model, in its own metric and in information."""
    for key in probed.curves:
        if key.condition.startswith(BESIDE) and key.metric in (probed.metric, "information"):
            for addition in _additions(probed, key):
                yield probed.keys + addition


def _additions(probed: Probed, key: CurveKey) -> Iterator[Addition]:
    """Test the curve `key` against its given alone, at each layer and then at the chosen one."""
    curve = probed.curves[key]
    given = key.condition.removeprefix(BESIDE)
    alone = probed.curves[key._replace(condition=ALONE + given)].best

    def addition(scope: str, layer: int, test: Test) -> Addition:
        """Make one row. A constant layer can add nothing, so it is never significant."""
        scored_layers = curve.chosen if scope == "best" else [layer]
        return Addition(
            given=given,
            metric=key.metric,
            scope=scope,
            layer=layer,
            alone=alone.draws[0, 0],
            difference=test.difference,
            ci_low=test.ci_low,
            ci_high=test.ci_high,
            p=1.0 if probed.knows_nothing_at(scored_layers) else test.p,
            fold_layers=curve.fold_layers if scope == "best" else "",
            examples=probed.test_size,
        )

    layer_tests = paired_tests(curve.layers, alone, probed.bootstrap)
    for layer, test in zip(curve.numbers, layer_tests, strict=True):
        yield addition("layer", layer, test)
    (best_test,) = paired_tests(curve.best, alone, probed.bootstrap)
    yield addition("best", curve.layer, best_test)


def conditional_table(rows: Sequence[KeyedRow]) -> pd.DataFrame:
    """Put the `conditional_rows` of all tasks in one table, with `q` and `significant`."""
    table = pd.DataFrame(rows, columns=Keys._fields + Addition._fields)
    table["is_information"] = table["metric"] == "information"
    table = with_q_values(table, _FAMILY)
    first_columns = table.columns.drop(["is_information", *_LAST_COLUMNS])
    return table[[*first_columns, *_LAST_COLUMNS]]
