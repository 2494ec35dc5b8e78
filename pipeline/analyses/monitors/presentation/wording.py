"""The words and the choice of rows that the findings and the section on monitors share."""

from typing import Any

import pandas as pd

from pipeline.analyses.probing.presentation.comparison_findings import TASKS_ONE_BY_ONE
from pipeline.analyses.probing.stored import PROBE_RESULTS
from pipeline.report.estimate import Estimate
from pipeline.runtime.terminal import count_of
from pipeline.stats.thresholds import HELD_OUT
from pipeline.store.params import Place
from pipeline.store.study_results import StudyResults

# All three estimates of an operating point are shares, and are written as this metric is.
SHARE = "recall"


def share(row: Any, column: str) -> Estimate:
    """Reads one of the estimates of a row of operating_points.csv."""
    return Estimate.from_row(row, column, SHARE)


def negatives_phrase(row: Any) -> str:
    """Names the negatives that set a row's threshold, such as "300 texts of everyday"."""
    if row.threshold_from == HELD_OUT:
        return f"{count_of(row.threshold_negatives, 'held-out negative')} of {row.trained_on}"
    return f"{count_of(row.threshold_negatives, 'text')} of {row.threshold_from}"


def is_featured(study: StudyResults, rows: pd.DataFrame) -> pd.Series:
    """Marks the rows that get a finding and a curve: those of a corpus's few labels of its own.

    A built task such as Tense has two classes too, but nobody watches for its positive class.
    """
    labelled = set()
    for place, results in study[PROBE_RESULTS].items():
        corpus = results.manifest.corpus
        if place.unit == "sentence" and corpus and 0 < len(corpus.labels) <= TASKS_ONE_BY_ONE:
            labelled.add(place.corpus)
    return rows["trained_on"].isin(labelled) & (rows["unit"] == "sentence")


def is_of_first_fold(study: StudyResults, row: Any) -> bool:
    """Tells whether a row rests on the saved probe's fold alone, where its task has several."""
    if row.threshold_from == HELD_OUT or row.tested_on != row.trained_on:
        return False
    results = study[PROBE_RESULTS][Place(row.model, row.trained_on, row.unit)]
    return any(task.folds for task in results.manifest.tasks if task.name == row.task)
