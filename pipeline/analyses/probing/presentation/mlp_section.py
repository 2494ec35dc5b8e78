"""The section on probes with and without the MLP.

It opens with the verdicts. The rest follows Zhou et al. 2024: their Figure 2 for the gain at each
layer, their Table 2 for the two probes' scores side by side, and their Table 3 for clustering.
"""

from collections.abc import Iterator
from math import nan
from typing import NamedTuple

import pandas as pd

from pipeline.analyses.probing.presentation.families import (
    grouped_by_family,
    panel_title,
    task_families,
)
from pipeline.analyses.probing.presentation.mlp_verdicts import gains_table, verdict_note
from pipeline.analyses.probing.presentation.views import (
    SIDE_A_COLUMNS,
    ModelView,
    group_by_view,
    rows_where,
)
from pipeline.analyses.probing.stored import PROBE_RESULTS
from pipeline.report import charts
from pipeline.report.blocks import Figure, Fold, Note, Section
from pipeline.report.correction import CORRECTION_NOTE
from pipeline.report.estimate import Estimate
from pipeline.report.lines import difference_panel, difference_verdicts
from pipeline.report.table import Cell, Table
from pipeline.report.wording import join_with_and, metric_name, probe_name
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

# Each group of families gets a table. The first two are the halves of the paper's Table 2.
_FAMILY_GROUPS = (("surface", "syntactic"), ("semantic",), ("other",))
_INTRODUCTION = (
    "The figures give the MLP probe's score less the linear probe's. Sensitivity is the "
    "standard deviation of that gain over layers. For classes, the tables give both scores, ± "
    "the standard deviation over seeds where seeds matter, and mark one that is significantly "
    "better."
)
# A study with more panels of gains than this starts with them folded.
_MOST_OPEN_PANELS = 4
_PAPER_PROTOCOL_NOTE = (
    "Adam trains both probes alike, for a few epochs, so the MLP can gain by merely "
    "learning faster. The exact linear probe shows how far a linear one can get."
)
_CLUSTERING_CAPTION = (
    "NMI of k-means on test vectors, against a task's classes and against task identity "
    "within a group. Each task has its own MLP, which alone can reveal task identity: "
    "compare with the untrained MLPs. Noise has a high NMI where classes are many and "
    "small, and an adjusted score of 0"
)


class _ProbeColumn(NamedTuple):
    """One of the columns that a task has in a table of both probes."""

    probe: str
    csv_title: str
    """The column's title in the paper's layout."""
    winning_side: int
    """The sign of the MLP's gain at which this probe is the better one, or 0 if it is untested."""


def mlp_sections(study: StudyResults, tables: Tables) -> Iterator[Section]:
    """Gives the section, if the MLP probe was compared layer by layer."""
    tests = rows_where(tables["comparisons"], comparison="mlp", scope="layer")
    if tests.empty:
        return
    section = Section("With and without the MLP")
    tests_by_view = {}
    mlp_tests = rows_where(tables["comparisons"], comparison="mlp")
    for view, view_tests in group_by_view(mlp_tests, SIDE_A_COLUMNS):
        # Gains are tested from layer 1 up, so a model that has only a layer 0 has none.
        if not view_tests["scope"].eq("layer").any():
            continue
        view_families = task_families(study, view.corpus, view.unit)
        tests_by_view[view] = grouped_by_family(view_tests, view_families)
        section.blocks.append(verdict_note(view, tests_by_view[view]))
    manifests = [results.manifest for results in study[PROBE_RESULTS].values()]
    if any(manifest.settings.protocol == "paper" for manifest in manifests):
        section.blocks.append(Note(_PAPER_PROTOCOL_NOTE))
    section.blocks.append(gains_table(tests_by_view))

    families = {}
    for manifest in manifests:
        for task in manifest.tasks:
            families[task.name] = task.family or "other"

    by_layer: list[Note | Figure | Table] = [Note(_INTRODUCTION)]
    for view, view_tests in tests_by_view.items():
        layer_tests = rows_where(view_tests, scope="layer")
        by_layer.append(_gain_figure(view, layer_tests, tables))
        by_layer += _score_tables(view, layer_tests, tables, families)
    panel_count = len(tests.drop_duplicates([*SIDE_A_COLUMNS, "task"]))
    folded = panel_count > _MOST_OPEN_PANELS
    section.blocks.append(Fold("The MLP's gain at each layer", by_layer, folded))
    clustering = tables["clustering"]
    if len(clustering):
        columns = [column for column in clustering if column != "examples"]
        table = Table.of_scores("clustering", _CLUSTERING_CAPTION, clustering, columns)
        section.blocks.append(table)
    yield section


def _gain_figure(view: ModelView, tests: pd.DataFrame, tables: Tables) -> Figure:
    """Draws a panel for each task, with a bar for the MLP's gain at each layer."""
    sensitivities = view.select(tables["layer_sensitivity"]).set_index("task")["sensitivity"]
    panels = []
    for task, task_tests in tests.groupby("task", sort=False):
        metric = task_tests["metric"].iloc[0]
        sensitivity = Estimate(sensitivities.get(task, nan), metric, is_difference=True)
        title = panel_title(task_tests)
        if pd.notna(sensitivity.value):
            title += f", sensitivity {sensitivity.magnitude()}"
        panels.append(difference_panel(title, task_tests, "gain in"))
    caption = (
        f"{view.title}: the MLP's gain at each layer, with paired 95% intervals. {CORRECTION_NOTE}"
    )
    return Figure(f"{view.file_prefix}_mlp_gain", caption, charts.panels(panels), (view.model,))


def _score_tables(
    view: ModelView, tests: pd.DataFrame, tables: Tables, families: dict[str, str]
) -> Iterator[Table]:
    """Sets both probes' scores side by side for each group of families. Regressions are left out.

    Args:
        view: The view that the tables are about.
        tests: That view's tests of the MLP's gain, by task and layer.
        tables: All the tables of scores.
        families: The family of each task of the study.
    """
    keys = ["task", "metric"]
    compared = tests.loc[tests["metric"] != "r2", keys].drop_duplicates()
    scores = rows_where(view.select(tables["probes"]), condition="task").merge(compared, on=keys)
    tasks = rows_where(tables["tasks"], corpus=view.corpus, unit=view.unit)
    classes = tasks.set_index("task")["classes"]
    for group in _FAMILY_GROUPS:
        names = [task for task in scores["task"].unique() if families[task] in group]
        if not names:
            continue
        group_families = {task: families[task] for task in names}
        cells, documented_csv = _side_by_side(group_families, scores, tests, classes)
        yield Table(
            name=f"mlp_{view.file_prefix}_{group[0]}".replace(" ", "_"),
            caption=f"{view.title}: both probes on {join_with_and(names)}",
            cells=cells,
            models=(view.model,),
            folded=True,
            documented_csv=documented_csv,
        )


def _side_by_side(
    families: dict[str, str], scores: pd.DataFrame, tests: pd.DataFrame, classes: pd.Series
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Lays out scores with a row for each layer, and a column for each task and probe.

    Args:
        families: The tasks to show, each with its family.
        scores: One view's rows of probes.csv, in the metrics that were compared.
        tests: That view's tests of the MLP's gain, by task and layer.
        classes: The number of classes of each task.

    Returns:
        The cells of the page's table, and the same scores as fractions in the paper's layout.
    """
    layers = sorted(scores["layer"].unique())
    cells: dict[tuple[str, ...], list[object]] = {("", "Layer"): [str(layer) for layer in layers]}
    fractions: dict[tuple[str, ...], list[object]] = {("", "Layer", ""): list(layers)}
    for task, family in families.items():
        task_tests = rows_where(tests, task=task)
        first_test = task_tests.iloc[0]
        metric = first_test["metric"]
        metric_suffix = "" if metric == "accuracy" else f", {metric_name(metric)}"
        page_title = f"{task}, {classes[task]} classes{metric_suffix}"
        csv_title = f"{task} ({classes[task]}){metric_suffix}"
        columns = [
            _ProbeColumn(first_test["probe_b"], "w/o", winning_side=-1),
            _ProbeColumn(first_test["probe_a"], "w", winning_side=1),
            _ProbeColumn("exact_linear", "exact", winning_side=0),
        ]
        for column in columns:
            rows = rows_where(scores, task=task, probe=column.probe)
            if rows.empty:
                continue
            probe_title = probe_name(column.probe).removesuffix(" probe")
            cells[page_title, probe_title] = _score_cells(rows, layers, task_tests, column)
            fractions[family.capitalize(), csv_title, column.csv_title] = list(rows["value"])
    return pd.DataFrame(cells), pd.DataFrame(fractions)


def _score_cells(
    rows: pd.DataFrame, layers: list[int], tests: pd.DataFrame, column: _ProbeColumn
) -> list[object]:
    """Gives one probe's score on one task at each layer, marked where it is the better probe."""
    winning_layers = set(tests.loc[difference_verdicts(tests) == column.winning_side, "layer_a"])
    cells: list[object] = []
    for layer, row in zip(layers, rows.itertuples(), strict=True):
        verdict = column.winning_side if layer in winning_layers else 0
        score = Estimate.from_row(row).without_interval()
        cells.append(Cell(score, verdict, spread=row.seed_sd))
    return cells
