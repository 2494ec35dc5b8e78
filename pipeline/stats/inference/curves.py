"""Turns a task's stored predictions into curves: scores by layer, with their bootstrap draws.

There is one curve for each probe, condition and metric. A curve also knows which layer was chosen
on held-out rows, and the test score at that layer. With folds, each fold chooses its own layer, so
that no test row helps to choose the layer at which it is scored.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.stats.conventions import MAIN_METRIC
from pipeline.stats.inference.bootstrap import Bootstrap, Intervals
from pipeline.stats.inference.significance import Scores
from pipeline.stats.inference.task_scorer import AnswerColumns, TaskScorer
from pipeline.stats.stored import EVIDENCE, Predictions

# The metrics of classes that are computed only on request.
FURTHER_METRICS = ("macro_f1", "auroc", "span_f1")


class CurveKey(NamedTuple):
    """Which of a task's curves is meant."""

    probe: str
    condition: str
    """`task` for the real labels, `control` for the control task, or a baseline's name."""
    metric: str


@dataclass
class Curve:
    """One probe's test scores by layer, in one metric. A baseline's curve has a single layer."""

    layers: Scores
    """One score for each layer."""
    best: Scores
    """A single score, for which each fold is answered at the layer that it chose."""
    chosen: list[int]
    """The number of the layer that each fold chose."""
    layer: int
    """The number of the layer that did best on held-out rows, on average over the folds."""
    numbers: list[int]
    """The model's number for each of `layers`."""
    choice_shares: NDArray | None = None
    """How often other held-out rows would have chosen each of `layers`, if that is known."""

    @property
    def draws(self) -> NDArray:
        """The bootstrap draws of the scores, as (draws + 1, layers)."""
        return self.layers.draws

    @property
    def fold_layers(self) -> str:
        """`chosen` as the tables give it, such as "3, 3, 4". It is empty without folds."""
        if len(self.chosen) <= 1:
            return ""
        return ", ".join(str(layer) for layer in self.chosen)

    def intervals(self) -> Intervals:
        """Return each layer's score with its interval.

        Every fold's test rows helped to choose `layer`, which flatters its score. So its interval
        is widened to cover that of `best`.
        """
        value, low, high = self.layers.intervals()
        index = self.numbers.index(self.layer)
        best = self.best.estimate()
        low[index] = min(low[index], best.ci_low)
        high[index] = max(high[index], best.ci_high)
        return Intervals(value, low, high)

    def at_layers(self, numbers: Iterable[int]) -> Scores:
        """Select the scores of the layers with these numbers."""
        return self.layers.take([self.numbers.index(number) for number in numbers])


def score_task(
    kind: str, tables: Predictions, bootstrap: Bootstrap, further: Collection[str] = ()
) -> dict[CurveKey, Curve]:
    """Score every run of a task.

    Args:
        kind: "classification", "regression", "distance" or "depth".
        tables: The task's test predictions.
        bootstrap: It must know all the sentences of the test examples.
        further: Those of `FURTHER_METRICS` to compute as well. Other names are ignored. AUROC is
            computed only if the predictions hold evidence, and span F1 only for BIO tags.

    Returns:
        The curves, in the order of the runs. Those of selectivity come last.
    """
    columns = _answer_columns(tables, kind)
    classes = list(pd.Categorical(columns["gold"]).categories) if kind == "classification" else []
    scorer = TaskScorer(kind, tables.examples, bootstrap, classes)
    by_run = {name: _by_run(column, len(tables.runs)) for name, column in columns.items()}

    curves = {}
    groups = tables.runs.groupby(["probe", "condition"], sort=False, observed=True)
    for (probe, condition), runs in groups:
        further_metrics = () if condition == "control" else further
        for metric, curve in _score_runs(scorer, runs, by_run, further_metrics).items():
            curves[CurveKey(probe, condition, metric)] = curve
    return curves | _selectivity_curves(curves, MAIN_METRIC[kind])


def select_examples(tables: Predictions, rows: NDArray) -> Predictions:
    """Select the test examples at these positions, with every run's predictions for them."""
    examples, runs, predictions = tables
    run_starts = len(examples) * np.arange(len(runs))
    prediction_rows = (run_starts[:, None] + rows).ravel()
    return Predictions(examples.iloc[rows], runs, predictions.iloc[prediction_rows])


def dev_scores(runs: pd.DataFrame, layers: int) -> NDArray:
    """Read the held-out scores that choose a layer, averaged over seeds.

    Args:
        runs: Those of one probe and condition, layer after layer.
        layers: How many layers they cover.

    Returns:
        As (layers, folds). Runs whose folds do not choose, such as a baseline's or a transferred
        probe's, give (layers, 1).
    """
    by_fold = list(runs["fold_dev_scores"])
    folds_choose = len(by_fold[0]) > 0
    scores = np.stack(by_fold) if folds_choose else runs[["dev_score"]].to_numpy(float)
    folds = scores.shape[1]
    return np.asarray(scores.reshape(layers, -1, folds).mean(1))


def _answer_columns(tables: Predictions, kind: str) -> dict[str, pd.Series | NDArray]:
    """Pick the columns of the predictions that this kind of task is scored from."""
    predictions = tables.predictions
    if kind in ("distance", "depth"):
        return {name: predictions[name] for name in ("found", "total", "spearman", "length")}
    if kind == "regression":
        return {"gold": tables.values("gold"), "predicted": tables.values("predicted")}

    gold = predictions["gold"]
    predicted = predictions["predicted"]
    # Classes are compared by their codes, and Parquet need not give two columns the same codes.
    classes = gold.cat.categories.union(predicted.cat.categories)
    evidence = {name: predictions[name] for name in predictions if name.startswith(EVIDENCE)}
    return {
        "gold": gold.cat.set_categories(classes),
        "predicted": predicted.cat.set_categories(classes),
        "bits": predictions["bits"],
        **evidence,
    }


def _by_run(column: pd.Series | NDArray, runs: int) -> NDArray:
    """Reshape a column of the predictions to (runs, examples, ...). Classes become their codes."""
    if isinstance(column, pd.Series) and column.dtype == "category":
        column = column.cat.codes
    return np.asarray(column).reshape(runs, -1, *column.shape[1:])


def _score_runs(
    scorer: TaskScorer, runs: pd.DataFrame, by_run: dict[str, NDArray], further: Collection[str]
) -> dict[str, Curve]:
    """Make the curve of one probe and condition in each metric.

    Args:
        scorer: That of the task.
        runs: Those of the probe and condition. Their index gives their rows in `by_run`.
        by_run: The answers of all the task's runs, each column as (runs, examples, ...).
        further: As in `score_task`.
    """
    numbers = [int(layer) for layer in runs["layer"].fillna(0).unique()]
    layer_count = len(numbers)
    answers = {}
    for name, column in by_run.items():
        answers[name] = column[runs.index].reshape(layer_count, -1, *column.shape[1:])

    held_out_scores = dev_scores(runs, layer_count)
    fold_choices = held_out_scores.argmax(0)
    overall_choice = int(held_out_scores.mean(1).argmax())
    best_index = overall_choice
    if (fold_choices != overall_choice).any():
        # One fold's test rows are held out in the others, so they had a say in the overall choice.
        # The best score therefore takes each fold at its own layer.
        answers = _with_mixed_layer(answers, fold_choices[scorer.folds])
        best_index = layer_count

    choice_shares = _choice_shares(runs)
    curves = {}
    for metric, scores in scorer.score(answers, further).items():
        curves[metric] = Curve(
            layers=scores.take(range(layer_count)),
            best=scores.take([best_index]),
            chosen=[numbers[index] for index in fold_choices],
            layer=numbers[overall_choice],
            numbers=numbers,
            choice_shares=choice_shares,
        )
    return curves


def _with_mixed_layer(answers: AnswerColumns, layer_indices: NDArray) -> AnswerColumns:
    """Append one more layer, which answers each example from its entry of `layer_indices`."""
    extended = {}
    for name, column in answers.items():
        indices = layer_indices.reshape(1, 1, -1, *[1] * (column.ndim - 3))
        mixed_layer = np.take_along_axis(column, indices, 0)
        extended[name] = np.concatenate([column, mixed_layer])
    return extended


def _choice_shares(runs: pd.DataFrame) -> NDArray | None:
    """Average each layer's `choice_shares` over the folds. Only probes of labels have them."""
    by_layer = list(runs.drop_duplicates("layer")["choice_shares"])
    if not len(by_layer[0]):
        return None
    return np.asarray(np.stack(by_layer).mean(1))


def _selectivity_curves(curves: dict[CurveKey, Curve], metric: str) -> dict[CurveKey, Curve]:
    """Subtract each control task's score in `metric` from the same probe's on the real task."""
    selectivities = {}
    for key, control in curves.items():
        if key.condition != "control" or key.metric != metric:
            continue
        task = curves[key._replace(condition="task")]
        # A single column stands for a single seed, so selectivity has no spread over seeds.
        by_seed = np.zeros((len(task.numbers), 1))
        gaps = Scores(task.draws - control.draws, by_seed, sample=task.layers.sample)
        best = gaps.take([task.numbers.index(task.layer)])
        selectivity = replace(task, layers=gaps, best=best)
        selectivities[CurveKey(key.probe, "task", "selectivity")] = selectivity
    return selectivities
