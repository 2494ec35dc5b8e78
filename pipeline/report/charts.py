"""Vega-Lite specs. Users' names go in as data and titles, never as fields or expressions."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from itertools import cycle
from typing import Any

import pandas as pd

from pipeline.probes.stored import ProbeInfo

Spec = dict[str, Any]
# Okabe and Ito's colours, then Tol's: both stay apart under the common kinds of colour blindness.
PALETTE = "#0072B2 #D55E00 #009E73 #CC79A7 #E69F00 #56B4E9 #000000 #882255 #999933 #332288".split()
_DASHES = {
    "plain probe": [1, 0],
    "with MLP": [4, 2],
    "chance": [1, 3],
    "length": [9, 4],
    "words": [8, 2, 2, 2],
    "surface": [6, 2, 1, 2, 1, 2],
    "chain": [2, 1],
}
# For further kinds of probe and baseline, in turn.
_SPARE_DASHES = ([2, 4], [12, 2], [3, 2, 3, 6], [1, 6], [14, 3, 3, 3])
_BASELINE_KINDS = {
    "bag_of_words": "words",
    "word_identity": "words",
    "majority": "chance",
    "mean": "chance",
    "length_frequency": "length, frequency",
    "between_entities": "between entities",
    "second_text": "second text",
    "word_overlap": "word overlap",
    "only_covariates": "covariates",
}
_PANEL = {"width": 225, "height": 160}
_LARGE_PANEL = {"width": 460, "height": 260}
_SHOWN = {"filter": "indexof(hidden, datum.model) < 0"}


def finished(spec: Spec) -> Spec:
    """`hidden` is the list of models that the page's filter has switched off."""
    config = {
        "view": {"stroke": None},
        "axis": {"gridColor": "#eeeeee", "titleFontWeight": "normal", "domainColor": "#999999"},
        "legend": {
            "orient": "top",
            "columns": 4,
            "labelLimit": 220,
            "symbolStrokeWidth": 2,
            "symbolOpacity": 1,
        },
        "title": {"fontSize": 13, "anchor": "start"},
    }
    return spec | {
        "params": [{"name": "hidden", "value": []}],
        "config": config,
        "background": "white",
    }


def data(table: pd.DataFrame, columns: Sequence[str]) -> Spec:
    return {
        "values": json.loads(table[list(columns)].to_json(orient="records", double_precision=5))
    }


def number(field: str, title: str | None, **extra: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, **extra}


def tooltips(*fields: str) -> list[Spec]:
    return [{"field": field} for field in fields]


def colours(field: str, names: Sequence[str], title: str | None = None) -> Spec:
    return {"field": field, "title": title, "scale": {"domain": list(names), "range": PALETTE}}


def panels(specs: Sequence[Spec], columns: int = 4) -> Spec:
    """One or two small panels are enlarged to fill the row."""
    if len(specs) <= 2:
        specs = [s | _LARGE_PANEL if s.get("width") == _PANEL["width"] else s for s in specs]
    return {"concat": list(specs), "columns": columns}


def layer_axis(field: str = "layer") -> Spec:
    # Over two or three layers Vega puts ticks at halves, whatever `tickMinStep` says.
    axis = {"tickMinStep": 1, "format": "d", "labelExpr": "datum.value % 1 ? '' : datum.label"}
    return number(field, "layer", axis=axis, scale={"nice": False})


def line_kinds(table: pd.DataFrame, added: Mapping[str, ProbeInfo]) -> pd.Series:
    """How each row of probes.csv is drawn. `added` are the probes that are not plain."""
    names = {name: "with MLP" if p.kind == "mlp" else p.title for name, p in added.items()}
    own = table["probe"].map(lambda probe: names.get(probe, "plain probe"))
    return own.where(table["condition"] == "task", table["condition"].replace(_BASELINE_KINDS))


def curve_panel(
    title: str, y_title: str, rows: pd.DataFrame, series: Sequence[str], kinds: Collection[str]
) -> Spec:
    """Curves by `series` and `line`, and a level for each baseline.

    `kinds` are the figure's lines.
    """
    curves = rows[rows["condition"] == "task"]
    levels = rows[rows["condition"] != "task"].drop_duplicates("condition")
    dashes = {kind: dash for kind, dash in _DASHES.items() if kind in kinds}
    dashes |= dict(zip(sorted(set(kinds) - set(_DASHES)), cycle(_SPARE_DASHES)))
    dash = {
        "field": "line",
        "title": None,
        "scale": {"domain": list(dashes), "range": list(dashes.values())},
        "legend": {"symbolType": "stroke", "symbolSize": 600, "columns": 3}
        if len(dashes) > 1
        else None,
    }
    shown = ["series", "probe", "layer", "value", "ci_low", "ci_high"]
    y = number("value", y_title, scale={"zero": False})
    band = {
        "transform": [{"filter": "datum.line == 'plain probe'"}],
        "mark": {"type": "area", "opacity": 0.13},
        "encoding": {"y": y | {"field": "ci_low"}, "y2": {"field": "ci_high"}},
    }
    lines = {
        "data": data(curves, [*shown, "model", "line"]),
        "transform": [_SHOWN],
        "encoding": {"x": layer_axis(), "color": colours("series", series)},
        "layer": [
            *([band] if curves["ci_low"].notna().any() else []),
            {
                "mark": {"type": "line", "strokeWidth": 1.5},
                "encoding": {"y": y, "strokeDash": dash},
            },
            {
                "mark": {"type": "circle", "size": 14, "opacity": 1},
                "encoding": {"y": y, "tooltip": tooltips(*shown)},
            },
        ],
    }
    rules = {
        "data": data(levels, ["condition", "value", "line"]),
        "mark": {"type": "rule", "color": "#777777"},
        "encoding": {"y": y, "strokeDash": dash, "tooltip": tooltips("condition", "value")},
    }
    return {"title": title, **_PANEL, "layer": [rules, lines] if len(levels) else [lines]}


def line_panel(
    title: str,
    x: Spec,
    y_title: str,
    rows: pd.DataFrame,
    series: Sequence[str],
    legend: str = "top",
) -> Spec:
    """A line a `series`, with whiskers where the rows have intervals."""
    bounds = [name for name in ("ci_low", "ci_high") if name in rows]
    shown = ["series", x["field"], "value", *bounds]
    y = number("value", y_title, scale={"zero": False})
    colour = colours("series", series) | {
        "legend": {"orient": legend, "columns": 1 if legend == "right" else 3, "labelLimit": 320}
    }
    layers: list[Spec] = [{"mark": {"type": "line", "point": True}, "encoding": {"y": y}}]
    if bounds:
        layers.append(
            {"mark": "rule", "encoding": {"y": y | {"field": "ci_low"}, "y2": {"field": "ci_high"}}}
        )
    encoding = {"x": x, "color": colour, "tooltip": tooltips(*shown)}
    size = _PANEL | ({"width": 330} if legend == "right" else {})
    return {
        "title": title,
        **size,
        "data": data(rows, shown),
        "encoding": encoding,
        "layer": layers,
    }


def difference_panel(title: str, y_title: str, tests: pd.DataFrame) -> Spec:
    """Bars by layer, coloured where the corrected test is significant."""
    tests = tests.assign(
        test=tests["significant"].map({True: "significant", False: "not significant"})
    )
    shown = ["layer_a", "difference", "ci_low", "ci_high", "q"]
    scale = {"domain": ["significant", "not significant"], "range": [PALETTE[0], "#c4c4c4"]}
    x = {
        "field": "layer_a",
        "type": "ordinal",
        "title": "layer",
        "axis": {"labelAngle": 0, "labelOverlap": True},
    }
    bars = {
        "y": number("difference", y_title),
        "color": {"field": "test", "title": None, "scale": scale},
    }
    return {
        "title": title,
        **_PANEL,
        "data": data(tests, [*shown, "test"]),
        "encoding": {"x": x, "tooltip": tooltips(*shown)},
        "layer": [
            {"mark": "bar", "encoding": bars},
            {
                "mark": "rule",
                "encoding": {"y": number("ci_low", y_title), "y2": {"field": "ci_high"}},
            },
        ],
    }


def similarity_heatmap(title: str, cells: pd.DataFrame, models: Sequence[str], side: int) -> Spec:
    """A block for each two models, `side` pixels in all. Rows are the first argument."""
    axis = {
        "labelAngle": 0,
        "labelOverlap": True,
        "labelSeparation": 4,
        "ticks": False,
        "labelFontSize": 9,
    }
    # Where a model has several sites, each is a block.
    by = "model" if cells["stack_a"].equals(cells["model_a"].astype(str)) else "stack"
    shown = [f"{by}_a", "layer_a", f"{by}_b", "layer_b", "value"]
    block = side // len(models)
    lowest = min(0, math.floor(10 * cells["value"].min()) / 10)
    header = {"labelLimit": block, "labelPadding": 3}
    return {
        "title": title,
        "data": data(
            cells.dropna(subset="value"), [*dict.fromkeys([*shown, "model_a", "model_b"])]
        ),
        "transform": [
            {"filter": "indexof(hidden, datum.model_a) < 0 && indexof(hidden, datum.model_b) < 0"}
        ],
        "facet": {
            "row": {"field": f"{by}_a", "title": None, "sort": list(models), "header": header},
            "column": {"field": f"{by}_b", "title": None, "sort": list(models), "header": header},
        },
        "spacing": 6,
        "resolve": {"scale": {"x": "independent", "y": "independent"}},
        "spec": {
            "width": block,
            "height": block,
            "mark": "rect",
            "encoding": {
                "x": {"field": "layer_b", "type": "ordinal", "title": None, "axis": axis},
                "y": {"field": "layer_a", "type": "ordinal", "title": None, "axis": axis},
                "color": number("value", None, scale={"scheme": "viridis", "domain": [lowest, 1]}),
                "tooltip": tooltips(*shown),
            },
        },
    }


def series_panel(title: str, scores: pd.DataFrame) -> Spec:
    """Training step against layer."""
    return {
        "title": title,
        **_PANEL,
        "data": data(scores, ["model", "step", "layer", "value"]),
        "mark": "rect",
        "encoding": {
            "x": {"field": "step", "type": "ordinal", "title": "training step"},
            "y": {
                "field": "layer",
                "type": "ordinal",
                "sort": "descending",
                "axis": {"labelOverlap": True},
            },
            "color": number("value", None, scale={"scheme": "viridis"}),
            "tooltip": tooltips("model", "step", "layer", "value"),
        },
    }
