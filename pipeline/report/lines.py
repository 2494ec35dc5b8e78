"""Panels of the page that show scores along an axis, which is usually that of the layers.

Their tooltips list every line's score at the x that the reader points at. Vega cannot do that, so
each panel passes the rows of its tooltip to page.js in `usermeta`.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pipeline.report import charts
from pipeline.report.charts import Spec
from pipeline.report.estimate import Estimate
from pipeline.store.scores import ALPHA

CHOSEN = "chosen layer"
# Each gives the lengths of its dashes and gaps in turn. The first is a solid line.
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
_VERDICT_NAMES = {1: "significant gain", -1: "significant loss", 0: "not significant"}
_VERDICT_COLOURS = [charts.GAIN, charts.LOSS_COLOUR, "#c4c4c4"]
_POINT = {"type": "point", "opacity": 1, "strokeWidth": 1.2}


def said(rows: pd.DataFrame, metric: str, changed: str = "") -> list[str]:
    """Writes each row's `value` for a tooltip, with its interval if it has one.

    Args:
        rows: Scores, with or without the columns `ci_low` and `ci_high`.
        metric: That of all the scores.
        changed: Any text, if the values are differences.
    """
    interval = ("ci_low", "ci_high") if "ci_low" in rows and "ci_high" in rows else ()
    estimates = Estimate.from_column(rows, "value", interval, metric, bool(changed))
    return [str(estimate) for estimate in estimates]


def _tooltip(rows: pd.DataFrame, x_axis: Spec) -> Spec:
    """Makes `usermeta` from rows with `name` and `said`. A row with no x is listed at every x."""
    rows = rows.assign(x=rows[x_axis["field"]])
    lines = charts.data(rows, ["x", "name", "said"])["values"]
    return {"lines": lines, "along": x_axis["title"] or ""}


def curve_panel(
    title: str,
    metric: str,
    rows: pd.DataFrame,
    series: Sequence[str],
    probes: Sequence[str],
    baselines: Sequence[str],
) -> Spec:
    """Draws probes' scores by layer, with a horizontal line for each baseline.

    The three lists are those of the whole figure, so that all its panels share their styles.

    Args:
        title: The panel's title.
        metric: That of the scores.
        rows: Scores with their intervals and a `layer`. Each has a `series`, a `line` that names a
            probe or a baseline, and whether its layer is `chosen`.
        series: Each gets a colour.
        probes: Each gets a dash. Only the first gets bands, and rings on the chosen layers.
        baselines: Each gets a shape.
    """
    rows = rows.assign(said=said(rows, metric))
    curves = rows[rows["line"].isin(probes)]
    baseline_rows = rows[rows["line"].isin(baselines)].drop_duplicates("line")
    # A baseline belongs to no model, so the page's filter must not hide it.
    baseline_rows = baseline_rows.drop(columns="model")
    axes = {"x": charts.layer_axis(curves["layer"]), "y": charts.score_axis(metric)}
    shape = charts.keyed("line", baselines, charts.SHAPES)
    shape["scale"]["domain"].append(CHOSEN)
    shape["scale"]["range"].append(charts.RING)
    layers = _baseline_layers(baseline_rows, baselines, axes, shape)
    layers += _curve_layers(curves, series, probes, axes, shape)

    names = curves["series"]
    if len(probes) > 1:
        names = names + ", " + curves["line"]
    texts = curves["said"].where(~curves["chosen"], curves["said"] + ", chosen")
    tooltip_rows = [
        curves.assign(name=names, said=texts),
        baseline_rows.assign(name=baseline_rows["line"], layer=None),
    ]
    return {
        "title": title,
        **charts.PANEL,
        "layer": [layer for layer in layers if layer["data"]["values"]],
        "usermeta": _tooltip(pd.concat(tooltip_rows), axes["x"]),
    }


def _baseline_layers(
    rows: pd.DataFrame, baselines: Sequence[str], axes: Spec, shape: Spec
) -> list[Spec]:
    """Draws each baseline as a grey line with one mark on it, each at a different x.

    Dashes would not tell them apart, since two dashed lines that coincide make a third pattern.
    """
    fractions = [(baselines.index(name) + 1) / (len(baselines) + 1) for name in rows["line"]]
    marks = rows.assign(layer=np.interp(fractions, (0, 1), axes["x"]["scale"]["domain"]))
    return [
        {
            "data": charts.data(rows, ["value"]),
            "mark": {"type": "rule", "color": "#999999"},
            "encoding": {"y": axes["y"]},
        },
        {
            "data": charts.data(marks, ["line", "layer", "value"]),
            "mark": _POINT | {"color": charts.GREY, "fill": "white", "size": 36},
            "encoding": axes | {"shape": shape},
        },
    ]


def _curve_layers(
    curves: pd.DataFrame, series: Sequence[str], probes: Sequence[str], axes: Spec, shape: Spec
) -> list[Spec]:
    """Draws the first probe's bands, every probe's line, and the rings on the chosen layers."""
    colour = charts.colours("series", series)
    dash = charts.keyed("line", probes, DASHES)
    dash["legend"] = {"symbolType": "stroke", "symbolSize": 600} if len(probes) > 1 else None
    first_probe = curves[curves["line"] == probes[0]]
    bands = first_probe.dropna(subset="ci_low")
    rings = first_probe[first_probe["chosen"]].assign(line=CHOSEN)
    return [
        {
            "data": charts.data(bands, ["series", "layer", "ci_low", "ci_high"]),
            "mark": {"type": "area", "opacity": 0.13},
            "encoding": {"x": axes["x"], **charts.between(axes["y"]), "color": colour},
        },
        {
            "data": charts.data(curves, ["series", "line", "layer", "value"]),
            "encoding": axes | {"color": colour},
            "layer": [
                {"mark": {"type": "line", "strokeWidth": 1.5}, "encoding": {"strokeDash": dash}},
                {"mark": {"type": "circle", "size": 12, "opacity": 1}},
            ],
        },
        {
            "data": charts.data(rings, ["series", "line", "layer", "value"]),
            "mark": _POINT | {"size": 90},
            "encoding": axes | {"color": colour, "shape": shape},
        },
    ]


def line_panel(
    title: str,
    rows: pd.DataFrame,
    series: Sequence[str],
    metric: str,
    changed: str = "",
    x: Spec | None = None,
    y_title: str = "",
) -> Spec:
    """Draws a line for each series, with whiskers if the rows have intervals.

    Args:
        title: The panel's title.
        rows: Each has a `series`, a `value`, and the field of the x axis.
        series: Those of the whole figure, in the order of their colours.
        metric: That of the scores.
        changed: For differences, the words that begin the y axis's title, such as "gain in".
        x: The x axis. The default is one of the rows' `layer`.
        y_title: Replaces the title that is made from the metric.
    """
    x = x or charts.layer_axis(rows["layer"])
    y = charts.score_axis(metric, changed, title=y_title)
    interval = [name for name in ("ci_low", "ci_high") if name in rows]
    layers: list[Spec] = [{"mark": {"type": "line", "point": True}, "encoding": {"y": y}}]
    if interval:
        layers.append({"mark": "rule", "encoding": charts.between(y)})
    tooltip_rows = rows.assign(name=rows["series"], said=said(rows, metric, changed))
    return {
        "title": title,
        **charts.PANEL,
        "data": charts.data(rows, ["series", x["field"], "value", *interval]),
        "encoding": {"x": x, "color": charts.colours("series", series)},
        "layer": layers,
        "usermeta": _tooltip(tooltip_rows, x),
    }


def difference_panel(title: str, tests: pd.DataFrame, changed: str) -> Spec:
    """Draws a bar for each layer's difference, coloured by the verdict of its corrected test.

    Args:
        title: The panel's title.
        tests: Paired tests in one metric, one for each `layer_a`.
        changed: The words that begin the y axis's title, such as "gain in".
    """
    metric = tests["metric"].iloc[0]
    rows = tests.assign(
        layer=tests["layer_a"],
        left=tests["layer_a"] - 0.4,
        right=tests["layer_a"] + 0.4,
        value=tests["difference"],
        name=sides(tests).map(_VERDICT_NAMES),
    )
    x = charts.layer_axis(rows["layer"])
    y = charts.score_axis(metric, changed)
    bars = {
        "x": x | {"field": "left"},
        "x2": {"field": "right"},
        "y": y,
        "y2": {"datum": 0},
        "color": charts.keyed("name", _VERDICT_NAMES.values(), _VERDICT_COLOURS),
    }
    return {
        "title": title,
        **charts.PANEL,
        "data": charts.data(rows, ["layer", "left", "right", "value", "ci_low", "ci_high", "name"]),
        "layer": [
            {"mark": "rect", "encoding": bars},
            {"mark": "rule", "encoding": {"x": x, **charts.between(y)}},
            # A difference of zero has no bar, so a dot shows that it was measured.
            {"mark": {"type": "circle", "size": 8, "color": "black"}, "encoding": {"x": x, "y": y}},
        ],
        "usermeta": _tooltip(rows.assign(said=said(rows, metric, changed)), x),
    }


def sides(tests: pd.DataFrame) -> pd.Series:
    """Gives each paired test's verdict: 1 for a significant gain, −1 for such a loss, or else 0."""
    return np.sign(tests["difference"]).where(tests["significant"].astype(bool), 0).astype(int)


def margin_sides(best: pd.DataFrame) -> pd.Series:
    """Gives 1 for a score significantly above its baselines, −1 for one below, or else 0."""
    return np.sign(best["margin"]).where(best["margin_q"] < ALPHA, 0).astype(int)
