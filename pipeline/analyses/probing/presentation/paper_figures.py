"""The probes' figures for `report.paper`.

Each `..._figure` function takes an entry's `Selection`, and returns the SVG, its caption and a note
on its marks. Most start from a panel of the page, and adapt it to print. Lengths are in points.
"""

import math

import pandas as pd

from pipeline.analyses.probing.presentation.data_section import projected_points
from pipeline.analyses.probing.presentation.heatmaps import confusion_panel, overview_panel
from pipeline.analyses.probing.presentation.overview import overview_cells
from pipeline.analyses.probing.presentation.paper_rows import (
    NEEDS_A_TASK,
    best_baselines_note,
    gain_rows,
    score_rows,
)
from pipeline.analyses.probing.presentation.scatter import (
    colour_note,
    component_title,
    is_ramp,
    label_colours,
    scatter_panel,
)
from pipeline.analyses.probing.presentation.series import PLACE, first_probes, several_layers_note
from pipeline.analyses.probing.presentation.views import is_first_view
from pipeline.analyses.probing.stored import MAX_POINTS, PROBE_RESULTS
from pipeline.errors import InputError
from pipeline.report import charts
from pipeline.report.legends import legend
from pipeline.report.paper.captions import describe_scope, name_metrics
from pipeline.report.paper.line_figure import (
    BANDS_NOTE,
    BEST_BASELINE,
    CaptionedFigure,
    line_figure,
)
from pipeline.report.paper.selection import Selection
from pipeline.report.paper.sheet import (
    COLOURS,
    FONT_SIZE,
    LINE_HEIGHT,
    LineStyle,
    draw_sheet,
    fit_columns,
)
from pipeline.report.text_width import text_width, wrap_text
from pipeline.report.wording import CHANCE, condition_name
from pipeline.stats.conventions import is_baseline
from pipeline.store.params import Place

_HEATMAP_ROW_HEIGHT = 11
_MIN_MATRIX_WIDTH = 90
_MIN_SCATTER_WIDTH = 70
_MAX_SCATTER_HEIGHT = 150


def scores_figure(selection: Selection) -> CaptionedFigure:
    """Draws each task's scores by layer, above chance and its best baseline."""
    rows = score_rows(selection)
    rows = rows.assign(
        panel=selection.name_tasks(rows), series=selection.name_series(rows), changed=""
    )
    levels = _baseline_levels(selection.tables["probes"], rows)
    caption = f"Test {name_metrics(rows)} of probes by layer{describe_scope(selection, rows)}."
    note = BANDS_NOTE + several_layers_note(selection.tables)
    note += best_baselines_note(selection, levels[levels["line"] == BEST_BASELINE], "condition")
    return line_figure(selection, rows, levels), caption, note


def _baseline_levels(scores: pd.DataFrame, curves: pd.DataFrame) -> pd.DataFrame:
    """Finds the best baseline and chance for each panel, and names them in `line`.

    Args:
        scores: The whole of probes.csv.
        curves: The rows that are drawn, with their `panel`.
    """
    keys = [*PLACE, "metric"]
    panels = curves[[*keys, "panel"]].drop_duplicates()
    # The best baseline is taken to be the highest, which does not hold for an error.
    baselines = scores[scores["condition"].map(is_baseline) & (scores["metric"] != "rmse")]
    baselines = baselines.merge(panels, on=keys).dropna(subset="value")
    baselines = baselines.assign(line=baselines["condition"].map(condition_name))
    best = baselines.sort_values("value", kind="stable").drop_duplicates("panel", keep="last")
    best = best[best["line"] != CHANCE].assign(line=BEST_BASELINE)
    chance = baselines[baselines["line"] == CHANCE].drop_duplicates("panel")
    return pd.concat([best, chance])


def mlp_figure(selection: Selection) -> CaptionedFigure:
    """Draws the MLP's gain on each task by layer."""
    rows = gain_rows(selection)
    rows = rows.assign(
        panel=selection.name_tasks(rows),
        series=selection.name_series(rows),
        value=rows["difference"],
        changed="gain in",
    )
    caption = f"The MLP probe's score less the linear probe's{describe_scope(selection, rows)}."
    return (
        line_figure(selection, rows),
        caption,
        "Bands are paired 95% intervals, and not corrected.",
    )


def overview_figure(selection: Selection) -> CaptionedFigure:
    """Draws a heatmap of every task and layer for each model."""
    selection.refuse_metric()
    rows = overview_cells(score_rows(selection))
    rows = rows.assign(task=selection.name_tasks(rows))
    panels = []
    for title, cells in rows.groupby(selection.name_series(rows), sort=False):
        panels.append(_overview_for_print(selection, title, cells))
    # With 50 points beside the tasks' names a panel can be drawn, and with 110 it is comfortable.
    names_width = max(text_width(task, FONT_SIZE) for task in rows["task"])
    _require_width(selection, names_width + 50)
    panel_width = names_width + 110
    caption = f"Test scores of probes by task and layer{describe_scope(selection, rows)}."
    note = (
        "Shades give the share of the way from chance to a perfect score. A ring marks the chosen "
        f"layer.{several_layers_note(selection.tables)}"
    )
    return (
        draw_sheet(panels, legend(panels), selection.settings.width_in_points, panel_width),
        caption,
        note,
    )


def _overview_for_print(selection: Selection, title: str, cells: pd.DataFrame) -> charts.Spec:
    """Gives the page's heatmap lower rows and smaller rings, and writes the tasks' names whole."""
    panel = overview_panel(title, cells)
    panel["height"] = _HEATMAP_ROW_HEIGHT * cells["task"].nunique()
    panel["encoding"]["x"]["title"] = selection.label("layer")
    panel["encoding"]["y"]["axis"]["labelLimit"] = 0
    rings = panel["layer"][1]
    rings["mark"] |= {"size": 20, "strokeWidth": 0.9}
    return panel


def confusion_figure(selection: Selection) -> CaptionedFigure:
    """Draws the confusion matrix of each task and model."""
    selection.refuse_metric()
    rows = selection.select_rows(selection.tables["confusion"], "a task with classes")
    rows = rows.assign(title=selection.name_tasks(rows) + ": " + selection.name_series(rows))
    for column in ("gold", "predicted"):
        rows[column] = selection.name_rows(rows, column)
    cell_width = text_width(str(rows["examples"].max()), FONT_SIZE) + 2
    panels = []
    panel_width: float = _MIN_MATRIX_WIDTH
    for title, counts in rows.groupby("title", sort=False):
        panel = confusion_panel(title, counts)
        _adapt_matrix_to_print(selection, panel)
        panels.append(panel)
        panel_width = max(panel_width, _matrix_width(panel, cell_width))
    _require_width(selection, panel_width)
    caption = f"Answers of the linear probe at the chosen layer{describe_scope(selection, rows)}."
    note = "Numbers count test examples, and shades give their share of the row."
    return (
        draw_sheet(panels, legend(panels), selection.settings.width_in_points, panel_width),
        caption,
        note,
    )


def _adapt_matrix_to_print(selection: Selection, panel: charts.Spec) -> None:
    """Sets the height, the font and the axes of one of the page's confusion matrices, in place."""
    encoding = panel["encoding"]
    panel["height"] = (_HEATMAP_ROW_HEIGHT + 2) * len(encoding["y"]["scale"]["domain"])
    counts = panel["layer"][1]
    counts["mark"]["fontSize"] = FONT_SIZE
    # The answers' names lie flat only if they fit side by side in the narrowest matrix.
    names_fit = _matrix_width(panel, _class_names_width(panel) + 4) <= _MIN_MATRIX_WIDTH
    encoding["x"]["axis"]["labelAngle"] = 0 if names_fit else -90
    for axis in ("x", "y"):
        encoding[axis]["axis"]["labelLimit"] = 0
        encoding[axis]["title"] = selection.label(encoding[axis]["title"])


def _class_names_width(panel: charts.Spec) -> float:
    """Measures the longest name of a row of a confusion matrix."""
    return max(text_width(name, FONT_SIZE) for name in panel["encoding"]["y"]["scale"]["domain"])


def _matrix_width(panel: charts.Spec, cell_width: float) -> float:
    """Gives the width of a confusion matrix with such cells, its rows' names and their title."""
    answers = panel["encoding"]["x"]["scale"]["domain"]
    return cell_width * len(answers) + _class_names_width(panel) + 20


def components_figure(selection: Selection) -> CaptionedFigure:
    """Draws one task's vectors on their first two principal components, by model and layer."""
    selection.refuse_metric()
    points = _point_rows(selection)
    tasks = points[PLACE].drop_duplicates()
    if len(tasks) > 1:
        raise InputError("its colours are one task's labels. Name one under `tasks`.")
    kind = selection.tables["tasks"].merge(tasks, on=PLACE)["kind"].item()
    if kind == "classification":
        points["label"] = selection.name_rows(points, "label")
    colour = label_colours(points["label"], kind, COLOURS)

    groups = points.groupby([selection.name_series(points), "layer"], sort=False)
    _, panel_width = fit_columns(
        len(groups), selection.settings.width_in_points, _MIN_SCATTER_WIDTH
    )
    panels = []
    for (series, _), panel_points in groups:
        panels.append(_scatter_for_print(selection, series, panel_points, colour, panel_width))
    keys = _class_keys(colour) if kind == "classification" else legend(panels)
    caption = (
        f"Vectors of {selection.label(tasks['task'].item())} on their first two principal "
        f"components{describe_scope(selection, points)}."
    )
    note = f"Up to {MAX_POINTS} are drawn, and each neuron is standardised."
    note += colour_note([selection.label(name) for name in _joint_columns(selection, points)[:1]])
    return (
        draw_sheet(panels, keys, selection.settings.width_in_points, _MIN_SCATTER_WIDTH),
        caption,
        note,
    )


def _joint_columns(selection: Selection, points: pd.DataFrame) -> list[str]:
    """Gives the columns of the points' task, if its label is joint."""
    first_point = points.iloc[0]
    place = Place(**first_point[list(Place._fields)])
    tasks = selection.study[PROBE_RESULTS][place].manifest.tasks
    return next(task.columns for task in tasks if task.name == first_point["task"])


def _point_rows(selection: Selection) -> pd.DataFrame:
    """Picks the entry's projected points: at its `layers`, or else at each chosen layer."""
    best = first_probes(selection.tables["best_layers"])
    best = best[is_first_view(best)]
    points = projected_points(selection.study)
    if len(points) and len(best):
        keys = [*PLACE, "model"]
        if not selection.settings.layers:
            keys.append("layer")
        # The merge gives the points their site and pooling, which the caption names.
        points = points.merge(best[[*keys, "site", "pooling"]], on=keys)
    # Only each model's first view is projected, so an entry cannot choose another.
    return selection.select_rows(points, NEEDS_A_TASK, {"poolings": "", "sites": ""})


def _scatter_for_print(
    selection: Selection, series: str, points: pd.DataFrame, colour: charts.Spec, width: int
) -> charts.Spec:
    """Draws one model's points at one layer. Classes differ in shape too, for greyscale."""
    first_point = points.iloc[0]
    layer = first_point["layer"]
    panel = scatter_panel(f"{series}, {selection.label('layer')} {layer}", points, colour, layer)
    # The titles of the axes may take two lines each.
    panel["height"] = min(width - 4 - 2 * LINE_HEIGHT, _MAX_SCATTER_HEIGHT)
    panel["mark"]["size"] = 8
    shares = {"x": first_point["first_share"], "y": first_point["second_share"]}
    for number, (channel, share) in enumerate(shares.items(), start=1):
        lines = wrap_text(component_title(number, share), FONT_SIZE, panel["height"])
        panel["encoding"][channel]["axis"]["title"] = lines
    if not is_ramp(colour):
        panel["encoding"]["shape"] = charts.category_encoding(
            "label", colour["scale"]["domain"], charts.SHAPES
        )
    return panel


def _class_keys(colour: charts.Spec) -> list[LineStyle]:
    """Gives each class's entry in the legend, which is its colour and shape without a line."""
    scale = colour["scale"]
    keys = []
    for name, shade, shape in zip(scale["domain"], scale["range"], charts.SHAPES, strict=False):
        keys.append(LineStyle(name, shade, (), shape))
    return keys


def _require_width(selection: Selection, points: float) -> None:
    """Refuses an entry that is narrower than this, and says in whole centimetres what would do."""
    if points > selection.settings.width_in_points:
        centimetres = math.ceil(points / 72 * 2.54)
        raise InputError(f"it needs a `width` of {centimetres}cm, or shorter names under `labels`.")
