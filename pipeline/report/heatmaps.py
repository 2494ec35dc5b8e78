"""Panels of coloured cells."""

import math
from collections.abc import Sequence

import pandas as pd

from pipeline.analyses.probing.presentation.series import in_order
from pipeline.report import charts
from pipeline.report.charts import Spec
from pipeline.report.wording import is_share, level, metric_name

# Each is monotone in lightness, so it reads in greyscale too.
BLUES = ["#f7fbff", "#c6dbef", "#6baed6", "#2171b5", "#08306b"]
VIRIDIS = ["#440154", "#3b528b", "#21918c", "#5ec962", "#fde725"]
_MOST_CLASSES = 20
OTHERS = "(all others)"
_FLAT = {"labelAngle": 0, "labelOverlap": True, "labelSeparation": 3, "ticks": False}


def ramp(
    field: str, low: float, high: float, colours: Sequence[str], ends: Sequence[str] = ()
) -> Spec:
    """`ends` name the two ends in the legend."""
    high = high if high > low else low + 1
    stops = [low + (high - low) * at / (len(colours) - 1) for at in range(len(colours))]
    scale = {"domain": stops, "range": list(colours), "clamp": True, "interpolate": "rgb"}
    ends = ends or [f"{end:zg}".replace("-", "−") for end in (low, high)]
    labels = f"datum.index ? '{ends[1]}' : '{ends[0]}'"
    legend = {"values": [low, high], "labelExpr": labels, "direction": "horizontal"}
    return charts.number(field, None, scale=scale, legend=legend, usermeta={"ends": list(ends)})


def ink(test: str) -> Spec:
    return {"condition": {"test": test, "value": "white"}, "value": "black"}


def layer_columns(layers: pd.Series, title: str | None = "layer", most: int = 14) -> Spec:
    axis = _FLAT | {"values": charts.ticks(layers, most), "domain": False}
    return {"field": layers.name, "type": "ordinal", "title": title, "axis": axis}


def overview_panel(title: str, cells: pd.DataFrame) -> Spec:
    """Task against layer, coloured by `reach`, with a ring where `chosen`."""
    tasks = {"domain": False, "ticks": False, "labelPadding": 4, "labelLimit": 130}
    ring = {"type": "point", "size": 60, "opacity": 1, "strokeWidth": 1.5, "fill": None}
    return {
        "title": title,
        "width": 300,
        "height": 19 * cells["task"].nunique(),
        "data": charts.data(cells, ["task", "layer", "reach", "chosen", "said", "floor"]),
        "encoding": {
            "x": layer_columns(cells["layer"]),
            "y": {"field": "task", "title": None, "sort": [*cells["task"].unique()], "axis": tasks},
            "tooltip": charts.tooltips(task="Task", layer="Layer", said="Score", floor="Chance"),
        },
        "layer": [
            {
                "mark": {"type": "rect", "stroke": "white", "strokeWidth": 0.5},
                "encoding": {"fill": ramp("reach", 0, 1, BLUES, ("chance", "perfect"))},
            },
            {
                "transform": [{"filter": "datum.chosen"}],
                "mark": ring,
                "encoding": {"stroke": ink("datum.reach > 0.55")},
            },
        ],
    }


def similarity_ramp(values: pd.Series) -> Spec:
    return ramp("value", min(0, math.floor(10 * values.min()) / 10), 1, VIRIDIS)


def similarity_heatmap(
    title: str, measure: str, cells: pd.DataFrame, stacks: Sequence[str], side: int
) -> Spec:
    """A block for each two stacks, `side` pixels in all. Rows are the first argument."""
    block = side // len(stacks)
    header = {"labelLimit": block, "labelPadding": 3}
    tooltip = charts.tooltips(stack_a="Row", layer_a="Its layer")
    tooltip += [*charts.tooltips(stack_b="Column", layer_b="At layer")]
    tooltip += [charts.number("value", measure, format=".3f")]
    tooltip += charts.tooltips(floor="Noise floor") if "floor" in cells else []
    facets = {
        channel: {"field": field, "title": None, "sort": list(stacks), "header": header}
        for channel, field in (("row", "stack_a"), ("column", "stack_b"))
    }
    return {
        "title": title,
        "data": charts.data(cells.dropna(subset="value"), [tip["field"] for tip in tooltip]),
        "facet": facets,
        "spacing": 6,
        "resolve": {"scale": {"x": "independent", "y": "independent"}},
        "spec": {
            "width": block,
            "height": block,
            "mark": {"type": "rect", "aria": False},
            "encoding": {
                "x": layer_columns(cells["layer_b"], None, 7),
                "y": layer_columns(cells["layer_a"], None, 7),
                "color": similarity_ramp(cells["value"]),
                "tooltip": tooltip,
            },
        },
        "usermeta": {"canvas": True},
    }


def series_panel(title: str, scores: pd.DataFrame) -> Spec:
    """Training step against layer."""
    metric = scores["metric"].iloc[0]
    scores = scores.assign(said=[level(value, metric) for value in scores["value"]])
    low, high = scores["value"].min(), scores["value"].max()
    said = metric_name(metric) if is_share(metric) else "Score"
    return {
        "title": title,
        **charts.PANEL,
        "data": charts.data(scores, ["step", "layer", "value", "said"]),
        "mark": "rect",
        "encoding": {
            "x": {"field": "step", "type": "ordinal", "title": "training step"},
            "y": layer_columns(scores["layer"], most=7) | {"sort": "descending"},
            "color": ramp("value", low, high, VIRIDIS, (level(low, metric), level(high, metric))),
            "tooltip": charts.tooltips(model="Model", step="Step", layer="Layer", said=said),
        },
    }


def _how_chosen(sizes: pd.Series) -> str:
    """Which labels a matrix keeps. `sizes` are their numbers of test examples, falling."""
    if sizes.nunique() == 1:
        return "the first by name"
    last_shown, first_left_out = sizes.iloc[_MOST_CLASSES - 2 : _MOST_CLASSES]
    return "the commonest" if last_shown > first_left_out else "by frequency and then by name"


def confusion_panel(title: str, counts: pd.DataFrame) -> Spec:
    """Label against answer, coloured by the share of the label's examples."""
    sizes = counts.groupby("gold")["examples"].sum()[in_order(counts["gold"])]
    sizes = sizes.sort_values(ascending=False, kind="stable")
    classes = in_order([*counts["gold"], *counts["predicted"]])
    if len(classes) > _MOST_CLASSES:
        classes = in_order(sizes.index[: _MOST_CLASSES - 1])
        if len(classes) < len(sizes):
            title += f": only {len(classes)} of its {len(sizes)} labels, {_how_chosen(sizes)}"
        # Among the others, a right answer would look like one between two of them.
        counts = counts[counts["gold"].isin(classes)]
        answers = counts["predicted"].where(counts["predicted"].isin(classes), OTHERS)
        counts = counts.assign(predicted=answers)
    cells = counts.groupby(["gold", "predicted"], as_index=False)["examples"].sum()
    share = cells["examples"] / cells["gold"].map(sizes)
    cells = cells.assign(share=share, said=[level(own, "accuracy") for own in share])
    answers = classes + sorted(set(cells["predicted"]) - set(classes))
    step = 34 if len(classes) <= 6 else 20
    axis = {"ticks": False, "labelLimit": 110, "labelPadding": 3}
    slanted = {"labelAngle": 0 if len(classes) <= 3 else -60}
    return {
        "title": title,
        "width": max(200, 22 * len(answers)),
        "height": step * len(classes),
        "data": charts.data(cells, cells.columns),
        "encoding": {
            "x": {
                "field": "predicted",
                "title": "probe's answer",
                "scale": {"domain": answers},
                "axis": axis | slanted,
            },
            "y": {"field": "gold", "title": "label", "scale": {"domain": classes}, "axis": axis},
            "tooltip": charts.tooltips(
                gold="Label", predicted="Probe's answer", examples="Examples", said="Of that label"
            ),
        },
        "layer": [
            {"mark": "rect", "encoding": {"fill": ramp("share", 0, 1, BLUES, ("0%", "100%"))}},
            {
                "mark": {"type": "text", "fontSize": 9},
                "encoding": {"text": {"field": "examples"}, "color": ink("datum.share > 0.55")},
            },
        ],
        "usermeta": {"least": 19 * len(answers) + 100},
    }
