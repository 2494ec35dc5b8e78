"""Panels of the page that show scores along an axis, which is usually that of the layers.

Their tooltips list every line's score at the x that the reader points at. Vega cannot do that, so
each panel passes the rows of its tooltip to the page's scripts in `usermeta`.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pipeline.report import charts
from pipeline.report.charts import Spec
from pipeline.report.estimate import Estimate
from pipeline.report.wording import CHANCE
from pipeline.stats.conventions import ALPHA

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
_VERDICT_NAMES = {
    1: "significant gain",
    -1: "significant loss",
    0: "not significant after correction",
}
_VERDICT_COLOURS = [charts.GAIN_COLOUR, charts.LOSS_COLOUR, "#c4c4c4"]


def tooltip_texts(rows: pd.DataFrame, metric: str, changed: str = "") -> list[str]:
    """Writes each row's `value` for a tooltip, with its interval if it has one.

    Args:
        rows: Scores, with or without the columns `ci_low` and `ci_high`.
        metric: That of all the scores.
        changed: Any text, if the values are differences.
    """
    interval = ("ci_low", "ci_high") if "ci_low" in rows and "ci_high" in rows else ()
    estimates = Estimate.from_column(rows, "value", interval, metric, bool(changed))
    return [str(estimate) for estimate in estimates]


def tooltip_lines(rows: pd.DataFrame, x_axis: Spec) -> Spec:
    """Makes `usermeta` from rows with `name` and `said`. A row with no x is listed at every x."""
    rows = rows.assign(x=rows[x_axis["field"]])
    lines = charts.data(rows, ["x", "name", "said"])["values"]
    return {"lines": lines, "along": x_axis["title"] or ""}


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
        layers.append({"mark": "rule", "encoding": charts.interval_encoding(y)})
    tooltip_rows = rows.assign(name=rows["series"], said=tooltip_texts(rows, metric, changed))
    return {
        "title": title,
        **charts.PANEL,
        "data": charts.data(rows, ["series", x["field"], "value", *interval]),
        "encoding": {"x": x, "color": charts.colours("series", series)},
        "layer": layers,
        "usermeta": tooltip_lines(tooltip_rows, x),
    }


def with_level(panel: Spec, value: float) -> Spec:
    """Adds to a `line_panel` a grey line across it, such as that of chance."""
    across = {"x": {"value": 0}, "x2": {"value": "width"}, "color": {"value": charts.GREY}}
    level = {
        "data": {"values": [{"value": float(value)}]},
        "mark": "rule",
        "encoding": across | panel["layer"][0]["encoding"],
    }
    return panel | {"layer": [level, *panel["layer"]]}


def with_chance_lines(panel: Spec, rows: pd.DataFrame, metric: str) -> Spec:
    """Adds to a `line_panel` a dashed line at the `chance` of each `series` of its rows.

    Series that all have the same chance share one grey line.
    """
    levels = rows.dropna(subset="chance").drop_duplicates("series")
    levels = levels.assign(value=levels["chance"], name=f"{CHANCE} " + levels["series"])
    encoding = {"x": {"value": 0}, "x2": {"value": "width"}} | panel["layer"][0]["encoding"]
    if levels["value"].nunique() == 1:
        levels = levels[:1].assign(name=CHANCE)
        encoding["color"] = {"value": charts.GREY}
    lines = {
        "data": charts.data(levels, ["series", "value"]),
        "mark": {"type": "rule", "strokeDash": [4, 3]},
        "encoding": encoding,
    }
    levels = levels.assign(x=None, said=tooltip_texts(levels[["value"]], metric))
    tooltip_rows = panel["usermeta"]["lines"] + charts.data(levels, ["x", "name", "said"])["values"]
    usermeta = panel["usermeta"] | {"lines": tooltip_rows}
    return panel | {"layer": [lines, *panel["layer"]], "usermeta": usermeta}


def difference_panel(title: str, tests: pd.DataFrame, changed: str) -> Spec:
    """Draws a bar for each layer's difference, coloured by the verdict of its corrected test.

    The whiskers are not corrected, so the figure's caption needs `CORRECTION_NOTE`.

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
        name=difference_verdicts(tests).map(_VERDICT_NAMES),
    )
    x = charts.layer_axis(rows["layer"])
    y = charts.score_axis(metric, changed)
    texts = [f"{text}, interval not corrected" for text in tooltip_texts(rows, metric, changed)]
    bars = {
        "x": x | {"field": "left"},
        "x2": {"field": "right"},
        "y": y,
        "y2": {"datum": 0},
        "color": charts.category_encoding("name", _VERDICT_NAMES.values(), _VERDICT_COLOURS),
    }
    return {
        "title": title,
        **charts.PANEL,
        "data": charts.data(rows, ["layer", "left", "right", "value", "ci_low", "ci_high", "name"]),
        "layer": [
            {"mark": "rect", "encoding": bars},
            {"mark": "rule", "encoding": {"x": x, **charts.interval_encoding(y)}},
            # A difference of zero has no bar, so a dot shows that it was measured.
            {"mark": {"type": "circle", "size": 8, "color": "black"}, "encoding": {"x": x, "y": y}},
        ],
        "usermeta": tooltip_lines(rows.assign(said=texts), x),
    }


def difference_verdicts(tests: pd.DataFrame) -> pd.Series:
    """Gives each paired test's verdict: 1 for a significant gain, −1 for such a loss, or else 0."""
    return np.sign(tests["difference"]).where(tests["significant"].astype(bool), 0).astype(int)


def margin_verdicts(best: pd.DataFrame) -> pd.Series:
    """Gives 1 for a score significantly above its baselines, −1 for one below, or else 0."""
    return np.sign(best["margin"]).where(best["margin_q"] < ALPHA, 0).astype(int)


CHOSEN = "chosen layer"
