"""The rows that a paper figure and the paper table of the same name share."""

import pandas as pd

from pipeline.analyses.probing.presentation.series import quoted_curves, with_chosen
from pipeline.analyses.probing.presentation.views import rows_where
from pipeline.report.paper.selection import Selection

# What a study needs for most of the probes' figures and tables, in the words of the error.
NEEDS_A_TASK = "a corpus with a task"


def score_rows(selection: Selection) -> pd.DataFrame:
    """Picks the entry's scores by layer, with `chosen`.

    They are in the entry's `metric`, or else in the one that findings quote.
    """
    scores = rows_where(selection.tables["probes"], condition="task")
    if len(scores):
        if selection.settings.metric:
            scores = with_chosen(selection.select_metric(scores), selection.tables)
        else:
            scores = quoted_curves(selection.tables)
    return selection.select_rows(scores.dropna(subset="value"), NEEDS_A_TASK)


def gain_rows(selection: Selection) -> pd.DataFrame:
    """Picks the entry's tests of the MLP's gain by layer."""
    selection.refuse_metric()
    tests = paired_test_rows(selection, "mlp", "layer")
    return selection.select_rows(tests, "`probe.mlp: true`, and several layers")


def paired_test_rows(selection: Selection, comparison: str, scope: str) -> pd.DataFrame:
    """Picks rows of comparisons.csv, and drops the suffix from the columns of their side a.

    An entry's `models`, `sites`, `poolings` and `layers` then choose among them as among scores.
    """
    tests = rows_where(selection.tables["comparisons"], comparison=comparison, scope=scope)
    names = {f"{name}_a": name for name in ("model", "site", "pooling", "layer")}
    return tests.rename(columns=names)
