"""The rows that a paper figure and the paper table of the same name share."""

import pandas as pd

from pipeline.analyses.probing.presentation.series import quoted_curves, with_chosen
from pipeline.analyses.probing.presentation.views import rows_where
from pipeline.report.paper.selection import Choice

# What a study needs for most of the probes' figures and tables, in the words of the error.
NEEDS_A_TASK = "a corpus with a task"


def score_rows(choice: Choice) -> pd.DataFrame:
    """Picks the entry's scores by layer, with `chosen`.

    They are in the entry's `metric`, or else in the one that findings quote.
    """
    scores = rows_where(choice.tables["probes"], condition="task")
    if len(scores):
        if choice.settings.metric:
            scores = with_chosen(choice.in_metric(scores), choice.tables)
        else:
            scores = quoted_curves(choice.tables)
    return choice.rows(scores.dropna(subset="value"), NEEDS_A_TASK)


def gain_rows(choice: Choice) -> pd.DataFrame:
    """Picks the entry's tests of the MLP's gain by layer."""
    choice.no_metric()
    tests = paired_test_rows(choice, "mlp", "layer")
    return choice.rows(tests, "`probe.mlp: true`, and several layers")


def paired_test_rows(choice: Choice, comparison: str, scope: str) -> pd.DataFrame:
    """Picks rows of comparisons.csv, and drops the suffix from the columns of their side a.

    An entry's `models`, `sites`, `poolings` and `layers` then choose among them as among scores.
    """
    tests = rows_where(choice.tables["comparisons"], comparison=comparison, scope=scope)
    names = {f"{name}_a": name for name in ("model", "site", "pooling", "layer")}
    return tests.rename(columns=names)
