"""The tables below the findings, which give every task with its intervals."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pipeline.analyses.probing.presentation.comparison_findings import (
    TUNING,
    change_tests,
    model_tests,
)
from pipeline.analyses.probing.presentation.covariates import with_named_covariates
from pipeline.analyses.probing.presentation.families import (
    family_tables,
    grouped_by_family,
    task_families,
)
from pipeline.analyses.probing.presentation.series import chosen_layers, first_probes, quoted_layers
from pipeline.analyses.probing.presentation.views import VIEW_COLUMNS, has_same_view, series_names
from pipeline.analyses.probing.stored import overall_comparisons
from pipeline.analyses.probing.study import example_noun
from pipeline.report.correction import CORRECTION_NOTE
from pipeline.report.estimate import Estimate
from pipeline.report.lines import difference_verdicts, margin_verdicts
from pipeline.report.table import Cell, Table, models_by_row
from pipeline.report.wording import condition_name
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_MODEL_COLUMNS = "corpus task model_a model_b pooling metric difference ci_low ci_high q".split()
# The title of the column for each of these comparisons.
_CHANGE_TITLES = {"mlp": "Gain from the MLP", TUNING: "Change from tuning"}
_MARGIN_TITLE = "Margin over it"
_MOST_OPEN_ROWS = 40


def task_tables(study: StudyResults, tables: Tables) -> Iterator[Table]:
    """Gives the families' peaks, and for each corpus and unit each task at its chosen layer."""
    if tables["best_layers"].empty:
        return
    yield from family_tables(study, tables)
    best = with_named_covariates(study, first_probes(quoted_layers(tables)), "baseline")
    changes = overall_comparisons(change_tests(study, tables))
    for (corpus, unit), tasks in best.groupby(["corpus", "unit"], sort=False):
        examples = f"the {example_noun(study, corpus, unit)}s of {corpus}"
        grouped = grouped_by_family(tasks, task_families(study, corpus, unit))
        yield _task_table(grouped, changes, examples)


def _task_table(tasks: pd.DataFrame, changes: pd.DataFrame, examples: str) -> Table:
    """Sets each task's score beside its best baseline, and what the MLP and tuning changed.

    Args:
        tasks: The quoted rows of one corpus and unit, with their `family` if they are grouped.
        changes: For each comparison, the overall test of each task and view.
        examples: What the caption calls the data, such as "the sentences of main".
    """
    rows = list(tasks.itertuples())
    columns: dict[str, list[Any]] = {"Task": list(tasks["task"])}
    if "family" in tasks:
        columns["Family"] = list(tasks["family"])
    columns |= {
        "Model": series_names(tasks),
        "Layer": [chosen_layers(row) for row in rows],
        "Score": [_score_cell(row) for row in rows],
        "Best baseline": [_baseline_cell(row) for row in rows],
        _MARGIN_TITLE: _differences(tasks, "margin"),
    }
    change_verdicts = {}
    keys = [*VIEW_COLUMNS, "task"]
    for comparison, title in _CHANGE_TITLES.items():
        tests = tasks[keys].merge(changes[changes["comparison"] == comparison], "left", on=keys)
        if tests["difference"].notna().any():
            columns[title] = _differences(tests, "difference")
            change_verdicts[title] = difference_verdicts(
                tests.fillna({"significant": False, "difference": 0})
            )
    # Where no layer reads the task, the order of the layers means nothing.
    tied_layers = tasks["tied_layers"].where(tasks["above_chance"], "not above chance")
    columns["Layers not shown to be worse"] = list(tied_layers)

    caption = (
        f"Each task on {examples}, at its chosen layer, with 95% intervals. A score is accuracy "
        "unless it is named. Blue is a gain that is shown, and orange a loss. "
        f"{CORRECTION_NOTE}"
    )
    if tasks["fold_layers"].any():
        caption += " Where several layers are named, each fold chose its own."
    if change_verdicts:
        caption += " Gains and changes are means over layers 1 and up."

    folded = len(tasks) > _MOST_OPEN_ROWS
    table = Table(
        "best_layers", caption, pd.DataFrame(columns), models_by_row(tasks), folded=folded
    )
    table.mark(_MARGIN_TITLE, margin_verdicts(tasks))
    for title, verdicts in change_verdicts.items():
        table.mark(title, verdicts)
    return table


def _differences(rows: pd.DataFrame, column: str) -> list[Estimate]:
    """Reads a column of differences, with their intervals."""
    return [Estimate.from_row(row, column, is_difference=True) for row in rows.itertuples()]


def _score_cell(row: Any) -> Cell:
    """Gives a task's score, after the name of its metric unless that is accuracy."""
    return Cell(Estimate.from_row(row), names_metric=row.metric != "accuracy")


def _baseline_cell(row: Any) -> Cell | str:
    """Gives the best baseline's score and name. Chance stands in where no baseline was run."""
    if pd.notna(row.baseline):
        return Cell(Estimate.from_row(row, "baseline_value"), remark=condition_name(row.baseline))
    if np.isfinite(row.chance):
        return Cell(Estimate.from_row(row, "chance"), remark="chance")
    return ""


def model_tables(tables: Tables) -> Iterator[Table]:
    """Gives the table of differences between models, if any two have a view in common."""
    tests = model_tests(tables)
    tests = tests[has_same_view(tests)]
    if tests.empty:
        return
    tests = tests.rename(columns={"site_a": "site", "pooling_a": "pooling"})
    caption = (
        "Model A less model B, each at its chosen layer. The interval allows for that choice. "
        f"{CORRECTION_NOTE}"
    )
    table = Table.of_scores("comparisons", caption, tests, _MODEL_COLUMNS, folded=True)
    table.mark("Difference (95% interval)", difference_verdicts(tests))
    yield table
