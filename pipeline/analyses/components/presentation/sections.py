"""The section on heads and neurons: maps and sparse probes, beside each task's curve by layer."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.analyses.components.presentation.findings import describe_stability
from pipeline.analyses.components.stored import TASK_KEYS
from pipeline.analyses.generation.presentation.wording import shown_prompt
from pipeline.analyses.probing.presentation.beside import linear_curves, sites_panel
from pipeline.analyses.probing.presentation.views import rows_where
from pipeline.report import charts
from pipeline.report.blocks import Figure, Section
from pipeline.report.charts import Spec
from pipeline.report.component_map import map_panel
from pipeline.report.correction import CORRECTION_NOTE
from pipeline.report.estimate import Estimate
from pipeline.report.heatmaps import BLUES, ramp
from pipeline.report.lines import line_panel, tooltip_texts, with_level
from pipeline.report.table import Table
from pipeline.report.wording import site_name
from pipeline.store.scores import Tables

RING_NOTE = "A ring marks the head that was chosen without the test rows, or that of each fold."
_INTRODUCTION = (
    "A probe shows what can be read from a head or a few neurons. It does not show that the model "
    "uses them. Blocks count from 1, and heads and neurons from 0."
)
_SHOWN_CHARACTERS = 200
_NEURONS_WITHOUT_TEXTS = 10
_SHOWN_TABLES = {
    "best_heads": (
        "The best heads, ranked without the test rows. With folds, each ranks them for itself, so "
        "a score is that of the rank. The head beside it is the one that most folds put there.",
        "task model rank layer head folds_agree metric value ci_low ci_high baseline margin "
        "margin_low margin_high above_chance",
    ),
    "sparse_probes": (
        "The probes of k neurons, and the share of those that a resample chooses too.",
        "task model k metric value ci_low ci_high overlap baseline margin margin_low margin_high "
        "above_chance",
    ),
}


def component_sections(tables: Tables) -> Iterator[Section]:
    """Gives one section, with a figure for each task and model."""
    tasks = pd.concat([tables[name][TASK_KEYS] for name in _SHOWN_TABLES]).drop_duplicates()
    if tasks.empty:
        return
    section = Section("Heads and neurons", [_INTRODUCTION])
    curves = linear_curves(tables)
    for number, task in enumerate(tasks.to_dict("records"), start=1):
        # A task's name is users' text, and so stays out of the names of files.
        name = f"{task['corpus']}_{task['model']}_task_{number}"
        section.blocks.append(_figure(name, task, tables, rows_where(curves, **task)))
        texts = rows_where(tables["neuron_texts"], **task)
        neurons = rows_where(tables["neurons"], **task)
        # Noise has first neurons too, and their texts would invite a story.
        if rows_where(tables["sparse_probes"], **task)["above_chance"].any():
            section.blocks.append(_neuron_table(name, task, neurons, texts))
    for name, (caption, columns) in _SHOWN_TABLES.items():
        if len(tables[name]):
            shown = ["corpus"] * (tasks["corpus"].nunique() > 1) + columns.split()
            caption += f" {CORRECTION_NOTE}"
            section.blocks.append(Table.of_scores(name, caption, tables[name], shown, folded=True))
    yield section


def head_ramp(cells: pd.DataFrame) -> Spec:
    """Makes the colours of scores in one metric, from chance to the best head's."""
    metric = cells["metric"].iloc[0]
    chance = Estimate(cells["chance"].min(), metric)
    # Stretching the colours over a few points would make noise look like a pattern.
    best = Estimate(max(cells["value"].max(), (1 + chance.value) / 2), metric)
    return ramp("value", chance.value, best.value, BLUES, (str(chance), str(best)))


def _figure(name: str, task: dict[str, Any], tables: Tables, curves: pd.DataFrame) -> Figure:
    sites = list(curves["site"].unique())
    panels = [sites_panel(curves, sites)]
    caption = (
        f"{task['task']} in {task['model']} ({task['pooling']}): test scores with 95% intervals. "
        "Grey lines are at chance."
    )
    heads = rows_where(tables["heads"], **task)
    if len(heads):
        cells = heads.assign(row=heads["head"], said=tooltip_texts(heads, heads["metric"].iloc[0]))
        panels.append(map_panel("A probe of each head", cells, head_ramp(cells), "head"))
        caption += f" The map's colours start at chance. {RING_NOTE}"
    sparse = rows_where(tables["sparse_probes"], **task)
    if len(sparse):
        rows = sparse.assign(series=site_name("neurons"))
        series = [site_name(site) for site in sites]
        x = charts.count_axis(rows["k"], "neurons (k)")
        metric, chance = rows[["metric", "chance"]].iloc[0]
        panel = line_panel("A probe of k neurons", rows, series, metric, x=x)
        panels.append(with_level(panel, chance))
    spec = charts.with_separate_legends(charts.panels(panels, columns=3))
    return Figure(f"{name}_components", caption, spec, (task["model"],))


def _neuron_table(
    name: str, task: dict[str, Any], neurons: pd.DataFrame, texts: pd.DataFrame
) -> Table:
    """Lists the first neurons, each with the examples on which it is most active."""
    rows = []
    count = texts["rank"].max() if len(texts) else _NEURONS_WITHOUT_TEXTS
    for neuron in neurons[:count].itertuples():
        row: dict[str, Any] = {
            "Neuron": f"layer {neuron.layer} neuron {neuron.neuron}",
            "Higher for": _higher_for(neuron),
            "In resamples": describe_stability(neuron),
        }
        examples = texts[texts["rank"] == neuron.rank]
        for example in examples.itertuples():
            text = shown_prompt(example.text)
            text = text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"
            activation = Estimate(example.activation, "activation")
            rows.append(row | {"Activation": activation, "Label": example.label, "Text": text})
            row = dict.fromkeys(row, "")
        if examples.empty:
            rows.append(row)
    caption = f"The first neurons of {task['model']} for {task['task']}"
    caption += ", and the texts on which each fires most." if len(texts) else "."
    cells = pd.DataFrame(rows)
    return Table(f"{name}_neurons", caption, cells, models=(task["model"],), folded=True)


def _higher_for(neuron: Any) -> str:
    """Says on which examples a neuron is more active, given its row of neurons.csv."""
    if not neuron.marks:
        return "higher labels" if neuron.difference > 0 else "lower labels"
    return neuron.marks if neuron.difference > 0 else f"all but {neuron.marks}"
