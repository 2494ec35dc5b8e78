"""Conditional probing: what each layer adds to something that is already known."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.probing.presentation.findings import layer_said
from pipeline.analyses.probing.presentation.series import with_chosen_layers
from pipeline.report import charts
from pipeline.report.blocks import Figure, Finding, Section
from pipeline.report.lines import difference_panel
from pipeline.report.table import Table
from pipeline.report.wording import change, metric_name, spoken

_SHOWN = "task model pooling given metric layer alone difference ci_low ci_high q".split()


def conditional_findings(tests: pd.DataFrame) -> Iterator[Finding]:
    for row in tests.query("scope == 'best' and metric != 'information'").itertuples():
        heading = (
            f"{row.model} ({row.pooling}) on {row.corpus}: {row.unit}s, beyond {spoken(row.given)}"
        )
        verdict = "is not shown to add anything"
        if row.significant and row.difference > 0:
            verdict = f"adds to the {metric_name(row.metric)}"
        size = change(row.difference, row.metric, row.ci_low, row.ci_high)
        text = f"{row.task}: at {layer_said(row)}, the model {verdict}: {size}."
        yield Finding(heading, text, (row.model,))


def conditional_sections(tests: pd.DataFrame) -> Iterator[Section]:
    if tests.empty:
        return
    text = (
        "A linear probe reads each layer together with what is given, and another reads what is "
        "given alone. Their difference is what the layer adds. Below zero, the layer's further "
        "features cost more in noise than they bring."
    )
    section = Section("What the layers add", [text])
    by_layer = tests.query("scope == 'layer' and metric != 'information'")
    for (corpus, unit, model, pooling, given), part in by_layer.groupby(
        ["corpus", "unit", "model", "pooling", "given"], sort=False
    ):
        specs = [
            difference_panel(task, rows.rename(columns={"layer": "layer_a"}), "added")
            for (task, _), rows in part.groupby(["task", "metric"], sort=False)
        ]
        caption = f"{model} ({pooling}) on {corpus}, beyond {spoken(given)}, with 95% intervals."
        name = f"{corpus}_{unit}_{model}_{pooling}_{given}_paired"
        section.blocks.append(Figure(name, caption, charts.panels(specs), (model,)))
    best = tests.query("scope == 'best'")
    caption = "At the chosen layer. Where several are named, each fold was scored at its own."
    section.blocks.append(
        Table.of_scores("conditional", caption, with_chosen_layers(best), _SHOWN, folded=True)
    )
    yield section
