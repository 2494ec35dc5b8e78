"""Counts the answers of each entry under `generate`, scores their labels, and draws examples."""

from collections.abc import Iterator
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import fisher_exact

from pipeline.analyses.base import Scorer
from pipeline.analyses.generation.stored import ANSWER_ID, ANSWER_RESULTS, GRADE_RESULTS, NO, YES
from pipeline.stats.conventions import ALPHA
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.cautions import Doubt, warnings_table
from pipeline.stats.inference.means import mean_scores
from pipeline.stats.splitting.splits import seeded_rank
from pipeline.store.scores import Headlines, Tables
from pipeline.store.study_results import StudyResults

_EXAMPLES = 10
_MOST_CLASSES = 20
_CUT_OFF_DOUBT = (
    "The label goes with whether an answer was cut off, so a probe may read only that. Let the "
    "answers end, with a higher `max_new_tokens`."
)
_COUNT_COLUMNS = ["run", "model", "prompts", "answers", "cut_off"]
_EXAMPLE_COLUMNS = ["run", "model", "prompt", "answer", "cut_off", "labels"]


class GradeScore(NamedTuple):
    """A row of grades.csv: the share of one class, or the mean of a label that is a number."""

    run: str
    model: str
    label: str
    grade: str
    """The class, or empty for a mean."""
    metric: str
    value: float
    ci_low: float
    ci_high: float
    examples: int
    """How many answers have the label."""
    if_finished: float = nan
    if_cut_off: float = nan
    """The class's share among the answers that ended, and among those that were cut off."""
    depends_on_cut_off: bool = False
    """Whether those two differ by Fisher's exact test."""


class GenerationScorer(Scorer):
    def tables(self, study: StudyResults, draws: int) -> Tables:
        counts = []
        scores: list[GradeScore] = []
        examples = []
        doubts = []
        for name, results in study[ANSWER_RESULTS].items():
            settings = results.manifest.settings
            graded = study[GRADE_RESULTS][name]
            answers = results.table("answers")
            grades = graded.table("grades").drop(columns=ANSWER_ID)
            prompts = len(answers) // settings.samples
            counts.append((name, settings.model, prompts, len(answers), answers["cut_off"].sum()))
            for label in grades:
                is_numeric = label in graded.manifest.numeric
                rows = _score_label(grades[label], answers, is_numeric, draws)
                label_scores = [GradeScore(name, settings.model, label, *row) for row in rows]
                scores += label_scores
                if any(score.depends_on_cut_off for score in label_scores):
                    doubts.append(Doubt("cut off", name, settings.model, label, _CUT_OFF_DOUBT))
            examples += [(name, settings.model, *row) for row in _draw_examples(answers, grades)]
            for message in (*results.manifest.warnings, *graded.manifest.warnings):
                doubts.append(Doubt("answers", name, settings.model, None, message))
        return {
            "answer_counts": pd.DataFrame(counts, columns=_COUNT_COLUMNS),
            "grades": pd.DataFrame(scores, columns=GradeScore._fields),
            "answer_examples": pd.DataFrame(examples, columns=_EXAMPLE_COLUMNS),
            "warnings": warnings_table(doubts),
        }

    def headlines(self, study: StudyResults, tables: Tables) -> Headlines:
        headlines: Headlines = {}
        for row in tables["grades"].itertuples():
            if row.grade in (YES, ""):
                numbers = headlines.setdefault("answers", {}).setdefault(row.run, {})
                numbers[row.label] = round(row.value, 4)
        return headlines


def _score_label(
    labels: pd.Series, answers: pd.DataFrame, is_numeric: bool, draws: int
) -> Iterator[tuple[Any, ...]]:
    """Yields the fields of a `GradeScore` from `grade` on. Whole groups are resampled."""
    labels = labels.dropna()
    rows = labels.index.to_numpy()
    bootstrap = Bootstrap(rows, draws, groups=answers["group"].to_numpy()[rows])
    if is_numeric:
        estimate = mean_scores(labels.to_numpy(float)[None], rows, bootstrap).estimate()
        yield "", "mean", *estimate, len(rows)
        return
    classes = sorted(labels.unique())
    if len(classes) > _MOST_CLASSES:
        # So many classes may be words of the answers, which a private study must not show.
        return
    for grade in [YES] if set(classes) <= {YES, NO} else classes:
        has_grade = np.asarray(labels == grade)
        estimate = mean_scores(has_grade[None], rows, bootstrap).estimate()
        by_ending = _by_ending(has_grade, answers["cut_off"].to_numpy()[rows], len(classes) - 1)
        yield grade, "share", *estimate, len(rows), *by_ending


def _by_ending(has_grade: NDArray, is_cut_off: NDArray, tests: int) -> tuple[float, float, bool]:
    """Gives the last three fields of a `GradeScore`, for one of so many tests."""
    if is_cut_off.all() or not is_cut_off.any():
        return nan, nan, False
    sides = [has_grade[~is_cut_off], has_grade[is_cut_off]]
    p = fisher_exact([[side.sum(), (~side).sum()] for side in sides]).pvalue
    return sides[0].mean(), sides[1].mean(), bool(p * max(1, tests) < ALPHA)


def _draw_examples(answers: pd.DataFrame, grades: pd.DataFrame) -> Iterator[tuple[object, ...]]:
    """Draws a few answers at random, without a look at their text or labels."""
    for row in sorted(answers.index, key=lambda row: seeded_rank(row, "examples"))[:_EXAMPLES]:
        answer = answers.loc[row]
        labels = [f"{label}: {grade}" for label, grade in grades.loc[row].dropna().items()]
        yield answer["prompt"], answer["text"], answer["cut_off"], "; ".join(labels)


SCORER = GenerationScorer()
