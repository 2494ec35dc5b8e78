"""The probes' panels of coloured cells: the overview, training steps and confusion matrices."""

import pandas as pd

from pipeline.report import charts
from pipeline.report.charts import Spec
from pipeline.report.estimate import Estimate
from pipeline.report.heatmaps import BLUES, VIRIDIS, contrasting_colour, layer_cell_axis, ramp
from pipeline.report.wording import is_share, metric_name, sorted_classes

OTHERS = "(all others)"
_MOST_CLASSES = 20


def overview_panel(title: str, cells: pd.DataFrame) -> Spec:
    """Draws tasks against layers, with a ring on each chosen layer.

    Args:
        title: The panel's title.
        cells: A row for each `task` and `layer`, with whether it is `chosen`. Its `reach` is the
            share of the way from chance to a perfect score, and sets the colour. The tooltip
            shows the texts `said` for the score and `floor` for chance. If the rows have a
            `family`, the tasks of each stand under its name.
    """
    task_axis = _task_axis(cells)
    ring = {"type": "point", "size": 60, "opacity": 1, "strokeWidth": 1.5, "fill": None}
    return {
        "title": title,
        "width": 300,
        "height": 19 * len(task_axis["scale"]["domain"]),
        "data": charts.data(cells, ["task", "layer", "reach", "chosen", "said", "floor"]),
        "encoding": {
            "x": layer_cell_axis(cells["layer"]),
            "y": task_axis,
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
                "encoding": {"stroke": contrasting_colour("datum.reach > 0.55")},
            },
        ],
    }


def _task_axis(cells: pd.DataFrame) -> Spec:
    """Makes an axis with a row for each task, and an empty one for the name of each family."""
    axis: Spec = {"domain": False, "ticks": False, "labelPadding": 4, "labelLimit": 130}
    labels = list(cells["task"].unique())
    if "family" in cells:
        labels = []
        headings = []
        for family, tasks in cells.groupby("family", sort=False)["task"]:
            headings.append(f"{family.capitalize()} tasks")
            labels += [headings[-1], *tasks.unique()]
        is_heading = {"field": "value", "oneOf": headings}
        bold = {"test": is_heading, "value": "bold"}
        axis["labelFontWeight"] = {"condition": bold, "value": "normal"}
    return {"field": "task", "title": None, "scale": {"domain": labels}, "axis": axis}


def training_steps_panel(title: str, scores: pd.DataFrame) -> Spec:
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
            "y": layer_cell_axis(scores["layer"], most=7) | {"sort": "descending"},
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
                "encoding": {
                    "text": {"field": "examples"},
                    "color": contrasting_colour("datum.share > 0.55"),
                },
            },
        ],
        "usermeta": {"least": 19 * len(answers) + 100},
    }
