"""States a regression's errors in the label's own units: as a finding, and as a table."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pipeline.analyses.probing.presentation.comparison_findings import TASKS_ONE_BY_ONE
from pipeline.analyses.probing.presentation.series import chosen_layers, first_probes, layer_phrase
from pipeline.analyses.probing.presentation.views import group_by_view, series_name
from pipeline.analyses.probing.stored import MEAN_ABSOLUTE_ERROR
from pipeline.report.blocks import Finding
from pipeline.report.estimate import Estimate
from pipeline.report.table import Models, Table
from pipeline.report.wording import capitalise_first, join_with_and, metric_name, probe_name
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_SIGNIFICANT_DIGITS = 3
# An error with more digits than this before or after the point is written with an exponent.
_MOST_PLAIN_DIGITS = 9


@dataclass(frozen=True)
class _LabelUnits(Estimate):
    """An error in the label's units. Those may be of any size, so it keeps significant digits."""

    def __str__(self) -> str:
        if not math.isfinite(self.value):
            return ""
        magnitude = math.floor(math.log10(self.value)) if self.value else 0
        style = f",.{max(0, _SIGNIFICANT_DIGITS - 1 - magnitude)}f"
        if abs(magnitude) > _MOST_PLAIN_DIGITS:
            style = f".{_SIGNIFICANT_DIGITS}g"
        text = f"{self.value:{style}}"
        if self.has_interval:
            text += f" ({self.low:{style}} to {self.high:{style}})"
        return text


def _estimate(row: Any, column: str = "value") -> Estimate:
    """Reads the probe's number from a row of label_errors.csv, or that of the `mean_guess`."""
    estimate_type = Estimate if row.metric == "r2" else _LabelUnits
    return estimate_type.from_row(row, column)


def label_error_findings(study: StudyResults, tables: Tables) -> Iterator[Finding]:
    """Gives the linear probe's mean absolute error on each regression, unless there are many."""
    errors = tables["label_errors"]
    if errors.empty:
        return
    errors = first_probes(errors[errors["metric"] == MEAN_ABSOLUTE_ERROR])
    for view, rows in group_by_view(errors):
        if rows["task"].nunique() <= TASKS_ONE_BY_ONE:
            for _, task_rows in rows.groupby("task", sort=False):
                yield Finding(view.heading(study), _describe_errors(task_rows), (view.model,))


def _describe_errors(errors: pd.DataFrame) -> str:
    """Quotes one task's mean absolute errors, of which `errors` has one for each column."""
    rows = list(errors.itertuples())
    own_errors = []
    guess_errors = []
    for row in rows:
        column = f" in {row.column}" if len(rows) > 1 else ""
        own_errors.append(f"{_estimate(row)}{column}")
        guess = _estimate(row, "mean_guess")
        guess_errors.append(f"{guess.without_interval()}{column}")
    text = (
        f"In the label's own units, the mean absolute error on {rows[0].task} at "
        f"{layer_phrase(rows[0])} is {join_with_and(own_errors)}."
    )
    if errors["mean_guess"].notna().all():
        text += f" Always guessing the training mean gives {join_with_and(guess_errors)}."
    if len(rows) > 1:
        text += f" The R² of {rows[0].task} is the mean over these columns."
    return text


def label_errors_table(errors: pd.DataFrame) -> Table:
    """Sets each probe's errors on one task above those of guessing the mean.

    Args:
        errors: The task's rows of label_errors.csv.
    """
    is_joint = errors["column"].nunique() > 1
    lines = []
    row_models: list[Models] = []
    for column, column_rows in errors.groupby("column", sort=False):
        lead = {"Column": column} if is_joint else {}
        for key, rows in column_rows.groupby(["model", "site", "pooling", "probe"], sort=False):
            model, site, pooling, probe = key
            name = f"{series_name(model, site, pooling)}, {probe_name(probe)}"
            layers = chosen_layers(next(rows.itertuples()))
            lines.append(lead | {"Predicted by": name, "Layer": layers} | _cells(rows, "value"))
            row_models.append((model,))
        # The guess is the same for every model, unless one had to drop some examples.
        guesses = column_rows.dropna(subset="mean_guess").drop_duplicates(["examples", "metric"])
        for size, rows in guesses.groupby("examples", sort=False):
            name = "Always the training mean"
            if guesses["examples"].nunique() > 1:
                name += f", on {size:,} examples"
            lines.append(lead | {"Predicted by": name, "Layer": ""} | _cells(rows, "mean_guess"))
            row_models.append(())
    task = errors["task"].iloc[0]
    caption = f"Errors on the test examples of {task}, in the label's own units, with 95% intervals"
    return Table("label_errors", caption, pd.DataFrame(lines, dtype=object), row_models)


def _cells(rows: pd.DataFrame, column: str) -> dict[str, Estimate]:
    """Gives a cell for each of the rows' metrics, by its title."""
    cells = {}
    for row in rows.itertuples():
        cells[capitalise_first(metric_name(row.metric))] = _estimate(row, column)
    return cells
