"""The data behind the scores: each task's examples, confusions, errors and vectors."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.probing.presentation.privacy import with_nameable_classes
from pipeline.analyses.probing.presentation.scatter import label_colours, scatter_panel
from pipeline.analyses.probing.presentation.series import (
    PLACE,
    chosen_layers,
    first_probes,
    is_first_pooling,
    series_names,
)
from pipeline.analyses.probing.presentation.task_notes import what_it_tests
from pipeline.analyses.probing.projection.stored import (
    MAX_POINTS,
    POINT_COLUMNS,
    POINTS,
    PROJECTION_RESULTS,
)
from pipeline.analyses.probing.stored import PROBE_RESULTS, ProbedTask
from pipeline.analyses.probing.study import example_noun
from pipeline.report import charts
from pipeline.report.blocks import Figure, Fold, Note, Section
from pipeline.report.heatmaps import confusion_panel
from pipeline.report.table import Table
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_ERRORS = 5
_LONGEST_TEXT = 400
_ANSWERS = "for the answers of each model's linear probe at its chosen layer."


def projected_points(study: StudyResults) -> pd.DataFrame:
    parts = [
        own.table(POINTS).assign(corpus=name) for name, own in study[PROJECTION_RESULTS].items()
    ]
    points = pd.concat(parts) if parts else pd.DataFrame(columns=[*POINT_COLUMNS, "corpus"])
    return with_nameable_classes(study, points)


def data_sections(study: StudyResults, tables: Tables) -> Iterator[Section]:
    if tables["best_layers"].empty:
        return
    best = first_probes(tables["best_layers"])
    best = best[is_first_pooling(best)]
    section = Section("The data", [_introduction(study, tables)])
    frames = {name: tables[name] for name in ("examples", "confusion", "errors")}
    frames[POINTS] = projected_points(study)
    by_task = {name: dict(iter(frame.groupby(PLACE))) for name, frame in frames.items()}
    tasks = {
        (place.corpus, place.unit, task.name): (task, found.manifest)
        for place, found in study[PROBE_RESULTS].items()
        for task in found.manifest.tasks
    }
    several = len(best[["corpus", "unit"]].drop_duplicates()) > 1
    for (corpus, unit, name), chosen in best.groupby(PLACE, sort=False):
        task, manifest = tasks[key := (corpus, unit, name)]
        own = {table: parts[key] for table, parts in by_task.items() if key in parts}
        question = what_it_tests(task, unit, manifest.corpus)
        title = f"{name} ({example_noun(study, corpus, unit)}s of {corpus})" if several else name
        blocks = list(_blocks(task, chosen, own))
        section.blocks.append(Fold(f"{title}: {question}", blocks, folded=len(tasks) > 1))
    yield section


def _introduction(study: StudyResults, tables: Tables) -> str:
    if study.private:
        return f"The data is private, so this report quotes none of it. Open a task {_ANSWERS}"
    if tables["examples"].empty:
        return f"Open a task {_ANSWERS}"
    return f"Open a task for examples, and {_ANSWERS}"


def _blocks(task: ProbedTask, chosen: pd.DataFrame, own: Tables) -> Iterator[Note | Figure | Table]:
    sizes = "{train:,} examples in train, {dev:,} in dev and {test:,} in test.".format(
        **task.examples
    )
    if task.folds:
        total = sum(task.examples.values())
        sizes = f"{total:,} examples, each tested in one of {task.folds} folds."
    classes = f"{task.classes} classes; " if task.classes else ""
    yield Note(" ".join([classes + sizes, *task.true_notes]))
    if "examples" in own:
        rows = own["examples"]
        yield Table.of_scores("examples", "Test examples", _texts(rows), ["label", "text"])
    first = chosen[["model", "pooling"]]
    titles = dict(zip(chosen["model"], series_names(chosen), strict=True))
    layers = chosen.set_index("model")["layer"]
    answered = {row.model: chosen_layers(row) for row in chosen.itertuples()}
    if "confusion" in own:
        specs = [
            _of(model, confusion_panel(f"{titles[model]}, layer {answered[model]}", counts))
            for model, counts in own["confusion"].merge(first).groupby("model", sort=False)
        ]
        caption = "How many test examples of each label got each answer."
        yield Figure("", caption, {"concat": specs})
    if "errors" in own and len(errors := own["errors"].merge(first)):
        rows = errors.groupby("model", sort=False).head(_ERRORS)
        columns = ["model", "text", "gold", "predicted", "gold_probability"]
        shown = rows.filter(columns).dropna(axis=1, how="all")
        caption = "Each model's largest errors"
        if task.classes:
            caption = "Each model's errors that gave the label the least probability"
        yield Table.of_scores("errors", caption, _texts(rows), list(shown))
    if POINTS in own:
        colour = label_colours(own[POINTS]["label"], task.kind)
        specs = [
            _of(model, scatter_panel(titles[model], points, colour, layers[model]))
            for model in titles
            if len(points := own[POINTS][own[POINTS]["model"] == model])
        ]
        caption = (
            f"Up to {MAX_POINTS} examples on their first two principal components, with each "
            "neuron standardised. A probe reads every direction, so labels that mix here may still "
            "be read."
        )
        yield Figure("", caption, charts.panels(specs))


def _of(model: str, spec: charts.Spec) -> charts.Spec:
    return spec | {"usermeta": spec["usermeta"] | {"models": [model]}}


def _texts(rows: pd.DataFrame) -> pd.DataFrame:
    if "text" in rows:
        cut = rows["text"].str[:_LONGEST_TEXT]
        rows = rows.assign(text=cut.where(cut == rows["text"], cut + "…"))
    return rows
