"""The section on the data behind the scores: each task's examples, confusions, errors and vectors.

Answers and vectors are shown for the linear probe, in the first view of each model.
"""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.probing.presentation.heatmaps import confusion_panel
from pipeline.analyses.probing.presentation.privacy import with_showable_labels
from pipeline.analyses.probing.presentation.scatter import (
    colour_note,
    label_colours,
    scatter_panel,
    tag_with_model,
)
from pipeline.analyses.probing.presentation.series import PLACE, chosen_layers, first_probes
from pipeline.analyses.probing.presentation.task_notes import what_it_tests
from pipeline.analyses.probing.presentation.views import is_first_view, rows_where, series_name
from pipeline.analyses.probing.stored import (
    MAX_POINTS,
    POINT_COLUMNS,
    POINTS,
    PROBE_RESULTS,
    ProbedTask,
)
from pipeline.analyses.probing.study import example_noun
from pipeline.report import charts
from pipeline.report.advice import without_advice
from pipeline.report.blocks import Figure, Fold, Note, Section
from pipeline.report.excerpts import shorten_text
from pipeline.report.table import Table
from pipeline.report.wording import join_with_and, site_name
from pipeline.store.params import Place
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_ERRORS_PER_MODEL = 5
_ERROR_COLUMNS = ["model", "pooling", "rank", "text", "gold", "predicted", "gold_probability"]


def projected_points(study: StudyResults) -> pd.DataFrame:
    """Gathers the points of every corpus, except those whose labels a private study withholds."""
    parts = []
    for place, results in sorted(study[PROBE_RESULTS].items()):
        if results.manifest.tasks:
            parts.append(results.table(POINTS).assign(**place._asdict()))
    points = pd.concat(parts) if parts else pd.DataFrame(columns=[*POINT_COLUMNS, *Place._fields])
    return with_showable_labels(study, points)


def data_sections(study: StudyResults, tables: Tables) -> Iterator[Section]:
    """Gives the section, with a fold for each task."""
    if tables["best_layers"].empty:
        return
    best = first_probes(tables["best_layers"])
    best = best[is_first_view(best)]
    data = {name: tables[name] for name in ("examples", "confusion", "errors")}
    data[POINTS] = projected_points(study)
    data_by_task = _split_by_task(data)

    tasks = {}
    corpora = {}
    for place, results in study[PROBE_RESULTS].items():
        for task in results.manifest.tasks:
            tasks[place.corpus, place.unit, task.name] = task
            corpora[place.corpus, place.unit, task.name] = results.manifest.corpus
    names_corpus = len(best[["corpus", "unit"]].drop_duplicates()) > 1

    section = Section("The data", [_introduction(study, tables)])
    for key, task_best in best.groupby(PLACE, sort=False):
        corpus, unit, title = key
        if names_corpus:
            title += f" ({example_noun(study, corpus, unit)}s of {corpus})"
        question = what_it_tests(tasks[key], unit, corpora[key])
        blocks = list(_task_blocks(tasks[key], task_best, data_by_task.get(key, {})))
        section.blocks.append(Fold(f"{title}: {question}", blocks, folded=len(tasks) > 1))
    yield section


def _split_by_task(tables: Tables) -> dict[tuple[str, str, str], Tables]:
    """Gives each task its rows of these tables. A table that has none of them is left out."""
    by_task: dict[tuple[str, str, str], Tables] = {}
    for name, table in tables.items():
        for key, rows in table.groupby(PLACE):
            by_task.setdefault(key, {})[name] = rows
    return by_task


def _introduction(study: StudyResults, tables: Tables) -> str:
    """Says what a reader finds on opening a task."""
    answers = "for the answers of each model's linear probe at its chosen layer."
    if study.private:
        return f"The data is private, so this report quotes none of it. Open a task {answers}"
    if tables["examples"].empty:
        return f"Open a task {answers}"
    return f"Open a task for examples, and {answers}"


def _task_blocks(
    task: ProbedTask, best: pd.DataFrame, data: Tables
) -> Iterator[Note | Figure | Table]:
    """Gives what one task's fold holds.

    Args:
        task: Its summary, from a manifest.
        best: Its row of best_layers.csv for each model.
        data: Its examples, confusion, errors and points, as far as it has any.
    """
    yield _size_note(task)
    if "examples" in data:
        examples = _shorten_texts(data["examples"])
        yield Table.of_scores("examples", "Test examples", examples, ["label", "text"])
    if "confusion" in data:
        yield _confusion_figure(_in_views_of(best, data["confusion"]), best)
    if "errors" in data:
        errors = _in_views_of(best, data["errors"])
        if len(errors):
            yield _errors_table(task, errors, best, _error_counts(best, data))
    if POINTS in data:
        yield _points_figure(task, data[POINTS], best)


def _in_views_of(best: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Keeps those of one task's `rows` whose model and view occur in `best`."""
    keys = ["model", "site", "pooling"]
    return rows.merge(best[keys], on=keys)


def _size_note(task: ProbedTask) -> Note:
    """Counts a task's classes and examples, and adds its notes."""
    sizes = task.examples
    if task.folds:
        text = f"{sum(sizes.values()):,} examples, each tested in one of {task.folds} folds."
    else:
        text = (
            f"{sizes['train']:,} examples in train, {sizes['dev']:,} in dev and "
            f"{sizes['test']:,} in test."
        )
    if task.classes:
        text = f"{task.classes} classes; {text}"
    return Note(without_advice(" ".join([text, *task.applicable_notes])))


def _confusion_figure(confusion: pd.DataFrame, best: pd.DataFrame) -> Figure:
    """Draws each model's confusion matrix on one task."""
    titles = {}
    for row in best.itertuples():
        name = series_name(row.model, row.site, row.pooling)
        titles[row.model] = f"{name}, layer {chosen_layers(row)}"
    panels = []
    for model, counts in confusion.groupby("model", sort=False):
        panels.append(tag_with_model(confusion_panel(titles[model], counts), model))
    return Figure("", "How many test examples of each label got each answer.", {"concat": panels})


def _error_counts(best: pd.DataFrame, data: Tables) -> pd.Series:
    """Counts each model's wrong answers on one task. In a regression, every answer has an error."""
    if "confusion" not in data:
        return best.set_index("model")["examples"]
    # errors.csv is capped, and confusion.csv counts every answer.
    confusion = _in_views_of(best, data["confusion"])
    wrong = confusion[confusion["gold"] != confusion["predicted"]]
    return wrong.groupby("model")["examples"].sum()


def _errors_table(
    task: ProbedTask, errors: pd.DataFrame, best: pd.DataFrame, counts: pd.Series
) -> Table:
    """Shows each model's worst errors on one task, and says of how many they are.

    Args:
        task: Its summary, from a manifest.
        errors: Its rows of errors.csv, with each model's worst first.
        best: Its row of best_layers.csv for each model.
        counts: Its `_error_counts`.
    """
    worst = errors.groupby("model", sort=False).head(_ERRORS_PER_MODEL)
    ranks = zip(worst.groupby("model").cumcount() + 1, worst["model"].map(counts), strict=True)
    worst = worst.assign(rank=[f"{rank} of {count:,}" for rank, count in ranks])
    # A regression has no probabilities, and the texts may have been withheld.
    columns = [name for name in _ERROR_COLUMNS if name in worst and worst[name].notna().any()]
    sites = join_with_and(site_name(site) for site in worst["site"].unique())
    sizes = " or ".join(f"{size:,}" for size in best["examples"].unique())
    caption = (
        f"The worst errors of each model's linear probe on the {sites}, among {sizes} test "
        "examples."
    )
    if task.classes:
        caption += " Errors are ranked by how little probability the label was given."
    if task.columns:
        caption += f" Labels and answers give {join_with_and(task.columns)}."
    return Table.of_scores("errors", caption, _shorten_texts(worst), columns)


def _points_figure(task: ProbedTask, points: pd.DataFrame, best: pd.DataFrame) -> Figure:
    """Draws each model's vectors of one task, with a slider that starts at the chosen layer."""
    colour = label_colours(points["label"], task.kind)
    panels = []
    for row in best.itertuples():
        model_points = rows_where(points, model=row.model)
        if len(model_points):
            title = series_name(row.model, row.site, row.pooling)
            panel = scatter_panel(title, model_points, colour, row.layer)
            panels.append(tag_with_model(panel, row.model))
    caption = (
        f"Up to {MAX_POINTS} examples on their first two principal components, with each "
        "neuron standardised. A probe reads every direction, so labels that mix here may still "
        f"be read.{colour_note(task.columns)}"
    )
    return Figure("", caption, charts.panels(panels))


def _shorten_texts(rows: pd.DataFrame) -> pd.DataFrame:
    """Cuts each long text, and ends it with an ellipsis."""
    if "text" not in rows:
        return rows
    return rows.assign(text=rows["text"].map(shorten_text))
