"""Draws a paper's figure of lines by layer. Each has its own dash and mark, for greyscale print."""

import math
from collections.abc import Callable

import pandas as pd

from pipeline.errors import InputError
from pipeline.report import charts
from pipeline.report.lines import CHOSEN, DASHES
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
from pipeline.report.wording import CHANCE, axis_title

CaptionedFigure = tuple[str, str, str]
"""What a paper figure returns: its SVG, its caption, and a note on what its marks mean."""
BANDS_NOTE = "Bands are 95% intervals."
BEST_BASELINE = "best baseline"
NO_LEVELS = pd.DataFrame(columns=["panel", "line", "value"])
_ZERO = "zero"
# Chance is dotted and every other horizontal line is solid. Two different dashes would make a third
# pattern where they coincide.
_CHANCE_LINE = LineStyle(CHANCE, "#555555", [0.7, 1.5])
_SOLID_LINE = LineStyle("", "#a0a0a0", [1, 0])
_WIDE_LINE = LineStyle("", "#b8b8b8", [1, 0], width=4.5)
_SMALLEST_PANEL_WIDTH = 82
_MARKS_PER_LINE = 7


def line_figure(
    selection: Selection,
    rows: pd.DataFrame,
    levels: pd.DataFrame = NO_LEVELS,
    ring: str = CHOSEN,
    counted: str = "",
    x_axis: Callable[[pd.Series], charts.Spec] | None = None,
    wide: str = "",
) -> str:
    """Draws a panel for each title and metric, with a line and a band for each series.

    Args:
        selection: The entry, for its width and labels.
        rows: Scores with their `layer`, `metric` and interval. Each names its `panel` and `series`.
            For a difference, `changed` begins the y axis's title, and otherwise it is empty.
            `y_title` may replace that title, and `chosen` may mark the rows that get a ring.
        levels: Horizontal lines, each with its `panel`, its name in `line`, and its `value`.
        ring: What the legend says that a ring means.
        counted: If `layer` holds counts and not layers, the title of their logarithmic axis.
        x_axis: If `layer` holds something else, what makes a panel's axis from that column.
        wide: A series that others are likely to lie on. It is drawn wide and grey, behind them.

    Returns:
        The SVG.
    """
    lines = _series_lines(list(rows["series"].unique()))
    lines = [_WIDE_LINE._replace(label=wide) if line.label == wide else line for line in lines]
    width = selection.settings.width_in_points
    groups = rows.groupby(["panel", "metric"], sort=False)
    columns, panel_width = fit_columns(len(groups), width - LINE_HEIGHT, _SMALLEST_PANEL_WIDTH)
    height = int(min(125, max(68, 0.5 * panel_width)))
    panels: list[charts.Spec] = []
    y_titles = []
    for (title, _), panel_rows in groups:
        panel_levels = levels[levels["panel"] == title]
        panel = _panel(panel_rows, panel_levels, lines, height, panel_width)
        if counted:
            panel["encoding"]["x"] = charts.count_axis(panel_rows["layer"], counted)
        if x_axis:
            panel["encoding"]["x"] = x_axis(panel_rows["layer"]) | {"field": "layer"}
        panels.append(panel | {"title": title})
        y_titles.append(_y_title(selection, panel_rows.iloc[0]))

    shares_y_title = len(set(y_titles)) == 1 and text_width(y_titles[0], FONT_SIZE) < 1.3 * height
    for index, (panel, y_title) in enumerate(zip(panels, y_titles, strict=True)):
        title_lines = wrap_text(y_title, FONT_SIZE, height + 2 * FONT_SIZE)
        panel["encoding"]["y"]["title"] = None if shares_y_title else title_lines
        has_panel_below = index + columns < len(panels)
        x_title = selection.label(panel["encoding"]["x"]["title"])
        panel["encoding"]["x"]["title"] = None if has_panel_below else x_title

    keys = list(lines)
    for name in levels["line"].unique():
        keys.append(_level_line(name)._replace(label=selection.label(name)))
    if "chosen" in rows and rows["chosen"].any():
        keys.append(LineStyle(selection.label(ring), "", shape=charts.RING))
    return draw_sheet(
        panels, keys, width, _SMALLEST_PANEL_WIDTH, y_titles[0] if shares_y_title else ""
    )


def _series_lines(names: list[str]) -> list[LineStyle]:
    """Gives each series its colour, dash and mark, and refuses more than can be told apart."""
    if len(names) > len(DASHES):
        raise InputError(
            f"it would have {len(names)} lines, and only {len(DASHES)} can be told apart in "
            "greyscale. Name fewer `models`, `poolings` or `probes`."
        )
    return [LineStyle(*style) for style in zip(names, COLOURS, DASHES, charts.SHAPES, strict=False)]


def _level_line(name: str) -> LineStyle:
    return _CHANCE_LINE if name == CHANCE else _SOLID_LINE


def _y_title(selection: Selection, row: pd.Series) -> str:
    return selection.label(row.get("y_title") or axis_title(row["metric"], row["changed"]))


def _panel(
    rows: pd.DataFrame, levels: pd.DataFrame, lines: list[LineStyle], height: int, width: int
) -> charts.Spec:
    """Draws one panel from back to front: bands, horizontal lines, curves, marks and rings."""
    first_row = rows.iloc[0]
    y: charts.Spec = charts.score_axis(first_row["metric"], first_row["changed"])
    y["scale"] |= {"padding": 4, "nice": False}
    y["axis"] |= {"tickCount": 4, "minExtent": 14}
    x = charts.layer_axis(rows["layer"])
    x["axis"]["values"] = charts.ticks(rows["layer"], max(4, width // 20))
    names = [line.label for line in lines]
    colour = charts.category_encoding("series", names, [line.colour for line in lines])
    dash = charts.category_encoding("series", names, [line.dash for line in lines])
    # A wide line has no mark, but the scale needs one for it.
    shapes = [line.shape or "circle" for line in lines]
    shape = charts.category_encoding("series", names, shapes)
    if first_row["changed"]:
        levels = pd.DataFrame({"line": [_ZERO], "value": [0.0]})
    rings = rows[rows["chosen"]] if "chosen" in rows else rows[:0]

    fields = ["series", "layer", "value"]
    layers = [_bands(rows, colour)]
    for name, value in zip(levels["line"], levels["value"], strict=True):
        layers.append(_level(name, value))
    is_wide = rows["series"].isin([line.label for line in lines if line.width > 1])
    wide_mark = {"type": "line", "strokeWidth": _WIDE_LINE.width}
    if rows["layer"].nunique() == 1:
        wide_mark = {"type": "tick", "thickness": _WIDE_LINE.width, "size": 20, "opacity": 1}
        wide_mark["orient"] = "horizontal"
    wide_data = charts.data(rows[is_wide], fields)
    layers.append({"data": wide_data, "mark": wide_mark, "encoding": {"color": colour}})
    rows = rows[~is_wide]
    layers += [
        {
            "data": charts.data(rows, fields),
            "mark": {"type": "line", "strokeWidth": 1},
            "encoding": {"color": colour, "strokeDash": dash},
        },
        {
            "data": charts.data(_rows_with_marks(rows, names, width), fields),
            "mark": {"type": "point", "opacity": 1, "filled": True, "size": 13},
            "encoding": {"color": colour, "shape": shape},
        },
        {
            "data": charts.data(rings, fields),
            "mark": {"type": "point", "opacity": 1, "size": 50, "strokeWidth": 0.8},
            "encoding": {"color": colour},
        },
    ]
    layers = [layer for layer in layers if layer["data"]["values"]]
    return {"height": height, "encoding": {"x": x, "y": y}, "layer": layers}


def _bands(rows: pd.DataFrame, colour: charts.Spec) -> charts.Spec:
    """Draws each series' intervals. A band over one layer would have no width, so that is a bar."""
    if rows["layer"].nunique() > 1:
        mark = {"type": "area", "opacity": 0.14}
    else:
        mark = {"type": "rule", "opacity": 0.25, "strokeWidth": 8}
    fields = ["series", "layer", "value", "ci_low", "ci_high"]
    return {
        "data": charts.data(rows.dropna(subset="ci_low"), fields),
        "mark": mark,
        "encoding": {"color": colour, **charts.interval_encoding({})},
    }


def _level(name: str, value: float) -> charts.Spec:
    """Draws a horizontal line across the panel."""
    line = _level_line(name)
    return {
        "data": {"values": [{"value": value}]},
        "mark": {"type": "rule", "color": line.colour, "strokeDash": line.dash},
        "encoding": {"x": None},
    }


def _rows_with_marks(rows: pd.DataFrame, series: list[str], width: int) -> pd.DataFrame:
    """Picks every few points of each line to get a mark.

    Each series starts at a different layer, so that lines which coincide still show their marks.
    """
    step = math.ceil(rows["layer"].nunique() / max(_MARKS_PER_LINE, width // 15))
    positions = rows.groupby("series")["layer"].rank().astype(int) - 1
    offsets = rows["series"].map(series.index)
    has_mark = (positions + offsets) % step == 0
    return rows[has_mark.to_numpy()]
