"""The page's section on erasure and steering: what probes read, beside what the model does."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.usage.presentation.findings import behaviour_name
from pipeline.analyses.usage.stored import BEFORE, ERASE, ERASED, FRESH, RANDOM, STEER
from pipeline.report import charts
from pipeline.report.blocks import Figure, Section
from pipeline.report.correction import CORRECTION_NOTE
from pipeline.report.lines import line_panel
from pipeline.report.strength_panels import share_y_scale, strength_axis, with_labelled_ends
from pipeline.report.table import Table
from pipeline.store.scores import Tables

_INTRODUCTION = (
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
_ERASED_SERIES = "erased"
_RANDOM_SERIES = "random labels erased"
_BEFORE_SERIES = "as it is"
_MLP_SERIES = "erased, MLP probe"
_LEGEND_ORDER = [_ERASED_SERIES, _RANDOM_SERIES, _BEFORE_SERIES, _MLP_SERIES]
_SERIES_BY_CONDITION = {
    BEFORE: _BEFORE_SERIES,
    ERASED: _ERASED_SERIES,
    FRESH: _ERASED_SERIES,
    RANDOM: _RANDOM_SERIES,
}
_PANEL_SIZE = {"width": 560, "height": 150}
# Stacked panels give their y axes the same width, so that the layers lie under one another.
_FIXED_WIDTH_AXIS = {"minExtent": 64, "maxExtent": 64, "labelLimit": 58}
_VERDICT_COLUMNS = (
    "intervention concept model task behaviour layer metric value chance decodable harms used"
).split()
_EFFECT_COLUMNS = (
    "intervention model task action toward strength layer metric items unaltered "
    "change change_low change_high random excess excess_low excess_high q significant"
).split()


def usage_sections(tables: Tables) -> Iterator[Section]:
    """Gives the section, if the study erases any concept."""
    if tables["erasure"].empty:
        return
    probes = _without_circular_probe(tables["erasure"])
    effects = tables["interventions"]
    usage = tables["usage"]
    section = Section("Decodable and used", list(_INTRODUCTION))
    for concept, concept_probes in probes.groupby("concept", sort=False):
        concept_effects = effects[effects["concept"] == concept]
        concept_usage = usage[usage["concept"] == concept]
        section.blocks += _erasure_figures(concept, concept_probes, concept_effects, concept_usage)
        section.blocks += _steering_figures(concept_effects)

    if len(usage):
        # This table shows only the probe's scores. The changes in behaviour stand in the next one.
        usage = usage.assign(metric=usage["probe_metric"])
        caption = "Decodable and used, by layer"
        section.blocks.append(
            Table.of_scores("usage", caption, usage, _VERDICT_COLUMNS, folded=True)
        )
    if len(effects):
        caption = f"Each effect, beside its random controls. {CORRECTION_NOTE}"
        section.blocks.append(
            Table.of_scores("interventions", caption, effects, _EFFECT_COLUMNS, folded=True)
        )
    caption = f"The probes before and after erasure. {CORRECTION_NOTE}"
    section.blocks.append(Table.of_scores("erasure", caption, probes, folded=True))
    yield section


def beside_controls(effects: pd.DataFrame, effect_series: str, control_series: str) -> pd.DataFrame:
    """Turns effects into two lines to draw: the change, and the mean change of the controls."""
    lines = []
    for column, series in (("change", effect_series), ("random", control_series)):
        line = effects.assign(
            series=series,
            value=effects[column],
            ci_low=effects[f"{column}_low"],
            ci_high=effects[f"{column}_high"],
        )
        lines.append(line)
    return pd.concat(lines)


def _without_circular_probe(erasure: pd.DataFrame) -> pd.DataFrame:
    """Drops the erased task's linear probe that was trained on the eraser's own rows.

    That probe is at chance by construction, and would read as proof that the label is gone.
    """
    is_linear = erasure["probe"] == erasure.groupby("concept")["probe"].transform("first")
    is_erased = (erasure["task"] == erasure["erased"]) & (erasure["condition"] == ERASED)
    return erasure[~(is_linear & is_erased)]


def _erasure_figures(
    concept: str, probes: pd.DataFrame, effects: pd.DataFrame, usage: pd.DataFrame
) -> Iterator[Figure]:
    """Draws one concept by layer, and what erasing it costs any other tasks."""
    model = probes["model"].iloc[0]
    task = probes["erased"].iloc[0]
    is_erased_task = probes["task"] == task
    caption = (
        f"{model}, with {task} erased from one layer at a time. After erasure, the linear probe is "
        f"the fresh one. Whiskers are 95% intervals. {CORRECTION_NOTE}"
    )
    chart = _usage_chart(probes[is_erased_task], effects[effects["action"] == ERASE], usage)
    yield Figure(f"{concept}_usage", caption, chart, (model,))

    if not is_erased_task.all():
        caption = f"{model}: how the linear probes of other tasks change when {task} is erased."
        chart = _other_tasks_chart(probes[~is_erased_task & (probes["condition"] != BEFORE)])
        yield Figure(f"{concept}_other_tasks", caption, chart, (model,))


def _usage_chart(probes: pd.DataFrame, erasures: pd.DataFrame, usage: pd.DataFrame) -> charts.Spec:
    """Stacks the verdicts, the probes' scores and each intervention's effect on one layer axis."""
    # As a rule the control's curve would hide that of the probe before erasure.
    probes = probes[probes["condition"] != RANDOM]
    first = probes.iloc[0]
    series = probes["condition"].map(_SERIES_BY_CONDITION)
    probes = probes.assign(series=series.where(probes["probe"] == first["probe"], _MLP_SERIES))
    drawn_series = set(probes["series"])
    if len(erasures):
        drawn_series |= {_ERASED_SERIES, _RANDOM_SERIES}
    legend = [name for name in _LEGEND_ORDER if name in drawn_series]

    axis = charts.layer_axis(probes["layer"])
    title = f"Is it decodable? The probe of {first['task']}"
    panels = [line_panel(title, probes, legend, first["metric"], x=axis)]
    for _, effects in erasures.groupby("intervention"):
        lines = beside_controls(effects, _ERASED_SERIES, _RANDOM_SERIES)
        title = f"Is it used? The effect on {behaviour_name(effects.iloc[0])}"
        panels.append(
            line_panel(title, lines, legend, effects["metric"].iloc[0], "change in", axis)
        )
    for panel in panels:
        panel.update(_PANEL_SIZE)
        for chart_layer in panel["layer"]:
            chart_layer["encoding"]["y"]["axis"] |= _FIXED_WIDTH_AXIS
    return {"vconcat": [_verdicts_panel(probes, usage, axis), *panels]}


def _verdicts_panel(probes: pd.DataFrame, usage: pd.DataFrame, axis: charts.Spec) -> charts.Spec:
    """Draws a row of squares for each claim, filled at the layers where it is shown to hold."""
    before = probes[probes["condition"] == BEFORE]
    claims = [before[["layer"]].assign(row="decodable", is_shown=before["readable"])]
    has_one_intervention = usage["intervention"].nunique() == 1
    for intervention, rows in usage.groupby("intervention"):
        label = "used" if has_one_intervention else intervention
        claims.append(rows[["layer"]].assign(row=label, is_shown=rows["used"]))
    squares = pd.concat(claims)
    squares["verdict"] = squares["is_shown"].map({True: "shown", False: "not shown"})

    scale = {"domain": ["shown", "not shown"], "range": ["#333333", "white"]}
    return {
        "width": _PANEL_SIZE["width"],
        "height": 20 * squares["row"].nunique(),
        "data": charts.data(squares, ["row", "layer", "verdict"]),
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
                "sort": list(squares["row"].unique()),
                "axis": _FIXED_WIDTH_AXIS,
            },
            "fill": {"field": "verdict", "title": None, "scale": scale},
            "tooltip": charts.tooltips(row="Claim", layer="Layer", verdict="Verdict"),
        },
    }


def _other_tasks_chart(probes: pd.DataFrame) -> charts.Spec:
    """Draws each task's change in score, after erasing the concept and after a random label."""
    changes = probes.assign(
        series=probes["condition"].map(_SERIES_BY_CONDITION),
        value=probes["difference"],
        ci_low=probes["difference_low"],
        ci_high=probes["difference_high"],
    )
    legend = [_ERASED_SERIES, _RANDOM_SERIES]
    panels = []
    for (task, metric), rows in changes.groupby(["task", "metric"], sort=False):
        panels.append(line_panel(task, rows, legend, metric, "change in"))
    return charts.panels(panels)


def _steering_figures(effects: pd.DataFrame) -> Iterator[Figure]:
    """Draws each of one concept's interventions that steers."""
    for intervention, rows in effects[effects["action"] == STEER].groupby("intervention"):
        first = rows.iloc[0]
        aim = "higher values" if pd.isna(first["toward"]) else first["toward"]
        caption = (
            f"{first['model']}, steered by its probe of {first['task']}: {behaviour_name(first)}. "
            f"A positive strength steers toward {aim}, and a negative one away. It is in "
            "standard deviations of the training vectors along the probe's direction. All "
            "layers are on one scale, and whiskers are 95% intervals."
        )
        yield Figure(f"{intervention}_steering", caption, _steering_chart(rows), (first["model"],))


def _steering_chart(effects: pd.DataFrame) -> charts.Spec:
    """Draws the change in behaviour against the strength, with a panel for each layer."""
    legend = ["the probe's direction", "random directions"]
    axis = strength_axis(effects["strength"])
    metric = effects["metric"].iloc[0]
    # A strength of zero changes nothing, so both lines pass through the origin.
    origin = pd.DataFrame({"series": legend, "strength": 0, "value": 0})
    panels = []
    for layer, rows in effects.groupby("layer"):
        lines = pd.concat([beside_controls(rows, *legend), origin])
        panels.append(line_panel(f"layer {layer}", lines, legend, metric, "change in", axis))
    share_y_scale(panels)
    toward = effects["toward"].iloc[0]
    ends = (f"away from {toward}", f"toward {toward}")
    if pd.isna(toward):
        ends = ("toward lower values", "toward higher values")
    return charts.panels([with_labelled_ends(panel, *ends) for panel in panels])
