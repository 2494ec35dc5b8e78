"""The similarity figure for `report.paper`."""

import pandas as pd

from pipeline.analyses.similarity.presentation.sections import (
    floor_range,
    floors_of,
    near_floor_sentences,
    stack_names,
    standardised_first,
)
from pipeline.analyses.similarity.stored import SIMILARITY_RESULTS
from pipeline.models.site_kinds import RESIDUAL
from pipeline.report import charts
from pipeline.report.heatmaps import layer_columns, similarity_ramp
from pipeline.report.legends import legend
from pipeline.report.paper.captions import described
from pipeline.report.paper.choice import Choice
from pipeline.report.paper.curves import Drawn
from pipeline.report.paper.sheet import FONT_SIZE, columns_for, sheet
from pipeline.report.text_width import wrapped

_LEAST_SQUARE = 100


def similarity_figure(choice: Choice) -> Drawn:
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
    measure = choice.study[SIMILARITY_RESULTS][first["corpus"]].manifest.measures[first["measure"]]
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


def _layers_of(choice: Choice, model: str, layers: pd.Series, room: int) -> charts.Spec:
    title = f"{choice.label(model)}, {choice.label('layer')}"
    return layer_columns(layers, most=7) | {"title": wrapped(title, FONT_SIZE, room)}
