"""The pieces that all Vega-Lite specs are built from: data, axes, colours and panels.

Users' names go into a spec as data and titles, and never into an expression.

A figure is a concatenation of panels, which the page draws one by one. Vega ignores a panel's
`usermeta`, so that is where a panel gives its instructions to the page's scripts:

| Key | Holds |
|---|---|
| `models` | The models that the whole panel is about |
| `lines` | The rows of its tooltip. Each has an `x`, a line's `name`, and its score in `said` |
| `along` | What the tooltip calls the x axis |
| `least` | Its smallest width. Given less room, it is drawn at this width and scaled down |
| `start` | The layer at which its slider starts. Its data must have a row a layer, and its |
| | first transform must be the filter that picks the layer |
| `canvas` | Whether it is drawn on a canvas, because it has too many marks for SVG |
"""

import json
from collections.abc import Iterable, Sequence
from itertools import cycle, islice
from typing import Any

import pandas as pd

from pipeline.report.wording import axis_title, is_share

Spec = dict[str, Any]
# Okabe and Ito's colours, then Tol's: both stay apart under the common kinds of colour blindness.
PALETTE = (
    "#0072B2 #D55E00 #009E73 #CC79A7 #E69F00 #56B4E9 #000000 #882255 #999933 #332288 #44AA99 "
    "#AA4499"
).split()
GAIN_COLOUR = PALETTE[0]
LOSS_COLOUR = PALETTE[1]
GREY = "#777777"
# Shapes are SVG paths, so that our own legends can draw them too.
RING = "M-1,0A1,1 0 1,0 1,0A1,1 0 1,0 -1,0Z"
SHAPES = [
    "M-.85,-.85H.85V.85H-.85Z",
    "M0,-1L1,.8H-1Z",
    "M0,-1.1L1.1,0L0,1.1L-1.1,0Z",
    "M0,1L1,-.8H-1Z",
    "M-.35,-1H.35V-.35H1V.35H.35V1H-.35V.35H-1V-.35H-.35Z",
    "M1,0L-.8,1V-1Z",
    "M-1,0L.8,1V-1Z",
    "M-1,-1H1L-1,1H1Z",
]
# The page's filter drops a row of data that names a hidden model in one of these.
MODEL_FIELDS = ("model", "model_a", "model_b")
PANEL = {"width": 225, "height": 160}
_LARGE_PANEL = {"width": 460, "height": 240}
_MOST_TICKS = 9
_TICK_STEPS = (2, 4, 5, 10, 20, 50, 1000)
CONFIG = {
    "view": {"stroke": None},
    "axis": {"gridColor": "#eeeeee", "titleFontWeight": "normal", "domainColor": "#999999"},
    "legend": {
        "orient": "top",
        "columns": 4,
        "labelLimit": 320,
        "symbolStrokeWidth": 1.5,
        "symbolOpacity": 1,
    },
    "title": {"fontSize": 13, "anchor": "start"},
}


def split_panels(spec: Spec) -> list[Spec]:
    """Splits a figure into its panels."""
    return list(spec.get("concat") or spec.get("vconcat") or [spec])


def data(table: pd.DataFrame, columns: Iterable[str]) -> Spec:
    """Makes a spec's inline data from these columns, and from those that the model filter reads."""
    model_columns = [name for name in MODEL_FIELDS if name in table]
    names = list(dict.fromkeys([*columns, *model_columns]))
    return {"values": json.loads(table[names].to_json(orient="records", double_precision=5))}


def quantitative(field: str, title: str | None, **extra: Any) -> Spec:
    """Makes the encoding of a quantitative field. `extra` are further keys of the encoding."""
    return {"field": field, "type": "quantitative", "title": title, **extra}


def tooltips(**titles: str) -> list[Spec]:
    """Makes a tooltip with a row for each `field="Title"`."""
    return [{"field": field, "title": title} for field, title in titles.items()]


def category_encoding(field: str, names: Iterable[str], values: Sequence[object]) -> Spec:
    """Makes an encoding that gives each name the next of `values`, such as colours or dashes.

    If there are more names than values, the values repeat.
    """
    domain = list(names)
    scale = {"domain": domain, "range": list(islice(cycle(values), len(domain)))}
    return {"field": field, "title": None, "scale": scale}


def colours(field: str, names: Iterable[str]) -> Spec:
    """Makes an encoding that gives each name the next colour of the palette."""
    return category_encoding(field, names, PALETTE)


def panels(specs: Sequence[Spec], columns: int = 4) -> Spec:
    """Joins panels into a figure. One or two small panels are enlarged to fill the row."""
    sized = []
    for spec in specs:
        is_enlarged = len(specs) <= 2 and spec.get("width") == PANEL["width"]
        sized.append(spec | _LARGE_PANEL if is_enlarged else spec)
    return {"concat": sized, "columns": columns}


def with_separate_legends(spec: Spec) -> Spec:
    """Gives each panel of a figure a colour scale and a legend of its own."""
    return spec | {"resolve": {"scale": {"color": "independent", "fill": "independent"}}}


def ticks(layers: Iterable[int], most: int = _MOST_TICKS) -> list[int]:
    """Picks at most `most` layers to label on an axis, at a round step."""
    numbers = sorted({int(layer) for layer in layers})
    if len(numbers) <= most:
        return numbers
    span = numbers[-1] - numbers[0]
    step = next(step for step in _TICK_STEPS if span < step * most)
    return [layer for layer in range(numbers[0], numbers[-1] + 1) if layer % step == 0]


def layer_axis(layers: Iterable[int], field: str = "layer") -> Spec:
    """Makes a continuous axis of layers, with half a layer's margin at each end."""
    numbers = sorted({int(layer) for layer in layers})
    scale = {"domain": [numbers[0] - 0.5, numbers[-1] + 0.5], "nice": False, "zero": False}
    axis = {"values": ticks(numbers), "format": "d", "labelOverlap": True, "labelFlush": False}
    return quantitative(field, "layer", axis=axis, scale=scale)


def count_axis(counts: pd.Series, title: str) -> Spec:
    """Makes a logarithmic axis for a column of counts, with a tick at each."""
    axis = {"values": sorted(set(counts.tolist())), "format": "d", "labelOverlap": True}
    scale = {"type": "log", "base": 2, "padding": 8, "nice": False}
    return quantitative(str(counts.name), title, axis=axis, scale=scale)


def score_axis(metric: str, changed: str = "", field: str = "value", title: str = "") -> Spec:
    """Makes an axis of scores, in the unit that the text uses.

    Args:
        metric: That of the scores.
        changed: For an axis of differences, the words that begin its title, such as "gain in".
            Such an axis always includes zero.
        field: The column of the scores.
        title: Replaces the title that is made from the metric.
    """
    axis: Spec = {"tickCount": 5}
    if is_share(metric):
        axis["labelExpr"] = "format(100 * datum.value, '~g')"
    title = title or axis_title(metric, changed)
    return quantitative(field, title, axis=axis, scale={"zero": bool(changed)})


def interval_encoding(axis: Spec, channel: str = "y") -> Spec:
    """Makes the encodings of a mark that spans each row's interval along an axis."""
    return {channel: axis | {"field": "ci_low"}, f"{channel}2": {"field": "ci_high"}}
