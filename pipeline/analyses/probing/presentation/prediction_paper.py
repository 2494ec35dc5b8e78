"""The figures of a regression's predictions, for `report.paper`. Lengths are in points."""

import pandas as pd

from pipeline.analyses.probing.presentation.prediction_panels import (
    Plane,
    PlanePanels,
    diagonal_panel,
    sample_sentence,
    value_axis,
)
from pipeline.analyses.probing.presentation.series import PLACE
from pipeline.errors import InputError, layer_ranges
from pipeline.report.charts import Spec
from pipeline.report.legends import legend
from pipeline.report.paper.captions import describe_scope
from pipeline.report.paper.line_figure import CaptionedFigure
from pipeline.report.paper.selection import Selection
from pipeline.report.paper.sheet import draw_sheet, fit_columns

_MIN_SQUARE_WIDTH = 95
_MIN_MAP_WIDTH = 150
_MAX_HEIGHT = 150
# About this much of a panel's width goes to the labels and the title of its y axis.
_AXIS_WIDTH = 30
_DOT_SIZE = 4


def predictions_figure(selection: Selection) -> CaptionedFigure:
    """Draws predicted against true values, with a panel for each task, column and model."""
    points = _point_rows(selection)
    points["task_name"] = selection.name_tasks(points)
    panels = []
    for (task_name, column), column_points in points.groupby(["task_name", "column"], sort=False):
        axis = value_axis(column_points, column)
        for series, series_points in column_points.groupby("series", sort=False):
            title = _panel_title(selection, series, series_points)
            if points["task_name"].nunique() > 1:
                title = f"{task_name}: {title}"
            panels.append(diagonal_panel(title, series_points, axis, selection.label(column)))
    for panel in panels:
        panel["layer"][0]["mark"] |= {"size": _DOT_SIZE}

    caption = (
        "Predicted against true values, by the linear probe at the chosen layer"
        f"{describe_scope(selection, points)}."
    )
    note = f"On the dashed line the two are equal. {_sample_note(selection, points)}"
    return _draw(selection, panels, _MIN_SQUARE_WIDTH, aspect=1), caption, note


def prediction_map_figure(selection: Selection) -> CaptionedFigure:
    """Draws the true values of a label of two columns, and each model's predictions of them."""
    points = _point_rows(selection)
    if len(points[PLACE].drop_duplicates()) > 1:
        raise InputError("its axes are one task's columns. Name one under `tasks`.")
    plane = Plane.of(points)
    if plane is None:
        raise InputError("it needs a task of two columns. See `joint_labels`.")

    x_name = selection.label(plane.x)
    drawer = PlanePanels(points, plane, (x_name, selection.label(plane.y)))
    first_series = points[points["series"] == points["series"].iloc[0]]
    panels = [drawer.panel(selection.label("True values"), first_series, "gold")]
    for series, series_points in points.groupby("series", sort=False):
        title = _panel_title(selection, series, series_points)
        panels.append(drawer.panel(title, series_points, "predicted"))
    for panel in panels:
        panel["mark"] |= {"size": _DOT_SIZE}

    caption = (
        f"True values of {selection.label(points['task'].iloc[0])}, and the linear probe's "
        f"predictions at the chosen layer{describe_scope(selection, points)}."
    )
    note = f"A point's colour is its true {x_name}. {_sample_note(selection, points)}"
    if plane.is_map:
        return _draw(selection, panels, _MIN_MAP_WIDTH, aspect=2), caption, note
    return _draw(selection, panels, _MIN_SQUARE_WIDTH, aspect=1), caption, note


def _point_rows(selection: Selection) -> pd.DataFrame:
    """Picks the entry's rows of predictions.csv, and names each one's model in `series`."""
    selection.refuse_metric()
    if selection.study.private:
        raise InputError(
            "it would show the labels of single examples, and the study is private. `open_study` "
            "has the predictions."
        )
    needs = "a task with numeric labels"
    points = selection.select_rows(selection.tables["predictions"], needs, {"layers": ""})
    return points.assign(series=selection.name_series(points))


def _panel_title(selection: Selection, series: str, points: pd.DataFrame) -> str:
    layers = layer_ranges(sorted(points["layer"].unique().tolist()))
    # Spaces that do not break keep the layers of several folds on one line.
    where = f"{selection.label('layer')} {layers}".replace(" ", "\N{NO-BREAK SPACE}")
    return f"{series}, {where}"


def _sample_note(selection: Selection, points: pd.DataFrame) -> str:
    keys = [*PLACE, "model", "site", "pooling"]
    errors = selection.tables["label_errors"].merge(points[keys].drop_duplicates(), on=keys)
    return sample_sentence(errors["examples"])


def _draw(selection: Selection, panels: list[Spec], least_width: int, aspect: float) -> str:
    """Lays out the panels, with plots that are about `aspect` times as wide as they are high."""
    width = selection.settings.width_in_points
    _, panel_width = fit_columns(len(panels), width, least_width)
    for panel in panels:
        panel["height"] = min(round((panel_width - _AXIS_WIDTH) / aspect), _MAX_HEIGHT)
    return draw_sheet(panels, legend(panels), width, least_width)
