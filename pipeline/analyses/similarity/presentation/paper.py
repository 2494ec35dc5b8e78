"""Draws the figure `similarity` of `report.paper`: one measure, as heatmaps of layer by layer."""

import pandas as pd

from pipeline.analyses.similarity.presentation.heatmap import similarity_ramp
from pipeline.analyses.similarity.presentation.sections import (
    floor_range,
    floors_of,
    near_floor_sentences,
    stack_names,
    standardised_first,
)
from pipeline.analyses.similarity.stored import SIMILARITY_RESULTS
from pipeline.models.site_kinds import RESIDUAL
from pipeline.report import charts
from pipeline.report.heatmaps import layer_cell_axis
from pipeline.report.legends import legend
from pipeline.report.paper.captions import describe_scope
from pipeline.report.paper.line_figure import CaptionedFigure
from pipeline.report.paper.selection import Selection
from pipeline.report.paper.sheet import FONT_SIZE, draw_sheet, fit_columns
from pipeline.report.text_width import wrap_text

# These are in points.
_SMALLEST_PANEL_WIDTH = 100
_LARGEST_HEATMAP_SIDE = 200
_AXIS_WIDTH = 25


def similarity_figure(selection: Selection) -> CaptionedFigure:
    """Draws a heatmap for each two stacks of layers, or for a single stack against itself."""
    cells = _cells_of_one_measure(selection)
    cells = cells.assign(row=stack_names(cells, "a"), column=stack_names(cells, "b"))
    cells = _select_layers(selection, cells)
    cells = _each_pair_of_stacks_once(cells)
    panels = _heatmaps(selection, cells)

    first_cell = cells.iloc[0]
    manifest = selection.study[SIMILARITY_RESULTS][first_cell["corpus"]].manifest
    title = manifest.measures[first_cell["measure"]].title
    caption = f"{title} between layers{describe_scope(selection, cells)}."
    note = _floor_note(title, cells, floors_of(selection.tables["similarity"], cells))
    svg = draw_sheet(
        panels, legend(panels), selection.settings.width_in_points, _SMALLEST_PANEL_WIDTH
    )
    return svg, caption, note


def _cells_of_one_measure(selection: Selection) -> pd.DataFrame:
    """Picks the values of the entry's `metric`, or else of the page's first measure."""
    cells = selection.tables["similarity"].query("condition == 'observed'").dropna(subset="value")
    if cells.empty:
        return cells
    if selection.settings.metric:
        return selection.select_metric(cells, "measure")
    return cells[cells["measure"] == standardised_first(cells["measure"])[0]]


def _select_layers(selection: Selection, cells: pd.DataFrame) -> pd.DataFrame:
    """Applies the entry's `models`, `sites` and `layers` to both sides, and sorts by model."""
    # An entry that names no site gets the first, which should be the residual stream.
    cells = cells.sort_values(["site_a", "site_b"], key=lambda sites: sites != RESIDUAL)
    # Each pass sorts by its own side, so side a comes last in order to decide the most.
    for side in ("b", "a"):
        columns = {"models": f"model_{side}", "layers": f"layer_{side}", "sites": f"site_{side}"}
        cells = selection.select_rows(cells, "a measure under `similarity.measures`", columns)
    positions = selection.model_order()
    return cells.sort_values(
        ["model_a", "model_b"], key=lambda models: models.map(positions), kind="stable"
    )


def _each_pair_of_stacks_once(cells: pd.DataFrame) -> pd.DataFrame:
    """Keeps a against b and drops b against a."""
    stacks = list(cells["row"].unique())
    cells = cells[cells["row"].map(stacks.index) <= cells["column"].map(stacks.index)]
    if len(stacks) > 1:
        # With several stacks, the question is how alike they are to each other.
        return cells[cells["row"] != cells["column"]]
    return cells


def _heatmaps(selection: Selection, cells: pd.DataFrame) -> list[charts.Spec]:
    """Draws a square panel for each corpus, unit and pair of stacks, all on one colour scale."""
    colour = similarity_ramp(cells["value"])
    groups = cells.groupby(["corpus", "unit", "row", "column"], sort=False)
    _, panel_width = fit_columns(
        len(groups), selection.settings.width_in_points, _SMALLEST_PANEL_WIDTH
    )
    side = min(panel_width - _AXIS_WIDTH, _LARGEST_HEATMAP_SIDE)
    needs_titles = len(cells[["corpus", "unit"]].drop_duplicates()) > 1
    panels = []
    for (corpus, unit, row_stack, column_stack), panel_cells in groups:
        panel = {
            "title": f"{selection.label(corpus)}: {unit}s" if needs_titles else "",
            "height": side,
            "data": charts.data(panel_cells, ["layer_a", "layer_b", "value"]),
            "mark": {"type": "rect", "strokeWidth": 0.2},
            "encoding": {
                "x": _layer_axis(selection, column_stack, panel_cells["layer_b"], side),
                "y": _layer_axis(selection, row_stack, panel_cells["layer_a"], side),
                "fill": colour,
                "stroke": colour,
            },
        }
        panels.append(panel)
    return panels


def _layer_axis(selection: Selection, stack: str, layers: pd.Series, length: int) -> charts.Spec:
    """Makes the axis of one stack's layers, with a title that is wrapped to its length."""
    title = f"{selection.label(stack)}, {selection.label('layer')}"
    return layer_cell_axis(layers, most=7) | {"title": wrap_text(title, FONT_SIZE, length)}


def _floor_note(title: str, cells: pd.DataFrame, floors: pd.DataFrame) -> str:
    """Gives the noise floor of the cells that are shown, and says how many are near it."""
    if floors.empty:
        return ""
    floor_sentence = (
        "The noise floor, with one side's rows shuffled, is "
        f"{floor_range(floors)} for layers of like depth."
    )
    return " ".join([floor_sentence, *near_floor_sentences(title, cells, floors)])
