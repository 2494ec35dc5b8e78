"""Draws the figures `heads` and `neurons` of `report.paper`."""

import pandas as pd

from pipeline.analyses.components.presentation.sections import RING_NOTE, head_ramp
from pipeline.errors import InputError
from pipeline.report.component_map import paper_maps
from pipeline.report.paper.captions import describe_scope, name_metrics
from pipeline.report.paper.line_figure import (
    BANDS_NOTE,
    BEST_BASELINE,
    CaptionedFigure,
    line_figure,
)
from pipeline.report.paper.selection import Selection
from pipeline.report.wording import CHANCE


def heads_figure(selection: Selection) -> CaptionedFigure:
    """Draws a map of layers by heads for each task and model, all on one scale."""
    selection.refuse_metric()
    needs = "an entry under `components`, and `heads` among `embed.sites`"
    cells = selection.select_rows(selection.tables["heads"], needs)
    if cells["metric"].nunique() > 1:
        raise InputError(
            "its tasks have different metrics, which one scale cannot show. Name `tasks`."
        )
    titles = selection.name_rows(cells, "task", "model", "corpus", "unit")
    cells = cells.assign(panel=titles, row=cells["head"], row_title="head")
    caption = (
        f"Test {name_metrics(cells)} of a probe of each head{describe_scope(selection, cells)}."
    )
    return paper_maps(selection, cells, head_ramp(cells)), caption, RING_NOTE


def neurons_figure(selection: Selection) -> CaptionedFigure:
    """Draws the score against k, with a panel for each task and a line for each model."""
    selection.refuse_metric()
    needs = "an entry under `components`, and `neurons` among `embed.sites`"
    rows = selection.select_rows(selection.tables["sparse_probes"], needs)
    rows = rows.assign(
        panel=selection.name_tasks(rows), series=selection.name_series(rows), changed=""
    )
    rows["layer"] = rows["k"]
    panels = rows.drop_duplicates("panel")
    baselines = panels.assign(line=BEST_BASELINE, value=panels["baseline_value"])
    chance = panels.assign(line=CHANCE, value=panels["chance"])
    levels = pd.concat([baselines, chance]).dropna(subset="value")
    svg = line_figure(selection, rows, levels, counted="neurons (k)")
    caption = (
        f"Test {name_metrics(rows)} of a probe of the k neurons whose class means differ most"
        f"{describe_scope(selection, rows)}."
    )
    return svg, caption, BANDS_NOTE
