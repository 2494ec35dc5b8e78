"""What all Vega-Lite specs share. Users' names go in as data and titles, never as expressions.

A figure is a concatenation of panels, which the page draws one by one. A panel's `usermeta` is
for the page alone:

| Key | Holds |
|---|---|
| `models` | Those that the whole panel is about |
| `lines` | The rows of its tooltip: at each `x`, a `name` and what is `said` |
| `along` | What its x axis is called in the tooltip |
| `least` | The width below which it is shrunk whole |
| `start` | The layer at which its slider starts. Its data has a row a layer, and it filters first |
| `canvas` | Whether it has too many marks for SVG |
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
GAIN, LOSS_COLOUR, GREY = PALETTE[0], PALETTE[1], "#777777"
# As paths, so that the page's legends can draw them too.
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


def panels_of(spec: Spec) -> list[Spec]:
    return list(spec.get("concat") or spec.get("vconcat") or [spec])


def data(table: pd.DataFrame, columns: Iterable[str]) -> Spec:
    """With the models that the rows are about."""
    names = [*dict.fromkeys([*columns, *(name for name in MODEL_FIELDS if name in table)])]
    return {"values": json.loads(table[names].to_json(orient="records", double_precision=5))}


def number(field: str, title: str | None, **extra: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, **extra}


def tooltips(**titles: str) -> list[Spec]:
    """By field."""
    return [{"field": field, "title": title} for field, title in titles.items()]


def keyed(field: str, names: Iterable[str], values: Sequence[object]) -> Spec:
    """An encoding that gives each name the next of `values`."""
    domain = list(names)
    scale = {"domain": domain, "range": list(islice(cycle(values), len(domain)))}
    return {"field": field, "title": None, "scale": scale}


def colours(field: str, names: Iterable[str]) -> Spec:
    return keyed(field, names, PALETTE)


def panels(specs: Sequence[Spec], columns: int = 4) -> Spec:
    """One or two small panels are enlarged to fill the row."""
    if len(specs) <= 2:
        specs = [s | _LARGE_PANEL if s.get("width") == PANEL["width"] else s for s in specs]
    return {"concat": list(specs), "columns": columns}


def own_colours(spec: Spec) -> Spec:
    """Each panel gets a legend of its own."""
    return spec | {"resolve": {"scale": {"color": "independent"}}}


def ticks(layers: Iterable[int], most: int = _MOST_TICKS) -> list[int]:
    numbers = sorted({int(layer) for layer in layers})
    if len(numbers) <= most:
        return numbers
    step = next(n for n in (2, 4, 5, 10, 20, 50, 1000) if numbers[-1] - numbers[0] < n * most)
    return [n for n in range(numbers[0], numbers[-1] + 1) if n % step == 0]


def layer_axis(layers: Iterable[int], field: str = "layer") -> Spec:
    numbers = sorted({int(layer) for layer in layers})
    scale = {"domain": [numbers[0] - 0.5, numbers[-1] + 0.5], "nice": False, "zero": False}
    axis = {"values": ticks(numbers), "format": "d", "labelOverlap": True, "labelFlush": False}
    return number(field, "layer", axis=axis, scale=scale)


def score_axis(metric: str, changed: str = "", field: str = "value", title: str = "") -> Spec:
    """`changed` is as for `axis_title`."""
    axis: Spec = {"tickCount": 5}
    if is_share(metric):
        axis["labelExpr"] = "format(100 * datum.value, '~g')"
    title = title or axis_title(metric, changed)
    return number(field, title, axis=axis, scale={"zero": bool(changed)})


def between(axis: Spec, channel: str = "y") -> Spec:
    """The encoding of each row's interval."""
    return {channel: axis | {"field": "ci_low"}, f"{channel}2": {"field": "ci_high"}}
