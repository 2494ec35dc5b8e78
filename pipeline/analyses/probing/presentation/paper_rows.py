"""The rows that a paper figure and the paper table of the same name share."""

import pandas as pd

from pipeline.analyses.probing.presentation.covariates import with_named_covariates
from pipeline.analyses.probing.presentation.series import quoted_curves, with_chosen
from pipeline.analyses.probing.presentation.views import rows_where
from pipeline.report.paper.selection import Selection
from pipeline.report.wording import condition_name, join_with_and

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


def best_baselines_note(selection: Selection, rows: pd.DataFrame, column: str) -> str:
    """Gives a sentence, after a space, that names the best baseline of each task.

    Args:
        selection: The entry, for the study and the tasks' labels.
        rows: Rows with a `corpus` and a `task`.
        column: The column that has each row's best baseline, if it has one.
    """
    rows = with_named_covariates(selection.study, rows.dropna(subset=column), column)
    tasks = selection.name_tasks(rows)
    phrases = {}
    for name, its_tasks in tasks.groupby(rows[column].map(condition_name), sort=False):
        phrases[name] = f"{name} for {join_with_and(its_tasks.unique())}"
    if not phrases:
        return ""
    if len(phrases) == 1:
        (name,) = phrases
        return f" The best baseline is {name}."
    return f" The best baseline is {'; '.join(phrases.values())}."
