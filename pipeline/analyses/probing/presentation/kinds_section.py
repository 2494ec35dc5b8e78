"""A section for each further kind of probe, set against the probe that it is compared with."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.probing.presentation.views import (
    SIDE_A_COLUMNS,
    ModelView,
    group_by_view,
    rows_where,
)
from pipeline.analyses.probing.stored import ProbeInfo
from pipeline.analyses.probing.study import added_probes
from pipeline.report import charts
from pipeline.report.blocks import Figure, Section
from pipeline.report.correction import CORRECTION_NOTE
from pipeline.report.lines import difference_panel
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults


def kinds_sections(study: StudyResults, tables: Tables) -> Iterator[Section]:
    """Gives a section for each added probe that was compared layer by layer."""
    for probe in added_probes(study).values():
        tests = rows_where(tables["comparisons"], comparison=probe.kind, scope="layer")
        # The MLP has a section of its own, which follows Zhou et al. 2024.
        if probe.kind == "mlp" or tests.empty:
            continue
        section = Section(f"The {probe.title}", [probe.description])
        for view, view_tests in group_by_view(tests, SIDE_A_COLUMNS):
            section.blocks.append(_difference_figure(probe, view, view_tests))
        yield section


def _difference_figure(probe: ProbeInfo, view: ModelView, tests: pd.DataFrame) -> Figure:
    """Draws a panel for each task, with a bar for the two probes' difference at each layer."""
    panels = []
    for task, task_tests in tests.groupby("task", sort=False):
        panels.append(difference_panel(task, task_tests, "difference in"))
    name = f"{view.file_prefix}_{probe.kind}_paired"
    caption = (
        f"{view.title}: the {probe.title}'s score less the {probe.compared_with} probe's, with "
        f"paired 95% intervals. {CORRECTION_NOTE}"
    )
    return Figure(name, caption, charts.panels(panels), (view.model,))
