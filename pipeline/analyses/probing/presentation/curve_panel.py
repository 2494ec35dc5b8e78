"""The panel of a task's scores by layer, with its baselines and its chosen layers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pipeline.report import charts
from pipeline.report.charts import Spec
from pipeline.report.lines import CHOSEN, DASHES, tooltip_lines, tooltip_texts

_POINT = {"type": "point", "opacity": 1, "strokeWidth": 1.2}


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
    rows = rows.assign(said=tooltip_texts(rows, metric))
    curves = rows[rows["line"].isin(probes)]
    baseline_rows = rows[rows["line"].isin(baselines)].drop_duplicates("line")
    # A baseline belongs to no model, so the page's filter must not hide it.
    baseline_rows = baseline_rows.drop(columns="model")
    axes = {"x": charts.layer_axis(curves["layer"]), "y": charts.score_axis(metric)}
    shape = charts.category_encoding("line", baselines, charts.SHAPES)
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
        "usermeta": tooltip_lines(pd.concat(tooltip_rows), axes["x"]),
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
    dash = charts.category_encoding("line", probes, DASHES)
    dash["legend"] = {"symbolType": "stroke", "symbolSize": 600} if len(probes) > 1 else None
    first_probe = curves[curves["line"] == probes[0]]
    bands = first_probe.dropna(subset="ci_low")
    rings = first_probe[first_probe["chosen"]].assign(line=CHOSEN)
    return [
        {
            "data": charts.data(bands, ["series", "layer", "ci_low", "ci_high"]),
            "mark": {"type": "area", "opacity": 0.13},
            "encoding": {"x": axes["x"], **charts.interval_encoding(axes["y"]), "color": colour},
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
