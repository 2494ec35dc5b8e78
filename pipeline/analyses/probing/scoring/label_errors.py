"""Makes label_errors.csv: how far a regression's predictions are off, in the label's own units.

Each column of a joint label has rows of its own, since the columns may have different units.
"""

from collections.abc import Iterator, Sequence
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.scoring.probed import KeyedRow, Keys, Probed
from pipeline.analyses.probing.stored import MEAN_ABSOLUTE_ERROR
from pipeline.stats.inference import metrics
from pipeline.stats.inference.bootstrap import Estimate
from pipeline.stats.inference.significance import Scores

_BOUNDS = {MEAN_ABSOLUTE_ERROR: (0.0, np.inf), "rmse": (0.0, np.inf), "r2": (-np.inf, 1.0)}


class LabelError(NamedTuple):
    """A row of label_errors.csv, after its `Keys`."""

    probe: str
    layer: int
    fold_layers: str
    column: str
    """A column of a joint label, or else the name of the task."""
    metric: str
    value: float
    ci_low: float
    ci_high: float
    mean_guess: float
    """The same metric, had every test example been given the mean label of the training rows."""
    mean_guess_low: float
    mean_guess_high: float
    examples: int


def label_error_rows(probed: Probed) -> Iterator[KeyedRow]:
    """Yield the errors of each probe of a regression at its chosen layers."""
    guess_scores = _mean_guess_scores(probed)
    for probe in probed.probes:
        curve = probed.main_curve(probe)
        scores = _scores(probed, probed.chosen_values(probe))
        for (column, metric), score in scores.items():
            guess = guess_scores.get((column, metric), (nan, nan, nan))
            place = (probe, curve.layer, curve.fold_layers, column, metric)
            yield (*probed.keys, *place, *score, *guess, probed.test_size)


def label_error_table(rows: Sequence[KeyedRow]) -> pd.DataFrame:
    """Put the `label_error_rows` of all tasks in one table."""
    return pd.DataFrame(rows, columns=Keys._fields + LabelError._fields)


def _mean_guess_scores(probed: Probed) -> dict[tuple[str, str], Estimate]:
    """Score the guess of each fold's training mean. Results of older releases do not record it."""
    if probed.task.training_means is None:
        return {}
    folds = probed.tables.examples["fold"].to_numpy()
    guesses = np.array(probed.task.training_means)[folds]
    return _scores(probed, guesses[None])


def _scores(probed: Probed, predicted: NDArray) -> dict[tuple[str, str], Estimate]:
    """Score predictions (seeds, examples, columns), by the column's name and the metric."""
    bootstrap = probed.bootstrap
    sentences = probed.tables.examples["sentence"].to_numpy()
    sample = probed.main_curve(probed.plain_probe).best.sample
    gold = probed.gold_values
    estimates = {}
    for index, column in enumerate(probed.label_columns):
        # The bootstrap takes scores as (layers, seeds, examples), and there is one layer here.
        answers = predicted[None, :, :, index]
        draws = metrics.regression_scores(bootstrap, gold[:, index], answers, sentences)
        draws[MEAN_ABSOLUTE_ERROR] = bootstrap.mean(np.abs(answers - gold[:, index]), sentences)
        for metric, bounds in _BOUNDS.items():
            over_seeds = bootstrap.over_seeds(draws[metric])
            scores = Scores(over_seeds, draws[metric][0], sample=sample, bounds=bounds)
            estimates[column, metric] = scores.estimate()
    return estimates
