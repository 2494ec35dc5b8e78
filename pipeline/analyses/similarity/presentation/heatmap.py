"""The heatmap of every layer against every other."""

import math
from collections.abc import Sequence

import pandas as pd

from pipeline.report import charts
from pipeline.report.charts import Spec
from pipeline.report.heatmaps import VIRIDIS, layer_cell_axis, ramp


def similarity_ramp(values: pd.Series) -> Spec:
    """Makes a ramp from 0 to 1. It starts at a lower tenth if any value is negative."""
    lowest_tenth = math.floor(10 * values.min()) / 10
    return ramp("value", min(0, lowest_tenth), 1, VIRIDIS)


def similarity_heatmap(
    title: str, measure: str, cells: pd.DataFrame, stacks: Sequence[str], side: int
) -> Spec:
    """Draws layers against layers, in a block for each two stacks of layers.

    Args:
        title: The panel's title.
        measure: What the tooltip calls the value.
        cells: Each has a `value`, and perhaps a text `floor`. `stack_a` and `layer_a` give its
            row, which is the measure's first argument. `stack_b` and `layer_b` give its column.
        stacks: The order of the blocks.
        side: The pixels along one side of all the blocks together.
    """
    block_side = side // len(stacks)
    tooltip = charts.tooltips(
        stack_a="Row", layer_a="Its layer", stack_b="Column", layer_b="At layer"
    )
    tooltip.append(charts.quantitative("value", measure, format=".3f"))
    if "floor" in cells:
        tooltip += charts.tooltips(floor="Noise floor")
    header = {"labelLimit": block_side, "labelPadding": 3}
    facet = {"title": None, "sort": list(stacks), "header": header}
    return {
        "title": title,
        "data": charts.data(cells.dropna(subset="value"), [row["field"] for row in tooltip]),
        "facet": {"row": {"field": "stack_a", **facet}, "column": {"field": "stack_b", **facet}},
        "spacing": 6,
        "resolve": {"scale": {"x": "independent", "y": "independent"}},
        "spec": {
            "width": block_side,
            "height": block_side,
            "mark": {"type": "rect", "aria": False},
            "encoding": {
                "x": layer_cell_axis(cells["layer_b"], None, 7),
                "y": layer_cell_axis(cells["layer_a"], None, 7),
                "color": similarity_ramp(cells["value"]),
                "tooltip": tooltip,
            },
        },
        "usermeta": {"canvas": True},
    }
