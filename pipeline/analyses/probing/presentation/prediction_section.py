"""The section on regressions: each task's errors in its own units, and its predicted values."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.probing.presentation.label_errors import label_errors_table
from pipeline.analyses.probing.presentation.prediction_panels import (
    Plane,
    PlanePanels,
    diagonal_panel,
    sample_sentence,
    value_axis,
)
from pipeline.analyses.probing.presentation.scatter import tag_with_model
from pipeline.analyses.probing.presentation.series import PLACE, chosen_layers, first_probes
from pipeline.analyses.probing.presentation.views import is_first_view, rows_where, series_name
from pipeline.analyses.probing.study import example_noun
from pipeline.report.blocks import Figure, Fold, Section
from pipeline.report.table import Table
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_INTRODUCTION = (
    "How far off are the probes of numeric labels? The mean absolute error is the average distance "
    "between a prediction and the truth. RMSE, the root mean squared error, weighs large errors "
    "more. Both are in the label's own units."
)
_PRIVATE = "The data is private, so the values of single examples are not drawn."


def prediction_sections(study: StudyResults, tables: Tables) -> Iterator[Section]:
    """Gives the section, with a fold for each regression."""
    errors = tables["label_errors"]
    if errors.empty:
        return
    section = Section("Predicted values", [_INTRODUCTION])
    if study.private:
        section.text.append(_PRIVATE)
    names_corpus = len(errors[["corpus", "unit"]].drop_duplicates()) > 1
    by_task = errors.groupby(PLACE, sort=False)
    for (corpus, unit, task), task_errors in by_task:
        blocks: list[Figure | Table] = [label_errors_table(task_errors)]
        points = rows_where(tables["predictions"], corpus=corpus, unit=unit, task=task)
        if len(points):
            blocks += _figures(points, _drawn_probes(errors, task_errors))
        title = task
        if names_corpus:
            title += f" ({example_noun(study, corpus, unit)}s of {corpus})"
        section.blocks.append(Fold(title, blocks, folded=len(by_task) > 1))
    yield section


def _drawn_probes(errors: pd.DataFrame, task_errors: pd.DataFrame) -> pd.DataFrame:
    """Picks a row of one task's errors for each model: its linear probe's, in its first view."""
    in_first_view = task_errors[is_first_view(errors)[task_errors.index]]
    return first_probes(in_first_view).drop_duplicates("model")


def _figures(points: pd.DataFrame, probes: pd.DataFrame) -> Iterator[Figure]:
    """Draws one task's predictions against the truth, and those of two columns in their plane.

    Args:
        points: The task's rows of predictions.csv.
        probes: Its `_drawn_probes`.
    """
    keys = ["model", "site", "pooling"]
    points = points.merge(probes[keys], on=keys)
    titles = {}
    for row in probes.itertuples():
        name = series_name(row.model, row.site, row.pooling)
        titles[row.model] = f"{name}, layer {chosen_layers(row)}"
    sample = sample_sentence(probes["examples"])

    yield _diagonal_figure(points, titles, sample)
    plane = Plane.of(points)
    if plane:
        yield _plane_figure(points, plane, titles, sample)


def _diagonal_figure(points: pd.DataFrame, titles: dict[str, str], sample: str) -> Figure:
    """Draws a panel for each column and model. `titles` has each model's."""
    panels = []
    for column, column_points in points.groupby("column", sort=False):
        axis = value_axis(points, column)
        for model, model_points in column_points.groupby("model", sort=False):
            panel = diagonal_panel(titles[model], model_points, axis, column)
            panels.append(tag_with_model(panel, model))
    caption = (
        "The linear probe's predictions at its chosen layer, against the true values. A perfect "
        f"probe would put every point on the dashed line. {sample}"
    )
    return Figure("", caption, {"concat": panels, "columns": 4})


def _plane_figure(
    points: pd.DataFrame, plane: Plane, titles: dict[str, str], sample: str
) -> Figure:
    """Draws the true values, and beside them each model's predictions."""
    drawer = PlanePanels(points, plane, (plane.x, plane.y))
    first_model = rows_where(points, model=points["model"].iloc[0])
    panels = [drawer.panel("True values", first_model, "gold")]
    for model, model_points in points.groupby("model", sort=False):
        panel = drawer.panel(f"Predicted by {titles[model]}", model_points, "predicted")
        panels.append(tag_with_model(panel, model))
    caption = (
        f"Where the examples truly lie, and where the linear probe puts them. In every panel, a "
        f"point's colour is its true {plane.x}. {sample}"
    )
    return Figure("", caption, {"concat": panels, "columns": 2})
