"""Panels of coloured cells, and the colour ramps and axes that they share."""

from collections.abc import Sequence

import pandas as pd

from pipeline.report import charts
from pipeline.report.charts import Spec

# The lightness of each ramp runs one way, so it can be read in greyscale too.
BLUES = ["#f7fbff", "#c6dbef", "#6baed6", "#2171b5", "#08306b"]
VIRIDIS = ["#440154", "#3b528b", "#21918c", "#5ec962", "#fde725"]
# This one is darkest at both ends, so its sign takes colour to read.
_RED_TO_BLUE = ["#b2182b", "#ef8a62", "#ffffff", "#67a9cf", "#2166ac"]
# At some widths, rounding puts the first cell just outside the axis, and Vega then drops its label.
CELL_SCALE = {"paddingOuter": 0.001}
UPRIGHT_LABELS = {"labelAngle": 0, "labelOverlap": True, "labelSeparation": 3, "ticks": False}


def ramp(
    field: str,
    low: float,
    high: float,
    colours: Sequence[str],
    ends: Sequence[str] = (),
    title: str = "",
) -> Spec:
    """Makes an encoding that spreads colours evenly from `low` to `high`.

    Args:
        field: The column that sets the colour.
        low: It and all values below it get the first colour.
        high: It and all values above it get the last.
        colours: The stops of the ramp.
        ends: The legend's labels for `low` and `high`, in place of the numbers. They go into an
            expression, so they must not be users' text.
        title: What the legend says that the colours stand for.
    """
    high = high if high > low else low + 1
    stops = [low + (high - low) * index / (len(colours) - 1) for index in range(len(colours))]
    scale = {"domain": stops, "range": list(colours), "clamp": True, "interpolate": "rgb"}
    ends = ends or [f"{end:zg}".replace("-", "−") for end in (low, high)]
    labels = f"datum.index ? '{ends[1]}' : '{ends[0]}'"
    legend = {"values": [low, high], "labelExpr": labels, "direction": "horizontal"}
    # Our own legends are one line, which begins with the title.
    usermeta = {"ends": [f"{title}: {ends[0]}" if title else ends[0], ends[1]]}
    return charts.quantitative(field, title or None, scale=scale, legend=legend, usermeta=usermeta)


def diverging_ramp(field: str, values: pd.Series, title: str = "") -> Spec:
    """Makes a ramp that is white at zero, and reaches the largest of the values on either side."""
    limit = max(0.05, round(float(values.abs().max()), 2))
    return ramp(field, -limit, limit, _RED_TO_BLUE, title=title)


def contrasting_colour(test: str) -> Spec:
    """Makes a colour that is black, or white where the expression `test` finds the cell dark."""
    return {"condition": {"test": test, "value": "white"}, "value": "black"}


def layer_cell_axis(layers: pd.Series, title: str | None = "layer", most: int = 14) -> Spec:
    """Makes an axis for a column of layers, with a cell for each and at most `most` labels."""
    axis = UPRIGHT_LABELS | {"values": charts.ticks(layers, most), "domain": False}
    return {
        "field": layers.name,
        "type": "ordinal",
        "title": title,
        "axis": axis,
        "scale": dict(CELL_SCALE),
    }
