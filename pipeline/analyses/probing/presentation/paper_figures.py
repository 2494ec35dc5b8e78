"""The probes' figures for `report.paper`."""

import math

import pandas as pd

from pipeline.analyses.probing.presentation.data_section import projected_points
from pipeline.analyses.probing.presentation.overview import overview_cells
from pipeline.analyses.probing.presentation.paper_rows import PROBED, gain_rows, score_rows
from pipeline.analyses.probing.presentation.scatter import label_colours, scatter_panel
from pipeline.analyses.probing.presentation.series import (
    PLACE,
    first_probes,
    is_first_pooling,
    probe_keys,
    several_rings,
)
from pipeline.analyses.probing.projection.stored import MAX_POINTS
from pipeline.errors import InputError
from pipeline.report import charts
from pipeline.report.heatmaps import confusion_panel, overview_panel
from pipeline.report.legends import legend
from pipeline.report.paper.captions import described, metrics_named
from pipeline.report.paper.choice import Choice
from pipeline.report.paper.curves import BANDS_NOTE, BEST_BASELINE, Drawn, line_figure
from pipeline.report.paper.sheet import COLOURS, FONT_SIZE, Line, columns_for, sheet
from pipeline.report.text_width import text_width
from pipeline.report.wording import CHANCE, spoken
from pipeline.stats.conventions import is_baseline


def scores_figure(choice: Choice) -> Drawn:
    rows = score_rows(choice)
    rows = rows.assign(panel=choice.tasks(rows), series=choice.series(rows), changed="")
    places = rows[[*PLACE, "metric", "panel"]].drop_duplicates()
    probes = choice.tables["probes"]
    floors = probes[probes["condition"].map(is_baseline) & (probes["metric"] != "rmse")]
    floors = floors.merge(places).dropna(subset="value")
    floors = floors.assign(line=floors["condition"].map(spoken))
    best = floors.sort_values("value", kind="stable").drop_duplicates("panel", keep="last")
    chance = floors[floors["line"] == CHANCE].drop_duplicates("panel")
    levels = pd.concat([best[best["line"] != CHANCE].assign(line=BEST_BASELINE), chance])
    caption = f"Test {metrics_named(rows)} of probes by layer{described(choice, rows)}."
    return line_figure(choice, rows, levels), caption, BANDS_NOTE + several_rings(choice.tables)


def mlp_figure(choice: Choice) -> Drawn:
    rows = gain_rows(choice)
    rows = rows.assign(
        panel=choice.tasks(rows),
        series=choice.series(rows),
        value=rows["difference"],
        changed="gain in",
    )
    caption = f"The MLP probe's score less the linear probe's{described(choice, rows)}."
    return line_figure(choice, rows), caption, "Bands are paired 95% intervals, and not corrected."


_ROW = 11
_LEAST_MATRIX = 90


def overview_figure(choice: Choice) -> Drawn:
    choice.no_metric()
    rows = overview_cells(score_rows(choice))
    rows = rows.assign(task=choice.tasks(rows))
    panels = [
        overview_panel(title, own) | {"height": _ROW * own["task"].nunique()}
        for title, own in rows.groupby(choice.series(rows), sort=False)
    ]
    for panel in panels:
        panel["encoding"]["x"]["title"] = choice.label("layer")
        panel["encoding"]["y"]["axis"]["labelLimit"] = 0
        panel["layer"][1]["mark"] |= {"size": 20, "strokeWidth": 0.9}
    names = max(text_width(task, FONT_SIZE) for task in rows["task"])
    _require_room(choice, names + 50)
    least = names + 110
    caption = f"Test scores of probes by task and layer{described(choice, rows)}."
    note = (
        "Shades give the share of the way from chance to a perfect score. A ring marks the chosen "
        f"layer.{several_rings(choice.tables)}"
    )
    return sheet(panels, legend(panels), choice.settings.points, least), caption, note


def confusion_figure(choice: Choice) -> Drawn:
    choice.no_metric()
    rows = choice.rows(choice.tables["confusion"], "a task with classes")
    rows = rows.assign(title=choice.tasks(rows) + ": " + choice.series(rows))
    for column in ("gold", "predicted"):
        rows[column] = choice.names(rows, column)
    panels = [confusion_panel(title, own) for title, own in rows.groupby("title", sort=False)]
    least = 0.0
    for panel in panels:
        answers, classes = (panel["encoding"][axis]["scale"]["domain"] for axis in "xy")
        panel["height"] = (_ROW + 2) * len(classes)
        panel["layer"][1]["mark"]["fontSize"] = FONT_SIZE
        cell = text_width(str(rows["examples"].max()), FONT_SIZE) + 2
        names = max(text_width(name, FONT_SIZE) for name in classes)
        is_flat = (names + 4) * len(answers) + names + 20 <= _LEAST_MATRIX
        panel["encoding"]["x"]["axis"]["labelAngle"] = 0 if is_flat else -90
        for axis in "xy":
            panel["encoding"][axis]["axis"]["labelLimit"] = 0
            panel["encoding"][axis]["title"] = choice.label(panel["encoding"][axis]["title"])
        least = max(least, cell * len(answers) + names + 20, _LEAST_MATRIX)
    _require_room(choice, least)
    caption = f"Answers of the linear probe at the chosen layer{described(choice, rows)}."
    note = "Numbers count test examples, and shades give their share of the row."
    return sheet(panels, legend(panels), choice.settings.points, least), caption, note


def components_figure(choice: Choice) -> Drawn:
    choice.no_metric()
    best = first_probes(choice.tables["best_layers"])
    best = best[is_first_pooling(best)]
    keys = [key for key in probe_keys(best) if key != "probe"]
    points = projected_points(choice.study)
    if len(points) and len(best):
        points = points.merge(best[keys if choice.settings.layers else [*keys, "layer"]])
    # Only each model's first pooling and site are projected.
    points = choice.rows(points, PROBED, {"poolings": "", "sites": ""})
    if len(tasks := points[PLACE].drop_duplicates()) > 1:
        raise InputError("its colours are one task's labels. Name one under `tasks`.")
    kind = choice.tables["tasks"].merge(tasks)["kind"].item()
    if kind == "classification":
        points["label"] = choice.names(points, "label")
    colour = label_colours(points["label"], kind, COLOURS)
    groups = points.groupby([choice.series(points), "layer"], sort=False)
    _, room = columns_for(len(groups), choice.settings.points, 70)
    panels = [_scatter(choice, name, own, colour, room) for (name, _), own in groups]
    scale = colour["scale"]
    classes = map(Line, scale["domain"], scale["range"], [()] * len(charts.SHAPES), charts.SHAPES)
    shown = list(classes) if kind == "classification" else legend(panels)
    caption = (
        f"Vectors of {choice.label(tasks['task'].item())} on their first two principal "
        f"components{described(choice, points)}."
    )
    note = (
        f"Up to {MAX_POINTS} are drawn, and each neuron is standardised. An axis gives its "
        "component's share of the variance."
    )
    return sheet(panels, shown, choice.settings.points, 70), caption, note


def _require_room(choice: Choice, least: float) -> None:
    if least > choice.settings.points:
        needed = math.ceil(least / 72 * 2.54)
        raise InputError(f"it needs a `width` of {needed}cm, or shorter names under `labels`.")


def _scatter(
    choice: Choice, name: str, points: pd.DataFrame, colour: charts.Spec, room: int
) -> charts.Spec:
    first = points.iloc[0]
    title = f"{name}, {choice.label('layer')} {first['layer']}"
    panel = scatter_panel(title, points, colour, first["layer"])
    panel["height"] = min(room - 14, 150)
    panel["mark"]["size"] = 8
    for axis, share in (("x", "first_share"), ("y", "second_share")):
        panel["encoding"][axis]["title"] = f"{first[share]:.0%}"
    if "type" not in colour:
        panel["encoding"]["shape"] = charts.keyed("label", colour["scale"]["domain"], charts.SHAPES)
    return panel
