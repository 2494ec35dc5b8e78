"""The rows that a paper figure and a paper table of the same name share."""

import pandas as pd

from pipeline.analyses.probing.presentation.series import quoted_curves, with_chosen
from pipeline.report.paper.choice import Choice

PROBED = "a corpus with a task"


def score_rows(choice: Choice) -> pd.DataFrame:
    """By layer, with `chosen`; in the entry's metric, or else the one that findings quote."""
    scores = choice.tables["probes"].query("condition == 'task'")
    if len(scores) and choice.settings.metric:
        scores = with_chosen(choice.in_metric(scores), choice.tables)
    elif len(scores):
        scores = quoted_curves(choice.tables)
    return choice.rows(scores.dropna(subset="value"), PROBED)


def gain_rows(choice: Choice) -> pd.DataFrame:
    """The MLP's gains by layer."""
    choice.no_metric()
    return choice.rows(as_side_a(choice, "mlp", "layer"), "`probe.mlp: true`, and several layers")


def as_side_a(choice: Choice, comparison: str, scope: str) -> pd.DataFrame:
    """Those paired tests, with side a's columns under their usual names."""
    tests = choice.tables["comparisons"]
    tests = tests[(tests["comparison"] == comparison) & (tests["scope"] == scope)]
    names = {f"{name}_a": name for name in ("model", "site", "pooling", "layer")}
    return tests.rename(columns=names)
