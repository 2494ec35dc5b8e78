"""Erasure and steering: what probes read, and what the model does, on one layer axis."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.usage.presentation.findings import behaviour_name
from pipeline.analyses.usage.stored import BEFORE, ERASE, ERASED, FRESH, RANDOM, STEER
from pipeline.report import charts
from pipeline.report.blocks import Figure, Section
from pipeline.report.lines import line_panel
from pipeline.report.table import Table
from pipeline.store.scores import Tables

_TEXT = (
    "A concept is decodable at a layer where its probe is above chance, and beats a constant "
    "answer by a corrected test. It is used where it is decodable, and erasing it from that one "
    "layer, while the model runs, harms the model more than erasing random labels does.",
    "An eraser removes the label from the rows that it was fitted on, and may leave some of it in "
    "new text. So the linear probe after erasure is a fresh one, which is trained and tested on "
    "rows that the eraser never saw.",
    "Not shown to be used is not the same as unused: the test may have too few items, erasure may "
    "be incomplete, and the model may restore the concept in later layers, or hold it in a form "
    "that is not linear.",
)
_CONDITIONS = {ERASED: "erased", RANDOM: "random labels erased", BEFORE: "as it is"}
_MLP = "erased, MLP probe"
_SERIES = [*_CONDITIONS.values(), _MLP]
_WIDE = {"width": 560, "height": 150}
# So that the layer axes lie under one another on the page.
_ALIGNED = {"minExtent": 64, "maxExtent": 64, "labelLimit": 58}
_EFFECTS = (
    "intervention model task action toward strength layer metric items unaltered "
    "change change_low change_high random excess excess_low excess_high q significant"
).split()


def usage_sections(tables: Tables) -> Iterator[Section]:
    if tables["erasure"].empty:
        return
    section, effects = Section("Decodable and used", list(_TEXT)), tables["interventions"]
    erasure = shown_readings(tables["erasure"])
    for name, readings in erasure.groupby("concept", sort=False):
        model, task = readings.iloc[0][["model", "erased"]]
        own, is_own = effects[effects["concept"] == name], readings["task"] == task
        usage = tables["usage"][tables["usage"]["concept"] == name]
        caption = (
            f"{model}, with {task} erased from one layer at a time. After erasure, the linear "
            "probe is the fresh one. Whiskers are 95% intervals."
        )
        spec = _by_layer(readings[is_own], own[own["action"] == ERASE], usage)
        section.blocks.append(Figure(f"{name}_usage", caption, spec, (model,)))
        if not is_own.all():
            caption = f"{model}: how the linear probes of other tasks change when {task} is erased."
            spec = _other_tasks(readings[~is_own & (readings["condition"] != BEFORE)])
            section.blocks.append(Figure(f"{name}_other_tasks", caption, spec, (model,)))
        for intervention, steered in own[own["action"] == STEER].groupby("intervention"):
            toward = steered["toward"].iloc[0]
            aim = "higher values" if pd.isna(toward) else toward
            caption = (
                f"{model}, steered by its probe of {task}: {behaviour_name(steered.iloc[0])}. "
                f"A positive strength steers toward {aim}, and a negative one away. It is in "
                "standard deviations of the training vectors along the probe's direction."
            )
            spec = _steering(steered)
            section.blocks.append(Figure(f"{intervention}_steering", caption, spec, (model,)))
    # Its changes are in the metric of the behaviour, and stand in the next table.
    usage = tables["usage"].assign(metric=tables["usage"]["probe_metric"])
    verdicts = usage.drop(columns=["change", "excess", "probe_metric"])
    for name, caption, cells in (
        ("usage", "Decodable and used, by layer", verdicts),
        ("interventions", "Each effect, beside its random controls", effects[_EFFECTS]),
        ("erasure", "The probes before and after erasure", erasure),
    ):
        if len(cells):
            section.blocks.append(Table.of_scores(name, caption, cells, folded=True))
    yield section


def shown_readings(erasure: pd.DataFrame) -> pd.DataFrame:
    """Without the erased task's linear probe that was trained on the eraser's own rows.

    That probe is at chance by construction, and would read as proof that the label is gone.
    """
    is_plain = erasure["probe"] == erasure.groupby("concept")["probe"].transform("first")
    is_erased = (erasure["task"] == erasure["erased"]) & (erasure["condition"] == ERASED)
    return erasure[~(is_plain & is_erased)]


def beside_controls(effects: pd.DataFrame, own: str, control: str) -> pd.DataFrame:
    return pd.concat(
        effects.assign(
            series=series,
            value=effects[key],
            ci_low=effects[f"{key}_low"],
            ci_high=effects[f"{key}_high"],
        )
        for key, series in (("change", own), ("random", control))
    )


def _by_layer(readings: pd.DataFrame, effects: pd.DataFrame, usage: pd.DataFrame) -> charts.Spec:
    # As a rule, the control's curve would hide the probe's own.
    readings = readings[readings["condition"] != RANDOM]
    first, axis = readings.iloc[0], charts.layer_axis(readings["layer"])
    series = readings["condition"].replace(FRESH, ERASED).map(_CONDITIONS)
    series = series.where(readings["probe"] == first["probe"], _MLP)
    of_effects = {_CONDITIONS[ERASED], _CONDITIONS[RANDOM]} if len(effects) else set()
    shown = [name for name in _SERIES if name in {*series, *of_effects}]
    title = f"Is it decodable? The probe of {first['task']}"
    specs = [line_panel(title, readings.assign(series=series), shown, first["metric"], x=axis)]
    marks = [
        readings[readings["condition"] == BEFORE].assign(
            row="decodable", shown=lambda rows: rows["readable"]
        )
    ]
    for name, own in effects.groupby("intervention"):
        rows = beside_controls(own, _CONDITIONS[ERASED], _CONDITIONS[RANDOM])
        title = f"Is it used? The effect on {behaviour_name(own.iloc[0])}"
        specs.append(line_panel(title, rows, shown, own["metric"].iloc[0], "change in", axis))
        verdicts = usage[usage["intervention"] == name]
        marks.append(
            verdicts.assign(
                row="used" if effects["intervention"].nunique() == 1 else name,
                shown=verdicts["used"],
            )
        )
    verdicts = pd.concat(own[["row", "layer", "shown"]] for own in marks)
    for part in (part for spec in specs for part in spec["layer"]):
        part["encoding"]["y"]["axis"] |= _ALIGNED
    return {"vconcat": [_verdicts(verdicts, axis), *(spec | _WIDE for spec in specs)]}


def _verdicts(marks: pd.DataFrame, axis: charts.Spec) -> charts.Spec:
    marks = marks.assign(verdict=marks["shown"].map({True: "shown", False: "not shown"}))
    scale = {"domain": ["shown", "not shown"], "range": ["#333333", "white"]}
    return {
        "width": _WIDE["width"],
        "height": 20 * marks["row"].nunique(),
        "data": charts.data(marks, ["row", "layer", "verdict"]),
        "mark": {
            "type": "square",
            "size": 130,
            "stroke": "#333333",
            "strokeWidth": 1,
            "opacity": 1,
        },
        "encoding": {
            "x": axis,
            "y": {
                "field": "row",
                "title": "verdict",
                "sort": [*marks["row"].unique()],
                "axis": _ALIGNED,
            },
            "fill": {"field": "verdict", "title": None, "scale": scale},
            "tooltip": charts.tooltips(row="Claim", layer="Layer", verdict="Verdict"),
        },
    }


def _other_tasks(readings: pd.DataFrame) -> charts.Spec:
    rows = readings.assign(
        series=readings["condition"].map(_CONDITIONS),
        value=readings["difference"],
        ci_low=readings["difference_low"],
        ci_high=readings["difference_high"],
    )
    series = [_CONDITIONS[ERASED], _CONDITIONS[RANDOM]]
    return charts.panels(
        [
            line_panel(task, own, series, metric, "change in")
            for (task, metric), own in rows.groupby(["task", "metric"], sort=False)
        ]
    )


def _steering(effects: pd.DataFrame) -> charts.Spec:
    series = ["the probe's direction", "random directions"]
    axis, metric, specs = charts.number("strength", "strength"), effects["metric"].iloc[0], []
    for layer, own in effects.groupby("layer"):
        still = pd.DataFrame({"series": series, "strength": 0, "value": 0})
        rows = pd.concat([beside_controls(own, *series), still])
        specs.append(line_panel(f"layer {layer}", rows, series, metric, "change in", axis))
    return charts.panels(specs)
