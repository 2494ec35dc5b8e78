"""What opens the section on the MLP: a verdict for each view of a model, and one table of gains."""

from collections.abc import Mapping

import pandas as pd

from pipeline.analyses.probing.presentation.views import ModelView, rows_where, series_name
from pipeline.analyses.probing.stored import overall_comparisons
from pipeline.errors import layer_ranges
from pipeline.report.blocks import Note
from pipeline.report.correction import CORRECTION_NOTE
from pipeline.report.estimate import Estimate
from pipeline.report.lines import difference_verdicts
from pipeline.report.table import Cell, Table
from pipeline.report.wording import join_with_and

_VERBS = {1: "help", -1: "hurt"}
_VERDICTS = {1: "helps", -1: "hurts", 0: "not shown"}
_MOST_OPEN_ROWS = 40
_CAPTION = (
    "The MLP probe's score less the linear probe's, on average over layers 1 and up, with paired "
    f"95% intervals. A gain is in accuracy unless its metric is named. {CORRECTION_NOTE}"
)


def verdict_note(view: ModelView, tests: pd.DataFrame) -> Note:
    """Says on which tasks the MLP helps and hurts. `tests` are one view's, in every scope."""
    overall = overall_comparisons(tests)
    sides = difference_verdicts(overall)
    scope = (
        "On average over layers" if (overall["scope"] == "mean").all() else "At the chosen layer"
    )
    if sides.any():
        helps = _describe_side(overall, sides == 1, "help")
        hurts = _describe_side(overall, sides == -1, "hurt")
        text = f"{scope}, the MLP {helps}. It {hurts}."
    else:
        tasks = overall["task"].iloc[0] if len(overall) == 1 else f"any of the {len(overall)} tasks"
        text = f"{scope}, the MLP is not shown to help or hurt on {tasks}."

    layer_tests = rows_where(tests, scope="layer")
    layer_sides = difference_verdicts(layer_tests)
    for side, verb in _VERBS.items():
        is_stated = layer_tests["task"].isin(overall.loc[sides == side, "task"])
        others = layer_tests.loc[(layer_sides == side) & ~is_stated, "task"].unique()
        if len(others):
            text += f" At single layers only, it {verb}s on {join_with_and(others)}."
    return Note(text, (view.model,), term=view.title)


def _describe_side(overall: pd.DataFrame, is_on_side: pd.Series, verb: str) -> str:
    """Writes a clause such as "helps on 2 of 10 tasks: Tense and SOMO"."""
    names = overall.loc[is_on_side, "task"]
    if names.empty:
        return f"is not shown to {verb} on any task"
    count = f"{len(names)} of {len(overall)} tasks: " if len(overall) > 1 else ""
    return f"{verb}s on {count}{join_with_and(names)}"


def gains_table(tests_by_view: Mapping[ModelView, pd.DataFrame]) -> Table:
    """Gives each task of each view a row, with its mean gain and the layers that gain or lose."""
    names_corpus = len({view.corpus for view in tests_by_view}) > 1
    rows = []
    models = []
    for view, tests in tests_by_view.items():
        model = view.title if names_corpus else series_name(view.model, view.site, view.pooling)
        for _, task_tests in tests.groupby("task", sort=False):
            rows.append(_gain_row(model, task_tests))
            models.append((view.model,))
    cells = pd.DataFrame(rows)
    if not cells["Family"].any():
        cells = cells.drop(columns="Family")
    return Table("mlp_gains", _CAPTION, cells, models, folded=len(rows) > _MOST_OPEN_ROWS)


def _gain_row(model: str, tests: pd.DataFrame) -> dict[str, object]:
    """Writes the cells of one task, from its tests in every scope."""
    overall = overall_comparisons(tests)
    test = overall.iloc[0]
    side = difference_verdicts(overall).iloc[0]
    gain = Estimate.from_row(test, "difference", is_difference=True)
    remark = "" if test["scope"] == "mean" else "at the chosen layer"
    layer_tests = rows_where(tests, scope="layer")
    layer_sides = difference_verdicts(layer_tests)
    return {
        "Task": test["task"],
        "Family": test.get("family", ""),
        "Model": model,
        "Verdict": _VERDICTS[side],
        "Gain": Cell(gain, side, names_metric=gain.metric != "accuracy", remark=remark),
        "Helps at layers": layer_ranges(layer_tests.loc[layer_sides == 1, "layer_a"].tolist())
        or "none",
        "Hurts at layers": layer_ranges(layer_tests.loc[layer_sides == -1, "layer_a"].tolist())
        or "none",
    }
