"""The first screen: every task and layer of each model."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.probing.presentation.series import (
    first_probes,
    is_first_pooling,
    quoted_curves,
    several_rings,
)
from pipeline.analyses.probing.study import example_noun
from pipeline.report import charts
from pipeline.report.blocks import Figure, Section
from pipeline.report.heatmaps import overview_panel
from pipeline.report.wording import level, metric_name
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

CAPTION = (
    "How well a linear probe reads each task from each layer, on held-out examples. A ring marks "
    "the chosen layer."
)


def overview_cells(curves: pd.DataFrame) -> pd.DataFrame:
    """`reach` is the share of the way from chance to a perfect score."""
    curves = curves.dropna(subset="value")
    rows = list(curves.itertuples())
    return curves.assign(
        reach=((curves["value"] - curves["chance"]) / (1 - curves["chance"])).fillna(0).clip(0, 1),
        said=[
            f"{metric_name(r.metric)} {level(r.value, r.metric, r.ci_low, r.ci_high)}" for r in rows
        ],
        floor=[level(row.chance, row.metric) for row in rows],
    )


def overview_sections(study: StudyResults, tables: Tables) -> Iterator[Section]:
    if tables["probes"].empty:
        return
    curves = first_probes(quoted_curves(tables))
    cells = overview_cells(curves[is_first_pooling(curves)])
    specs = [
        overview_panel(
            f"{model} ({pooling}) on {corpus}: {example_noun(study, corpus, unit)}s", own
        )
        | {"usermeta": {"models": [model]}}
        for (corpus, unit, model, pooling), own in cells.groupby(
            ["corpus", "unit", "model", "pooling"], sort=False
        )
    ]
    if specs:
        wide = {"width": 480} if len(specs) <= 2 else {}
        spec = charts.panels([spec | wide for spec in specs], columns=3)
        caption = CAPTION + several_rings(tables)
        yield Section("Overview", blocks=[Figure("tasks_by_layer", caption, spec)])
