"""A map of a model's components: its layers across, and its heads or positions down.

The layers run as they do in a curve, so that the two can be read side by side.
"""

import pandas as pd

from pipeline.report import charts
from pipeline.report.charts import Spec
from pipeline.report.heatmaps import CELL_SCALE, layer_cell_axis
from pipeline.report.legends import legend
from pipeline.report.paper.selection import Selection
from pipeline.report.paper.sheet import draw_sheet

_PAGE_WIDTH = 340
_PAGE_HEIGHT = 240
_MOST_LABELLED_HEADS = 16
_SMALLEST_PAPER_WIDTH = 150


def map_panel(title: str, cells: pd.DataFrame, colour: Spec, row_title: str | None) -> Spec:
    """Draws a map for the page.

    Args:
        title: The panel's title.
        cells: Each has a `layer`, a `row` (a head's number, or a text), a `value`, and the text
            `said` for its tooltip. A `chosen` cell gets a ring, a `significant` one a dot, and a
            `trivial` one a cross.
        colour: A ramp of `value`.
        row_title: That of the axis of the rows.
    """
    rows = cells["row"].nunique()
    height = min(26 * rows, max(_PAGE_HEIGHT, 12 * rows))
    panel = _map(
        cells, colour, row_title, side=min(height / rows, _PAGE_WIDTH / cells["layer"].nunique())
    )
    panel["encoding"]["tooltip"] = charts.tooltips(layer="Layer", row="Where", said="Score")
    return panel | {"title": title, "width": _PAGE_WIDTH, "height": height}


def paper_maps(selection: Selection, cells: pd.DataFrame, colour: Spec) -> str:
    """Draws a paper's sheet of maps, and returns its SVG.

    Args:
        selection: The entry, for its width and labels.
        cells: As for `map_panel`, with the title of each one's `panel` and its `row_title`.
        colour: A ramp of `value`, which all panels share.
    """
    panels = []
    for title, panel_cells in cells.groupby("panel", sort=False):
        row_title = selection.label(panel_cells["row_title"].iloc[0]) or None
        rows = panel_cells["row"].nunique()
        height = min(10 * rows, 110) if row_title else 10 * rows
        side = min(height / rows, _SMALLEST_PAPER_WIDTH / panel_cells["layer"].nunique())
        panel = _map(panel_cells, colour, row_title, side)
        panel["encoding"]["x"]["title"] = selection.label("layer")
        panels.append(panel | {"title": title, "height": height})
    width = selection.settings.width_in_points
    return draw_sheet(panels, legend(panels), width, _SMALLEST_PAPER_WIDTH)


def _map(cells: pd.DataFrame, colour: Spec, row_title: str | None, side: float) -> Spec:
    """Draws the cells and their marks. `side` is about that of a cell."""
    order = cells["row"].drop_duplicates().tolist()
    axis: Spec = {"domain": False, "ticks": False, "labelPadding": 3, "labelLimit": 130}
    if row_title:
        axis["values"] = charts.ticks(order, _MOST_LABELLED_HEADS)
    y = {
        "field": "row",
        "type": "ordinal",
        "title": row_title,
        "sort": order,
        "axis": axis,
        "scale": CELL_SCALE,
    }
    # A white edge keeps a black mark in sight on the darkest cell.
    dot = {"type": "circle", "size": side**2 / 14, "color": "black", "opacity": 1}
    ring = {"type": "point", "size": side**2 / 2, "opacity": 1, "fill": None}
    cross = ring | {"shape": "M-1,-1L1,1M-1,1L1,-1", "size": side**2 / 5}
    marks = [
        ("trivial", cross | {"stroke": "white", "strokeWidth": side / 7}),
        ("trivial", cross | {"stroke": "#555555", "strokeWidth": side / 16}),
        ("significant", dot | {"stroke": "white", "strokeWidth": side / 40}),
        ("chosen", ring | {"stroke": "white", "strokeWidth": side / 6}),
        ("chosen", ring | {"stroke": "black", "strokeWidth": side / 14}),
    ]
    layers = [
        {
            # A grey edge shows the cells that are white because nothing happens there.
            "mark": {"type": "rect", "stroke": "#d8d8d8", "strokeWidth": 0.3},
            "encoding": {"fill": colour},
        }
    ]
    for column, mark in marks:
        if column in cells:
            layers.append({"transform": [{"filter": f"datum.{column}"}], "mark": mark})
    columns = cells.filter(["layer", "row", "value", "said", *dict(marks)]).columns
    return {
        "data": charts.data(cells, columns),
        "encoding": {"x": layer_cell_axis(cells["layer"]), "y": y},
        "layer": layers,
    }
