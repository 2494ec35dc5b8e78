"""Panels of coloured cells, and the colour ramps and axes that they share."""

import math
from collections.abc import Sequence

import pandas as pd

from pipeline.report import charts
from pipeline.report.charts import Spec
from pipeline.report.estimate import Estimate
from pipeline.report.wording import is_share, metric_name, sorted_classes

# The lightness of each ramp runs one way, so it can be read in greyscale too.
BLUES = ["#f7fbff", "#c6dbef", "#6baed6", "#2171b5", "#08306b"]
VIRIDIS = ["#440154", "#3b528b", "#21918c", "#5ec962", "#fde725"]
OTHERS = "(all others)"
_MOST_CLASSES = 20
_UPRIGHT_LABELS = {"labelAngle": 0, "labelOverlap": True, "labelSeparation": 3, "ticks": False}


def ramp(
    field: str, low: float, high: float, colours: Sequence[str], ends: Sequence[str] = ()
) -> Spec:
    """Makes an encoding that spreads colours evenly from `low` to `high`.

    Args:
        field: The column that sets the colour.
        low: It and all values below it get the first colour.
        high: It and all values above it get the last.
        colours: The stops of the ramp.
        ends: The legend's labels for `low` and `high`, in place of the numbers. They go into an
            expression, so they must not be users' text.
    """
    high = high if high > low else low + 1
    stops = [low + (high - low) * index / (len(colours) - 1) for index in range(len(colours))]
    scale = {"domain": stops, "range": list(colours), "clamp": True, "interpolate": "rgb"}
    ends = ends or [f"{end:zg}".replace("-", "−") for end in (low, high)]
    labels = f"datum.index ? '{ends[1]}' : '{ends[0]}'"
    legend = {"values": [low, high], "labelExpr": labels, "direction": "horizontal"}
    return charts.number(field, None, scale=scale, legend=legend, usermeta={"ends": list(ends)})


def ink(test: str) -> Spec:
    """Makes a colour that is black, or white where the expression `test` finds the cell dark."""
    return {"condition": {"test": test, "value": "white"}, "value": "black"}


def layer_columns(layers: pd.Series, title: str | None = "layer", most: int = 14) -> Spec:
    """Makes an axis for a column of layers, with a cell for each and at most `most` labels."""
    axis = _UPRIGHT_LABELS | {"values": charts.ticks(layers, most), "domain": False}
    return {"field": layers.name, "type": "ordinal", "title": title, "axis": axis}


def overview_panel(title: str, cells: pd.DataFrame) -> Spec:
    """Draws tasks against layers, with a ring on each chosen layer.

    Args:
        title: The panel's title.
        cells: A row for each `task` and `layer`, with whether it is `chosen`. Its `reach` is the
            share of the way from chance to a perfect score, and sets the colour. The tooltip
            shows the texts `said` for the score and `floor` for chance.
    """
    task_axis = {"domain": False, "ticks": False, "labelPadding": 4, "labelLimit": 130}
    task_order = list(cells["task"].unique())
    ring = {"type": "point", "size": 60, "opacity": 1, "strokeWidth": 1.5, "fill": None}
    return {
        "title": title,
        "width": 300,
        "height": 19 * cells["task"].nunique(),
        "data": charts.data(cells, ["task", "layer", "reach", "chosen", "said", "floor"]),
        "encoding": {
            "x": layer_columns(cells["layer"]),
            "y": {"field": "task", "title": None, "sort": task_order, "axis": task_axis},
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
    """Makes a ramp from 0 to 1. It starts at a lower tenth if any value is negative."""
    lowest_tenth = math.floor(10 * values.min()) / 10
    return ramp("value", min(0, lowest_tenth), 1, VIRIDIS)


def similarity_heatmap(
    title: str, measure: str, cells: pd.DataFrame, stacks: Sequence[str], side: int
) -> Spec:
    """Draws layers against layers, in a block for each two stacks of layers.

    Args:
        title: The panel's title.
        measure: What the tooltip calls the value.
        cells: Each has a `value`, and perhaps a text `floor`. `stack_a` and `layer_a` give its
            row, which is the measure's first argument. `stack_b` and `layer_b` give its column.
        stacks: The order of the blocks.
        side: The pixels along one side of all the blocks together.
    """
    block_side = side // len(stacks)
    tooltip = charts.tooltips(
        stack_a="Row", layer_a="Its layer", stack_b="Column", layer_b="At layer"
    )
    tooltip.append(charts.number("value", measure, format=".3f"))
    if "floor" in cells:
        tooltip += charts.tooltips(floor="Noise floor")
    header = {"labelLimit": block_side, "labelPadding": 3}
    facet = {"title": None, "sort": list(stacks), "header": header}
    return {
        "title": title,
        "data": charts.data(cells.dropna(subset="value"), [row["field"] for row in tooltip]),
        "facet": {"row": {"field": "stack_a", **facet}, "column": {"field": "stack_b", **facet}},
        "spacing": 6,
        "resolve": {"scale": {"x": "independent", "y": "independent"}},
        "spec": {
            "width": block_side,
            "height": block_side,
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
    """Draws scores in one metric, with their training `step` against their `layer`."""
    metric = scores["metric"].iloc[0]
    estimates = Estimate.from_column(scores, metric=metric)
    scores = scores.assign(said=[str(estimate) for estimate in estimates])
    lowest = Estimate(scores["value"].min(), metric)
    highest = Estimate(scores["value"].max(), metric)
    colour = ramp("value", lowest.value, highest.value, VIRIDIS, (str(lowest), str(highest)))
    score_title = metric_name(metric) if is_share(metric) else "Score"
    return {
        "title": title,
        **charts.PANEL,
        "data": charts.data(scores, ["step", "layer", "value", "said"]),
        "mark": "rect",
        "encoding": {
            "x": {"field": "step", "type": "ordinal", "title": "training step"},
            "y": layer_columns(scores["layer"], most=7) | {"sort": "descending"},
            "color": colour,
            "tooltip": charts.tooltips(model="Model", step="Step", layer="Layer", said=score_title),
        },
    }


def confusion_panel(title: str, counts: pd.DataFrame) -> Spec:
    """Draws labels against answers, coloured by the share of the label's examples.

    Args:
        title: The panel's title. If labels have to be left out, a note on that is added.
        counts: The number of `examples` for each label `gold` and answer `predicted`.
    """
    sizes = counts.groupby("gold")["examples"].sum()[sorted_classes(counts["gold"])]
    sizes = sizes.sort_values(ascending=False, kind="stable")
    classes = sorted_classes([*counts["gold"], *counts["predicted"]])
    if len(classes) > _MOST_CLASSES:
        classes = sorted_classes(sizes.index[: _MOST_CLASSES - 1])
        if len(classes) < len(sizes):
            title += f": only {len(classes)} of its {len(sizes)} labels, {_describe_cut(sizes)}"
        # The other labels get no row. In it, a right answer would look like a confusion of two.
        counts = counts[counts["gold"].isin(classes)]
        is_shown = counts["predicted"].isin(classes)
        counts = counts.assign(predicted=counts["predicted"].where(is_shown, OTHERS))
    cells = counts.groupby(["gold", "predicted"], as_index=False)["examples"].sum()
    label_sizes = cells["gold"].map(sizes)
    shares = cells["examples"] / label_sizes
    texts = []
    for share, size in zip(shares, label_sizes, strict=True):
        texts.append(str(Estimate(share, "accuracy", size=size)))
    return _confusion_spec(title, cells.assign(share=shares, said=texts), classes)


def _describe_cut(sizes: pd.Series) -> str:
    """Says which labels a matrix keeps. `sizes` are all labels' test examples, largest first."""
    if sizes.nunique() == 1:
        return "the first by name"
    last_shown, first_left_out = sizes.iloc[_MOST_CLASSES - 2 : _MOST_CLASSES]
    return "the commonest" if last_shown > first_left_out else "by frequency and then by name"


def _confusion_spec(title: str, cells: pd.DataFrame, classes: list[str]) -> Spec:
    """Draws a row for each class, and a column for each class and each other answer."""
    answers = classes + sorted(set(cells["predicted"]) - set(classes))
    row_height = 34 if len(classes) <= 6 else 20
    axis = {"ticks": False, "labelLimit": 110, "labelPadding": 3}
    answer_axis = axis | {"labelAngle": 0 if len(classes) <= 3 else -60}
    return {
        "title": title,
        "width": max(200, 22 * len(answers)),
        "height": row_height * len(classes),
        "data": charts.data(cells, cells.columns),
        "encoding": {
            "x": {
                "field": "predicted",
                "title": "probe's answer",
                "scale": {"domain": answers},
                "axis": answer_axis,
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
