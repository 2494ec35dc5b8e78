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
from pipeline.report.heatmaps import layer_columns
from pipeline.report.legends import legend
from pipeline.report.paper.captions import described
from pipeline.report.paper.line_figure import Drawn
from pipeline.report.paper.selection import Choice
from pipeline.report.paper.sheet import FONT_SIZE, columns_for, sheet
from pipeline.report.text_width import wrapped

# These are in points.
_SMALLEST_PANEL_WIDTH = 100
_LARGEST_HEATMAP_SIDE = 200
_AXIS_WIDTH = 25


def similarity_figure(choice: Choice) -> Drawn:
    """Draws a heatmap for each two stacks of layers, or for a single stack against itself."""
    cells = _cells_of_one_measure(choice)
    cells = cells.assign(row=stack_names(cells, "a"), column=stack_names(cells, "b"))
    cells = _select_layers(choice, cells)
    cells = _each_pair_of_stacks_once(cells)
    panels = _heatmaps(choice, cells)

    first_cell = cells.iloc[0]
    manifest = choice.study[SIMILARITY_RESULTS][first_cell["corpus"]].manifest
    title = manifest.measures[first_cell["measure"]].title
    caption = f"{title} between layers{described(choice, cells)}."
    note = _floor_note(title, cells, floors_of(choice.tables["similarity"], cells))
    svg = sheet(panels, legend(panels), choice.settings.points, _SMALLEST_PANEL_WIDTH)
    return svg, caption, note


def _cells_of_one_measure(choice: Choice) -> pd.DataFrame:
    """Picks the values of the entry's `metric`, or else of the page's first measure."""
    cells = choice.tables["similarity"].query("condition == 'observed'").dropna(subset="value")
    if cells.empty:
        return cells
    if choice.settings.metric:
        return choice.in_metric(cells, "measure")
    return cells[cells["measure"] == standardised_first(cells["measure"])[0]]


def _select_layers(choice: Choice, cells: pd.DataFrame) -> pd.DataFrame:
    """Applies the entry's `models`, `sites` and `layers` to both sides, and sorts by model."""
    # An entry that names no site gets the first, which should be the residual stream.
    cells = cells.sort_values(["site_a", "site_b"], key=lambda sites: sites != RESIDUAL)
    # Each pass sorts by its own side, so side a comes last in order to decide the most.
    for side in ("b", "a"):
        columns = {"models": f"model_{side}", "layers": f"layer_{side}", "sites": f"site_{side}"}
        cells = choice.rows(cells, "a measure under `similarity.measures`", columns)
    positions = choice.model_order()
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


def _heatmaps(choice: Choice, cells: pd.DataFrame) -> list[charts.Spec]:
    """Draws a square panel for each corpus, unit and pair of stacks, all on one colour scale."""
    colour = similarity_ramp(cells["value"])
    groups = cells.groupby(["corpus", "unit", "row", "column"], sort=False)
    _, panel_width = columns_for(len(groups), choice.settings.points, _SMALLEST_PANEL_WIDTH)
    side = min(panel_width - _AXIS_WIDTH, _LARGEST_HEATMAP_SIDE)
    needs_titles = len(cells[["corpus", "unit"]].drop_duplicates()) > 1
    panels = []
    for (corpus, unit, row_stack, column_stack), panel_cells in groups:
        panel = {
            "title": f"{choice.label(corpus)}: {unit}s" if needs_titles else "",
            "height": side,
            "data": charts.data(panel_cells, ["layer_a", "layer_b", "value"]),
            "mark": {"type": "rect", "strokeWidth": 0.2},
            "encoding": {
                "x": _layer_axis(choice, column_stack, panel_cells["layer_b"], side),
                "y": _layer_axis(choice, row_stack, panel_cells["layer_a"], side),
                "fill": colour,
                "stroke": colour,
            },
        }
        panels.append(panel)
    return panels


def _layer_axis(choice: Choice, stack: str, layers: pd.Series, length: int) -> charts.Spec:
    """Makes the axis of one stack's layers, with a title that is wrapped to its length."""
    title = f"{choice.label(stack)}, {choice.label('layer')}"
    return layer_columns(layers, most=7) | {"title": wrapped(title, FONT_SIZE, length)}


def _floor_note(title: str, cells: pd.DataFrame, floors: pd.DataFrame) -> str:
    """Gives the noise floor of the cells that are shown, and says how many are near it."""
    if floors.empty:
        return ""
    floor_sentence = (
        "The noise floor, with one side's rows shuffled, is "
        f"{floor_range(floors)} for layers of like depth."
    )
    return " ".join([floor_sentence, *near_floor_sentences(title, cells, floors)])
