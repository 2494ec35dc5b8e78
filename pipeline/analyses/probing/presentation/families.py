"""The surface, syntactic and semantic tasks: their order on the page, and where each family peaks.

That is the question of Zhou et al. 2024. `scoring/family_peaks.py` says what counts as a peak.
"""

from collections.abc import Iterator
from math import comb
from typing import NamedTuple

import pandas as pd

from pipeline.analyses.probing.presentation.series import (
    first_probes,
    layers_in,
    quoted_layers,
    scored_layers,
)
from pipeline.analyses.probing.presentation.views import (
    ModelView,
    group_by_view,
    is_first_view,
    series_name,
)
from pipeline.analyses.probing.scoring.family_peaks import (
    FamilyPeak,
    LayerRange,
    TaskLayers,
    family_peak,
)
from pipeline.analyses.probing.stored import PROBE_RESULTS
from pipeline.errors import layer_ranges
from pipeline.report.blocks import Finding
from pipeline.report.table import Table
from pipeline.report.wording import capitalise_first, join_with_and
from pipeline.store.params import Place
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

FAMILIES = ("surface", "syntactic", "semantic")
# What stands for the family of a task that has none.
OTHER = "other"
_TABLE_CAPTION = (
    "Where each family of tasks peaks on {corpus}. After each task stands the layer that was "
    "chosen without the test rows, and in brackets the range of layers that are not shown to be "
    "worse. One family peaks before another only if their ranges do not overlap."
)


class _ViewPeaks(NamedTuple):
    """The peak of each family in one view of one model."""

    view: ModelView
    is_first_view: bool
    probed: LayerRange
    families: list[FamilyPeak]


def task_families(study: StudyResults, corpus: str, unit: str) -> dict[str, str]:
    """Gives the family of each task that has one. It is empty unless there are several families."""
    families: dict[str, str] = {}
    for place, results in study[PROBE_RESULTS].items():
        if place.corpus == corpus and place.unit == unit:
            families |= {task.name: task.family for task in results.manifest.tasks if task.family}
    return families if len(set(families.values())) > 1 else {}


def grouped_by_family(rows: pd.DataFrame, families: dict[str, str]) -> pd.DataFrame:
    """Adds the column `family` to rows that have a `task`, and sorts them by it.

    Without `families`, the rows are returned as they are.
    """
    if not families:
        return rows
    rows = rows.assign(family=[families.get(task, OTHER) for task in rows["task"]])
    order = [*FAMILIES, OTHER]
    return rows.sort_values("family", key=lambda names: names.map(order.index), kind="stable")


def panel_title(rows: pd.DataFrame) -> str:
    """Names the task of these rows, with its family if `grouped_by_family` gave it one."""
    first = rows.iloc[0]
    family = first.get("family", OTHER)
    return str(first["task"]) if family == OTHER else f"{first['task']} ({family})"


def _constant_layers(study: StudyResults, view: ModelView) -> set[int]:
    """Finds the layers that hold nothing, so that a curve can be flat though it is low there."""
    results = study[PROBE_RESULTS][Place(view.model, view.corpus, view.unit)]
    layers: set[int] = set()
    for task in results.manifest.tasks:
        if task.view == (view.site, view.pooling):
            layers.update(task.constant_layers)
    return layers


def _view_peaks(study: StudyResults, tables: Tables) -> Iterator[_ViewPeaks]:
    """Locates the linear probe's peaks in each view that has several families and layers."""
    if tables["best_layers"].empty:
        return
    best = first_probes(quoted_layers(tables))
    best = best.assign(is_first_view=is_first_view(best))
    for view, rows in group_by_view(best):
        families = task_families(study, view.corpus, view.unit)
        if not families:
            continue
        scores = view.select(tables["probes"]).query("condition == 'task'")
        layers = sorted(set(scores["layer"]) - _constant_layers(study, view))
        if len(layers) < 2:
            continue
        probed = LayerRange.around(layers)
        tasks: dict[str, list[TaskLayers]] = {family: [] for family in FAMILIES}
        for row in rows[rows["task"].isin(families)].itertuples():
            tied = layers_in(row.tied_layers)
            task = TaskLayers(row.task, row.above_chance, scored_layers(row), tied)
            tasks[families[row.task]].append(task)
        peaks = [family_peak(family, tasks[family], probed) for family in FAMILIES if tasks[family]]
        if peaks:
            yield _ViewPeaks(view, rows["is_first_view"].iloc[0], probed, peaks)


def family_findings(study: StudyResults, tables: Tables) -> Iterator[Finding]:
    """Says for each view of each model in which order the families peak, and where each does."""
    for peaks in _view_peaks(study, tables):
        heading = f"{peaks.view.title}: where each family of tasks peaks"
        texts = [_describe_order(peaks.families)]
        texts += [_describe_family(family, peaks.probed) for family in peaks.families]
        for text in texts:
            yield Finding(heading, text, (peaks.view.model,), not peaks.is_first_view)


def _describe_order(families: list[FamilyPeak]) -> str:
    """States each order of two families that is shown, and says that no other is."""
    clauses = []
    ordered_pairs = 0
    has_left_out = False
    for earlier in families:
        later = [family for family in families if earlier.peaks_before(family)]
        if later:
            names = join_with_and(family.family for family in later)
            clauses.append(
                f"the {earlier.family} tasks peak at earlier layers than the {names} ones"
            )
            ordered_pairs += len(later)
            has_left_out |= any(family.flat or family.at_chance for family in (earlier, *later))
    if not clauses:
        return "No family of tasks is shown to peak at earlier layers than another."
    scope = "counting only tasks that have a peak, " if has_left_out else ""
    text = capitalise_first(f"{scope}{', and '.join(clauses)}.")
    is_complete = ordered_pairs == comb(len(families), 2)
    return text if is_complete else f"{text} No other order is shown."


def _describe_family(family: FamilyPeak, probed: LayerRange) -> str:
    """Gives a family's range of layers, its tasks' own, and the tasks that are left out."""
    name = family.family
    if family.peak is None:
        return f"No {name} task has a peak. {_describe_left_out(family)}"
    tasks = _count_peaked_tasks(family)
    if family.peak == probed:
        verdict = f"The peaks of {tasks} may lie anywhere in {_layer_phrase(probed)}"
    else:
        place = "at" if family.peak.first == family.peak.last else "somewhere in"
        verb = "peaks" if len(family.peaked) == 1 else "peak"
        verdict = f"{capitalise_first(tasks)} {verb} {place} {_layer_phrase(family.peak)}"
    return f"{verdict}: {_list_tasks(family)}. {_describe_left_out(family)}".rstrip()


def _count_peaked_tasks(family: FamilyPeak) -> str:
    """Names those that have a peak, as in "the surface tasks" or "2 of the 5 semantic tasks"."""
    total = len(family.peaked) + len(family.flat) + len(family.at_chance)
    if len(family.peaked) < total:
        return f"{len(family.peaked)} of the {total} {family.family} tasks"
    return f"the {family.family} task" if total == 1 else f"the {family.family} tasks"


def _describe_left_out(family: FamilyPeak) -> str:
    """Names the tasks that do not count, each with its reason."""
    sentences = []
    if family.flat:
        names = join_with_and(family.flat)
        sentences.append(f"For {names}, the first layer may be the best, and so may the last.")
    if family.at_chance:
        verb = "is" if len(family.at_chance) == 1 else "are"
        sentences.append(f"{join_with_and(family.at_chance)} {verb} not shown to be above chance.")
    return " ".join(sentences)


def _list_tasks(family: FamilyPeak) -> str:
    """Lists tasks as in "SentLen at 2 (1 to 3); WC at 0"."""
    parts = []
    for task in family.peaked:
        text = f"{task.task} at {layer_ranges(task.chosen)}"
        if task.not_shown_worse:
            text += f" ({_write_range(task.peak)})"
        parts.append(text)
    return "; ".join(parts)


def _write_range(layers: LayerRange) -> str:
    return str(layers.first) if layers.first == layers.last else f"{layers.first} to {layers.last}"


def _layer_phrase(layers: LayerRange) -> str:
    noun = "layer" if layers.first == layers.last else "layers"
    return f"{noun} {_write_range(layers)}"


def family_tables(study: StudyResults, tables: Tables) -> Iterator[Table]:
    """Gives a table for each corpus and unit, with a row for each view and family."""
    views_by_place: dict[tuple[str, str], list[_ViewPeaks]] = {}
    for peaks in _view_peaks(study, tables):
        views_by_place.setdefault((peaks.view.corpus, peaks.view.unit), []).append(peaks)
    for (corpus, _), views in views_by_place.items():
        rows = []
        models = []
        for peaks in views:
            for family in peaks.families:
                rows.append(_family_row(peaks, family))
                models.append((peaks.view.model,))
        caption = _TABLE_CAPTION.format(corpus=corpus)
        yield Table("family_peaks", caption, pd.DataFrame(rows), models)


def _family_row(peaks: _ViewPeaks, family: FamilyPeak) -> dict[str, str]:
    """Writes the cells of one family in one view."""
    view = peaks.view
    later = [other.family for other in peaks.families if family.peaks_before(other)]
    left_out = [f"{task} (no peak)" for task in family.flat]
    left_out += [f"{task} (not above chance)" for task in family.at_chance]
    return {
        "Model": series_name(view.model, view.site, view.pooling),
        "Family": family.family,
        "Peaks within layers": _write_range(family.peak) if family.peak else "no peak",
        "Shown to peak before": ", ".join(later) or "none",
        "Each task's layer": _list_tasks(family),
        "Left out": "; ".join(left_out),
    }


def family_methods(study: StudyResults) -> Iterator[str]:
    """Says how tasks were grouped and how their peaks were located, if any were."""
    if not any(task_families(study, place.corpus, place.unit) for place in study[PROBE_RESULTS]):
        return
    yield "They are grouped into surface, syntactic and semantic tasks as in Zhou et al. 2024."
    yield (
        "A task's peak is given as a range, from the first to the last layer whose paired 95% "
        "interval against the chosen layer is not wholly below zero. A task has no peak if that "
        "range spans all the probed layers, or if it is not shown to be above chance. One family "
        "is said to peak before another if the ranges of all its tasks end before those of the "
        "other's begin. That is a test at about 5% for each two families."
    )
