"""The stage that labels a model's answers, and makes a corpus of them."""

import json
from pathlib import Path

import pandas as pd

from pipeline.analyses.generation.grading.corpus import write_answer_corpus
from pipeline.analyses.generation.grading.graders import Grade, Grading
from pipeline.analyses.generation.grading.label_files import labels_from_file
from pipeline.analyses.generation.settings import GradeSettings
from pipeline.analyses.generation.stored import (
    ANSWER_ID,
    ANSWER_RESULTS,
    GRADE_RESULTS,
    NO,
    YES,
    GradesManifest,
    answer_corpus_folder,
    answers_folder,
    grades_folder,
)
from pipeline.corpora.cells import cell_text
from pipeline.corpora.labels import is_regression
from pipeline.errors import InputError, warn
from pipeline.runtime.stage import Stage, run
from pipeline.runtime.user_code import watch_user_code
from pipeline.store.results import read_results, write_results


def main(stage: Stage, name: str) -> None:
    """Grades the answers of `generate.<name>` by each entry under `grade` that applies to them."""
    graders = {}
    for label in stage.param("grade"):
        settings = stage.settings(GradeSettings, f"grade.{label}")
        if settings.answers in (None, name):
            graders[label] = settings
    functions = [grader.function for grader in graders.values() if grader.function]
    files = [grader.source for grader in graders.values() if grader.source]
    watch_user_code(stage, "grade", functions, files)

    results = read_results(answers_folder(name), ANSWER_RESULTS)
    answers = results.table("answers")
    prompts = results.manifest.corpus
    grades = pd.DataFrame(index=answers.index)
    warnings = []
    for label, grader in graders.items():
        if label in (*prompts.labels, *prompts.covariates):
            raise InputError(f"grade.{label}: the prompts have a label of that name. Rename it.")
        labels, messages = _grade(label, grader, answers)
        grades[label] = pd.Series(labels, dtype="str")
        if grades[label].nunique() == 1:
            messages.append("Every answer got the same grade. Is the grader right?")
        warnings += [f"{label}: {message}" for message in messages]
    for message in warnings:
        warn(message)

    manifest = GradesManifest(
        graders={label: _without_path(grader) for label, grader in graders.items()},
        numeric=[label for label in grades if is_regression(label, grades[label].dropna(), (), ())],
        warnings=warnings,
    )
    write_answer_corpus(answer_corpus_folder(name), results.manifest, answers, grades)
    grades[ANSWER_ID] = answers["id"]
    write_results(grades_folder(name), GRADE_RESULTS, manifest, {"grades": grades})


def _grade(
    label: str, grader: GradeSettings, answers: pd.DataFrame
) -> tuple[list[str | None], list[str]]:
    """Returns each answer's label as a corpus holds it, and the grader's warnings."""
    if grader.source:
        return labels_from_file(label, grader, answers["id"].tolist()), []
    rows = [json.loads(cells) for cells in answers["cells"]]
    grading = Grading(grader, f"grade.{label}", answers["prompt"].tolist(), rows)
    labels = [_as_label(grading(index, text)) for index, text in enumerate(answers["text"])]
    if not any(labels):
        raise InputError(f"grade.{label}: {grader.function} returned None for every answer.")
    return labels, grading.warnings()


def _as_label(grade: Grade) -> str | None:
    if isinstance(grade, bool):
        return YES if grade else NO
    return None if grade is None else cell_text(grade)


def _without_path(grader: GradeSettings) -> GradeSettings:
    """Keeps only the name of a file, since its path may be that of one machine."""
    return grader.model_copy(update={"source": Path(grader.source).name if grader.source else None})


if __name__ == "__main__":
    run("grade", main)
