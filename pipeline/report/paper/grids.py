"""Figures of coloured cells and of points."""

import math

import pandas as pd

from pipeline.analyses.probing.presentation.data_section import projected_points
from pipeline.analyses.probing.presentation.overview import overview_cells
from pipeline.analyses.probing.presentation.scatter import label_colours, scatter_panel
from pipeline.analyses.probing.presentation.series import (
    PLACE,
    first_probes,
    is_first_pooling,
    probe_keys,
    several_rings,
)
from pipeline.analyses.probing.projection.stored import MAX_POINTS
from pipeline.analyses.similarity.presentation.sections import (
    floor_range,
    floors_of,
    near_floor_sentences,
    stack_names,
    standardised_first,
)
from pipeline.errors import InputError
from pipeline.report import charts
from pipeline.report.heatmaps import (
    confusion_panel,
    layer_columns,
    overview_panel,
    similarity_ramp,
)
from pipeline.report.legends import legend
from pipeline.report.paper.choice import Choice
from pipeline.report.paper.curves import Drawn
from pipeline.report.paper.sheet import COLOURS, FONT_SIZE, Line, columns_for, sheet
from pipeline.report.paper.sources import PROBED, described, score_rows
from pipeline.report.text_width import text_width, wrapped
from pipeline.vectors.stored import RESIDUAL

_ROW = 11
_LEAST_SQUARE = 100
_LEAST_MATRIX = 90


def overview(choice: Choice) -> Drawn:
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


def similarity(choice: Choice) -> Drawn:
    rows = choice.tables["similarity"].query("condition == 'observed'").dropna(subset="value")
    if len(rows) and choice.settings.metric:
        rows = choice.in_metric(rows, "measure")
    elif len(rows):
        rows = rows[rows["measure"] == standardised_first(rows["measure"])[0]]
    rows = rows.assign(row=stack_names(rows, "a"), column=stack_names(rows, "b"))
    if "site_a" in rows:
        rows = rows.sort_values(["site_a", "site_b"], key=lambda own: own != RESIDUAL)
    for end in "ba":
        columns = {key: f"{key[:-1]}_{end}" for key in ("models", "layers")}
        sites = {"sites": f"site_{end}"} if "site_a" in rows else {}
        rows = choice.rows(rows, "a measure under `similarity.measures`", columns | sites)
    order = choice.model_order()
    rows = rows.sort_values(["model_a", "model_b"], key=lambda own: own.map(order), kind="stable")
    stacks = list(rows["row"].unique())
    rows = rows[rows["row"].map(stacks.index) <= rows["column"].map(stacks.index)]
    # With two models or more, it is their likeness that was asked for.
    rows = rows[rows["row"] != rows["column"]] if len(stacks) > 1 else rows
    colour = similarity_ramp(rows["value"])
    groups = rows.groupby(["corpus", "unit", "row", "column"], sort=False)
    _, room = columns_for(len(groups), choice.settings.points, _LEAST_SQUARE)
    side = min(room - 25, 200)
    several = len(rows[["corpus", "unit"]].drop_duplicates()) > 1
    panels = [
        {
            "title": f"{choice.label(corpus)}: {unit}s" if several else "",
            "height": side,
            "data": charts.data(own, ["layer_a", "layer_b", "value"]),
            "mark": {"type": "rect", "strokeWidth": 0.2},
            "encoding": {
                "x": _layers_of(choice, b, own["layer_b"], side),
                "y": _layers_of(choice, a, own["layer_a"], side),
                "fill": colour,
                "stroke": colour,
            },
        }
        for (corpus, unit, a, b), own in groups
    ]
    first = rows.iloc[0]
    measure = choice.study.similarity[first["corpus"]].manifest.measures[first["measure"]]
    caption = f"{measure.title} between layers{described(choice, rows)}."
    note = _floor_note(measure.title, rows, floors_of(choice.tables["similarity"], rows))
    return sheet(panels, legend(panels), choice.settings.points, _LEAST_SQUARE), caption, note


def _floor_note(title: str, cells: pd.DataFrame, floors: pd.DataFrame) -> str:
    if floors.empty:
        return ""
    floor = (
        "The noise floor, with one side's rows shuffled, is "
        f"{floor_range(floors)} for layers of like depth."
    )
    return " ".join([floor, *near_floor_sentences(title, cells, floors)])


def confusion(choice: Choice) -> Drawn:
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


def components(choice: Choice) -> Drawn:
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


def _layers_of(choice: Choice, model: str, layers: pd.Series, room: int) -> charts.Spec:
    title = f"{choice.label(model)}, {choice.label('layer')}"
    return layer_columns(layers, most=7) | {"title": wrapped(title, FONT_SIZE, room)}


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
