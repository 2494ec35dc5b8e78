"""The tables of monitors: operating_points.csv, roc.csv, and the page's transcripts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.base import Scorer
from pipeline.analyses.monitors.scoring.trials import Monitor, Trial, monitors
from pipeline.analyses.monitors.stored import FALSE_ALARM, HIT, KEYS, MISS, ORDINARY_TEXT
from pipeline.analyses.probing.stored import PROBE_RESULTS
from pipeline.stats.inference.operating_points import operating_point, roc_curve
from pipeline.stats.thresholds import threshold_for_new_rows
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_TRANSCRIPTS_OF_EACH_OUTCOME = 3
_TRANSCRIPT_COLUMNS = ["score", "text", "pieces", "messages", "token_scores"]


class Point(NamedTuple):
    """A row of operating_points.csv, after its `KEYS`."""

    layers: str
    positive: str | None
    fpr: float
    threshold_from: str
    threshold_negatives: int
    is_saved: bool
    recall: float
    recall_low: float
    recall_high: float
    fpr_reached: float
    fpr_reached_low: float
    fpr_reached_high: float
    recall_at_test_fpr: float
    recall_at_test_fpr_low: float
    recall_at_test_fpr_high: float
    positives: int
    negatives: int


class MonitorScorer(Scorer):
    """Scores every probe of two classes at its threshold."""

    def tables(self, study: StudyResults, draws: int) -> Tables:
        points: list[tuple[object, ...]] = []
        curves: list[tuple[object, ...]] = []
        transcripts: list[tuple[object, ...]] = []
        for monitor, fpr in _monitors(study, draws):
            threshold = threshold_for_new_rows(monitor.threshold_negatives.scores, fpr)
            for trial in monitor.trials:
                points.append(trial.keys + _point(trial, fpr))
                if trial.is_saved:
                    curves += [trial.keys + point for point in roc_curve(trial.tested)]
                    transcripts += [trial.keys + row for row in _transcripts(trial, threshold)]
            transcripts += _ordinary_transcripts(monitor, threshold)
        transcript_columns = [*KEYS, "positive", "threshold", "outcome", *_TRANSCRIPT_COLUMNS]
        return {
            "operating_points": pd.DataFrame(points, columns=[*KEYS, *Point._fields]),
            "roc": pd.DataFrame(curves, columns=[*KEYS, "fpr_reached", "recall"]),
            "transcripts": pd.DataFrame(transcripts, columns=transcript_columns),
        }


def _monitors(study: StudyResults, draws: int) -> Iterator[tuple[Monitor, float]]:
    """Yields every probe of two classes, with its rate of false positives."""
    for place, results in study[PROBE_RESULTS].items():
        for task in results.manifest.tasks:
            for monitor in monitors(study, place, task, draws) if task.positive else ():
                yield monitor, results.manifest.settings.fpr


def _point(trial: Trial, fpr: float) -> Point:
    point = operating_point(trial.tested, trial.negatives, fpr, trial.bootstrap)
    positives = int(trial.tested.is_positive.sum())
    return Point(
        trial.layer_names,
        trial.task.positive,
        fpr,
        trial.threshold_from,
        point.threshold_negatives,
        trial.is_saved,
        *point.recall,
        *point.fpr_reached,
        *point.recall_at_test_fpr,
        positives,
        len(trial.tested.scores) - positives,
    )


def _transcripts(trial: Trial, threshold: float) -> Iterator[tuple[object, ...]]:
    """Yields the surest hits, misses and false alarms. Without a threshold, even odds decide."""
    if trial.transcripts is None:
        return
    texts = trial.transcripts.sort_values("score", ascending=False, kind="stable")
    is_flagged = texts["score"] > (0 if np.isnan(threshold) else threshold)
    outcomes = {
        HIT: texts[texts["is_positive"] & is_flagged],
        MISS: texts[texts["is_positive"] & ~is_flagged][::-1],
        FALSE_ALARM: texts[~texts["is_positive"] & is_flagged],
    }
    for outcome, rows in outcomes.items():
        surest = rows[_TRANSCRIPT_COLUMNS].head(_TRANSCRIPTS_OF_EACH_OUTCOME)
        for row in surest.itertuples(index=False):
            yield trial.task.positive, threshold, outcome, *row


def _ordinary_transcripts(monitor: Monitor, threshold: float) -> Iterator[tuple[object, ...]]:
    """Yields the ordinary texts that score highest, under the name of their own corpus."""
    if monitor.ordinary_transcripts is None:
        return
    trial = monitor.trials[-1]
    keys = replace(trial, tested_on=trial.threshold_from).keys
    for row in monitor.ordinary_transcripts[_TRANSCRIPT_COLUMNS].itertuples(index=False):
        yield *keys, trial.task.positive, threshold, ORDINARY_TEXT, *row


SCORER = MonitorScorer()
