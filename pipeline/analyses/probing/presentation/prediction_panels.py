"""The panels that show a regression's predictions, for the page and for a paper.

Each is given rows of predictions.csv. A panel's points are packed into one record of lists, which
is far smaller than a record for each point.
"""

import math
import re
from typing import NamedTuple

import pandas as pd

from pipeline.analyses.probing.stored import MAX_PREDICTIONS
from pipeline.report import charts
from pipeline.report.charts import Spec
from pipeline.report.heatmaps import VIRIDIS, ramp

_LATITUDE = re.compile(r"(.*[\W_])?lat(itude)?([\W_].*)?", re.IGNORECASE)
_LONGITUDE = re.compile(r"(.*[\W_])?(lon|lng|long|longitude)([\W_].*)?", re.IGNORECASE)
# An axis reaches this share of the values' range beyond them at each end.
_MARGIN = 0.03
# Points are rounded to this many digits of an axis's length, which is finer than a pixel.
_DIGITS = 4
_DOTS = {"type": "point", "filled": True, "size": 14, "opacity": 0.5, "aria": False}


class Plane(NamedTuple):
    """Which of a joint label's two columns runs along each axis."""

    x: str
    y: str
    is_map: bool

    @classmethod
    def of(cls, points: pd.DataFrame) -> "Plane | None":
        """Puts the first column along x, or the longitude. Only two columns make a plane."""
        columns = list(points["column"].unique())
        if len(columns) != 2:
            return None
        for x, y in (columns, columns[::-1]):
            if _LONGITUDE.fullmatch(x) and _LATITUDE.fullmatch(y):
                return cls(x, y, is_map=True)
        return cls(columns[0], columns[1], is_map=False)


def value_axis(points: pd.DataFrame, column: str) -> Spec:
    """Makes an axis that spans all the true and predicted values of one column of the label."""
    values = points.loc[points["column"] == column, ["gold", "predicted"]].to_numpy(float)
    margin = _MARGIN * (values.max() - values.min()) or 1
    domain = [float(values.min() - margin), float(values.max() + margin)]
    style = _tick_format(abs(values).max())
    return {
        "type": "quantitative",
        "scale": {"domain": domain, "nice": False, "zero": False},
        "axis": {"tickCount": 5, "format": style, "labelOverlap": True, "labelSeparation": 4},
    }


def diagonal_panel(title: str, points: pd.DataFrame, axis: Spec, label_name: str) -> Spec:
    """Draws predicted against true values, with the line on which the two are equal.

    Args:
        title: What stands above the panel.
        points: One model's rows for one column of the label.
        axis: That column's `value_axis`, which serves both directions.
        label_name: What the axes call the column.
    """
    record = {"x": _rounded(points["gold"], axis), "y": _rounded(points["predicted"], axis)}
    dots = {
        "transform": [{"flatten": ["x", "y"]}],
        "mark": _DOTS | {"color": charts.PALETTE[0]},
        "encoding": {"tooltip": charts.tooltips(x="True", y="Predicted")},
    }
    diagonal = {
        "data": {"values": [{"x": end, "y": end} for end in axis["scale"]["domain"]]},
        "mark": {"type": "line", "color": "black", "strokeWidth": 0.8, "strokeDash": [4, 3]},
    }
    return {
        "title": title,
        "width": 225,
        "height": 210,
        "data": {"values": [record]},
        "layer": [dots, diagonal],
        "encoding": {
            "x": _encoding("x", axis, f"true {label_name}"),
            "y": _encoding("y", axis, f"predicted {label_name}"),
        },
        "usermeta": {},
    }


class PlanePanels:
    """Draws a task's true values and its predictions in one plane, with shared axes and colours.

    A point's colour is its true value along x, so that a reader sees where it should have landed.

    Args:
        points: The task's rows, for all the models that are shown.
        plane: Its two columns.
        names: What the axes call them, x first.
    """

    def __init__(self, points: pd.DataFrame, plane: Plane, names: tuple[str, str]) -> None:
        self._plane = plane
        self._names = names
        self._x_axis = value_axis(points, plane.x)
        self._y_axis = value_axis(points, plane.y)
        true_x = _rounded(points.loc[points["column"] == plane.x, "gold"], self._x_axis)
        self._colour = ramp("true_x", min(true_x), max(true_x), VIRIDIS, title=f"true {names[0]}")

    def panel(self, title: str, points: pd.DataFrame, values: str) -> Spec:
        """Draws one model's rows. `values` is the column to draw: `gold` or `predicted`."""
        along_x = points[points["column"] == self._plane.x]
        along_y = points[points["column"] == self._plane.y]
        record = {
            "x": _rounded(along_x[values], self._x_axis),
            "y": _rounded(along_y[values], self._y_axis),
            "true_x": _rounded(along_x["gold"], self._x_axis),
        }
        return {
            "title": title,
            "width": 460,
            "height": 240 if self._plane.is_map else 320,
            "data": {"values": [record]},
            "transform": [{"flatten": list(record)}],
            "mark": _DOTS | {"opacity": 0.8},
            "encoding": {
                "x": _encoding("x", self._x_axis, self._names[0]),
                "y": _encoding("y", self._y_axis, self._names[1]),
                "color": self._colour | {"title": None},
            },
            "usermeta": {},
        }


def sample_sentence(test_sizes: pd.Series) -> str:
    """Says which test examples are drawn, given how many each of the panels' probes has."""
    if test_sizes.nunique() > 1:
        return f"A panel draws its test examples, or a fixed random sample of {MAX_PREDICTIONS:,}."
    size = test_sizes.iloc[0]
    if size <= MAX_PREDICTIONS:
        return f"All {size:,} test examples are drawn."
    return f"A fixed random sample of {MAX_PREDICTIONS:,} of the {size:,} test examples is drawn."


def _tick_format(largest: float) -> str:
    """Gives d3's format for ticks up to this size. A year must not get a separator, as in 1,990."""
    if largest >= 1e12 or largest < 1e-4:
        return "~e"
    return ",~f" if largest >= 10_000 else "~f"


def _encoding(field: str, axis: Spec, title: str) -> Spec:
    """Titles the axis itself, since Vega-Lite pastes an encoding's title into an expression."""
    return axis | {"field": field, "axis": axis["axis"] | {"title": title}}


def _rounded(values: pd.Series, axis: Spec) -> list[float]:
    """Drops the digits that are too fine to be seen along this axis."""
    low, high = axis["scale"]["domain"]
    decimals = _DIGITS - math.ceil(math.log10(high - low))
    return [round(value, decimals) for value in values.astype(float).tolist()]
