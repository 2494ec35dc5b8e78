"""The page's first screen: a heatmap of every task and layer for each model."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.probing.presentation.families import grouped_by_family, task_families
from pipeline.analyses.probing.presentation.heatmaps import overview_panel
from pipeline.analyses.probing.presentation.series import (
    first_probes,
    quoted_curves,
    several_layers_note,
)
from pipeline.analyses.probing.presentation.views import group_by_view, is_first_view
from pipeline.report import charts
from pipeline.report.blocks import Figure, Section
from pipeline.report.estimate import Estimate
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_CAPTION = (
    "How well a linear probe reads each task from each layer, on held-out examples. A ring marks "
    "the chosen layer."
)
# One or two panels are widened to this many pixels, to fill the row.
_WIDE_PANEL = 480


def overview_cells(curves: pd.DataFrame) -> pd.DataFrame:
    """Adds what a heatmap needs to those rows of `quoted_curves` that have a score.

    Returns:
        The rows with `reach`, the share of the way from chance to a perfect score, and with two
        texts for the tooltip: `said` for the score and `floor` for chance.
    """
    curves = curves.dropna(subset="value")
    reach = (curves["value"] - curves["chance"]) / (1 - curves["chance"])
    rows = list(curves.itertuples())
    return curves.assign(
        reach=reach.fillna(0).clip(0, 1),
        said=[Estimate.from_row(row).with_metric() for row in rows],
        floor=[str(Estimate.from_row(row, "chance")) for row in rows],
    )


def overview_sections(study: StudyResults, tables: Tables) -> Iterator[Section]:
    """Draws the linear probe's scores in the first view of each model."""
    if tables["probes"].empty:
        return
    curves = first_probes(quoted_curves(tables))
    cells = overview_cells(curves[is_first_view(curves)])
    panels = []
    for view, view_cells in group_by_view(cells):
        families = task_families(study, view.corpus, view.unit)
        panel = overview_panel(view.heading(study), grouped_by_family(view_cells, families))
        panels.append(panel | {"usermeta": {"models": [view.model]}})
    if not panels:
        return
    if len(panels) <= 2:
        panels = [panel | {"width": _WIDE_PANEL} for panel in panels]
    caption = _CAPTION + several_layers_note(tables)
    figure = Figure("tasks_by_layer", caption, charts.panels(panels, columns=3))
    yield Section("Overview", blocks=[figure])
