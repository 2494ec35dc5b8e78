"""Panels of scores along an axis, as a rule that of the layers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pipeline.report import charts
from pipeline.report.charts import Spec
from pipeline.report.wording import change, level
from pipeline.store.scores import ALPHA

CHOSEN = "chosen layer"
DASHES: list[list[float]] = [
    [1, 0],
    [5, 2],
    [1.5, 2],
    [8, 2, 1.5, 2],
    [11, 3],
    [3, 5],
    [6, 2, 1, 2, 1, 2],
    [1, 5],
]
_VERDICTS = {1: "significant gain", -1: "significant loss", 0: "not significant"}


def said(rows: pd.DataFrame, metric: str, changed: str = "") -> list[str]:
    """Each row's value, with its interval if it has one."""
    ends = rows.reindex(columns=["value", "ci_low", "ci_high"]).astype(float).to_numpy().tolist()
    return [(change if changed else level)(value, metric, low, high) for value, low, high in ends]


def _tooltip(rows: pd.DataFrame, x: Spec) -> Spec:
    """A row without an x is listed at each."""
    lines = charts.data(rows.assign(x=rows[x["field"]]), ["x", "name", "said"])["values"]
    return {"lines": lines, "along": x["title"] or ""}


def curve_panel(
    title: str,
    metric: str,
    rows: pd.DataFrame,
    series: Sequence[str],
    probes: Sequence[str],
    baselines: Sequence[str],
) -> Spec:
    """Curves by `series` and `line`, one of `probes`; and a level where `line` is a baseline.

    The three lists are the whole figure's. `chosen` marks the rows that get a ring.
    """
    rows = rows.assign(said=said(rows, metric))
    curves = rows[rows["line"].isin(probes)]
    first = curves[curves["line"] == probes[0]]
    levels = rows[rows["line"].isin(baselines)].drop_duplicates("line").drop(columns="model")
    x, y = charts.layer_axis(curves["layer"]), charts.score_axis(metric)
    dash = charts.keyed("line", probes, DASHES)
    dash["legend"] = {"symbolType": "stroke", "symbolSize": 600} if len(probes) > 1 else None
    shape = charts.keyed("line", baselines, charts.SHAPES)
    shape["scale"]["domain"].append(CHOSEN)
    shape["scale"]["range"].append(charts.RING)
    colour = charts.colours("series", series)
    # Dashes that coincide would make a third pattern, so baselines differ by a mark on their line.
    place = [(baselines.index(name) + 1) / (len(baselines) + 1) for name in levels["line"]]
    marked = levels.assign(layer=np.interp(place, (0, 1), x["scale"]["domain"]))
    point = {"type": "point", "opacity": 1, "strokeWidth": 1.2}
    layers: list[Spec] = [
        {
            "data": charts.data(levels, ["value"]),
            "mark": {"type": "rule", "color": "#999999"},
            "encoding": {"y": y},
        },
        {
            "data": charts.data(marked, ["line", "layer", "value"]),
            "mark": point | {"color": charts.GREY, "fill": "white", "size": 36},
            "encoding": {"x": x, "y": y, "shape": shape},
        },
        {
            "data": charts.data(
                first.dropna(subset="ci_low"),
                ["series", "layer", "ci_low", "ci_high"],
            ),
            "mark": {"type": "area", "opacity": 0.13},
            "encoding": {"x": x, **charts.between(y), "color": colour},
        },
        {
            "data": charts.data(curves, ["series", "line", "layer", "value"]),
            "encoding": {"x": x, "y": y, "color": colour},
            "layer": [
                {"mark": {"type": "line", "strokeWidth": 1.5}, "encoding": {"strokeDash": dash}},
                {"mark": {"type": "circle", "size": 12, "opacity": 1}},
            ],
        },
        {
            "data": charts.data(
                first[first["chosen"]].assign(line=CHOSEN), ["series", "line", "layer", "value"]
            ),
            "mark": point | {"size": 90},
            "encoding": {"x": x, "y": y, "color": colour, "shape": shape},
        },
    ]
    named = curves["series"] + (", " + curves["line"] if len(probes) > 1 else "")
    ringed = curves["said"].where(~curves["chosen"], curves["said"] + ", chosen")
    listed = [
        curves.assign(name=named, said=ringed),
        levels.assign(name=levels["line"], layer=None),
    ]
    return {
        "title": title,
        **charts.PANEL,
        "layer": [layer for layer in layers if layer["data"]["values"]],
        "usermeta": _tooltip(pd.concat(listed), x),
    }


def line_panel(
    title: str,
    rows: pd.DataFrame,
    series: Sequence[str],
    metric: str,
    changed: str = "",
    x: Spec | None = None,
    y_title: str = "",
) -> Spec:
    """A line a `series`, with whiskers where the rows have intervals."""
    x, y = x or charts.layer_axis(rows["layer"]), charts.score_axis(metric, changed, title=y_title)
    bounds = [name for name in ("ci_low", "ci_high") if name in rows]
    layers: list[Spec] = [{"mark": {"type": "line", "point": True}, "encoding": {"y": y}}]
    if bounds:
        layers.append({"mark": "rule", "encoding": charts.between(y)})
    return {
        "title": title,
        **charts.PANEL,
        "data": charts.data(rows, ["series", x["field"], "value", *bounds]),
        "encoding": {"x": x, "color": charts.colours("series", series)},
        "layer": layers,
        "usermeta": _tooltip(rows.assign(name=rows["series"], said=said(rows, metric, changed)), x),
    }


def sides(tests: pd.DataFrame) -> pd.Series:
    """1 for a significant gain, −1 for a significant loss, and else 0."""
    return np.sign(tests["difference"]).where(tests["significant"].astype(bool), 0).astype(int)


def difference_panel(title: str, tests: pd.DataFrame, changed: str) -> Spec:
    """Bars by `layer_a`, coloured by the corrected test."""
    metric = tests["metric"].iloc[0]
    rows = tests.assign(
        layer=tests["layer_a"], value=tests["difference"], name=sides(tests).map(_VERDICTS)
    )
    x, y = charts.layer_axis(rows["layer"]), charts.score_axis(metric, changed)
    rows = rows.assign(left=rows["layer"] - 0.4, right=rows["layer"] + 0.4)
    bars = {
        "x": x | {"field": "left"},
        "x2": {"field": "right"},
        "y": y,
        "y2": {"datum": 0},
        "color": charts.keyed(
            "name", _VERDICTS.values(), [charts.GAIN, charts.LOSS_COLOUR, "#c4c4c4"]
        ),
    }
    return {
        "title": title,
        **charts.PANEL,
        "data": charts.data(rows, "layer left right value ci_low ci_high name".split()),
        "layer": [
            {"mark": "rect", "encoding": bars},
            {"mark": "rule", "encoding": {"x": x, **charts.between(y)}},
            # A difference of zero has no bar.
            {"mark": {"type": "circle", "size": 8, "color": "black"}, "encoding": {"x": x, "y": y}},
        ],
        "usermeta": _tooltip(rows.assign(said=said(rows, metric, changed)), x),
    }


def margin_sides(best: pd.DataFrame) -> pd.Series:
    """1 where a lead over the baselines is shown, −1 where a deficit is, and else 0."""
    return np.sign(best["margin"]).where(best["margin_q"] < ALPHA, 0).astype(int)
