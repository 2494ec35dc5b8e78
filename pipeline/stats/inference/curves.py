"""A task's stored predictions to scores by layer, with their bootstrap draws."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.corpora.bio import is_bio
from pipeline.stats.inference import metrics
from pipeline.stats.inference.auroc import auroc, null_variance
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.f1 import f1_scores
from pipeline.stats.inference.intervals import SHARE, UNBOUNDED, Sample
from pipeline.stats.inference.significance import Scores
from pipeline.stats.inference.span_f1 import span_f1
from pipeline.stats.stored import EVIDENCE, Predictions
from pipeline.store.scores import MAIN_METRIC

FURTHER_METRICS = ("macro_f1", "auroc", "span_f1")
# By the last word of a metric's name.
_BOUNDS = {
    **dict.fromkeys(["accuracy", "auroc", "uuas", "f1"], SHARE),
    "r2": (-np.inf, 1.0),
    "rmse": (0.0, np.inf),
    "spearman": (-1.0, 1.0),
}


class CurveKey(NamedTuple):
    probe: str
    condition: str
    metric: str


@dataclass
class Curve:
    """A baseline's curve has one layer."""

    layers: Scores
    best: Scores
    """With each fold's test rows answered at the layer that was chosen without them."""
    chosen: list[int]
    """That layer, by fold."""
    layer: int
    """The one that did best on held-out rows, on average over the folds."""
    numbers: list[int]
    """The model's number for each of `layers`."""
    choice_shares: NDArray | None = None
    """How often other held-out rows would have chosen each of `layers`, if that is known."""

    @property
    def fold_layers(self) -> str:
        """`chosen` as the tables give it, which is empty without folds."""
        return ", ".join(map(str, self.chosen)) if len(self.chosen) > 1 else ""

    def intervals(self) -> tuple[NDArray, NDArray, NDArray]:
        """By layer. That of `layer` also covers `best`'s, since every fold helped to choose it."""
        value, low, high = self.layers.intervals()
        index, best = self.numbers.index(self.layer), self.best.estimate()
        low[index] = min(low[index], best.ci_low)
        high[index] = max(high[index], best.ci_high)
        return value, low, high

    def at(self, numbers: Iterable[int]) -> Scores:
        return self.layers.take([self.numbers.index(number) for number in numbers])

    @property
    def draws(self) -> NDArray:
        return self.layers.draws


def score_task(
    kind: str, tables: Predictions, bootstrap: Bootstrap, further: Collection[str] = ()
) -> dict[CurveKey, Curve]:
    """`further` may name those of `FURTHER_METRICS`. AUROC needs the predictions' evidence."""
    examples, runs, predictions = tables
    comparable = _comparable(predictions, kind)
    columns = {
        name: (column.cat.codes if column.dtype == "category" else column)
        .to_numpy()
        .reshape(len(runs), -1)
        for name, column in comparable.items()
    }
    classes = list(comparable["gold"].cat.categories) if kind == "classification" else []
    scorer = _Scorer(kind, examples, bootstrap, classes)
    curves = {}
    for (probe, condition), members in runs.groupby(
        ["probe", "condition"], sort=False, observed=True
    ):
        numbers = [int(layer) for layer in members["layer"].fillna(0).unique()]
        shape = (len(numbers), -1, len(examples))
        values = {name: column[members.index].reshape(shape) for name, column in columns.items()}
        wanted = () if condition == "control" else further
        dev = dev_scores(members, len(numbers))
        shares = _choice_shares(members)
        for metric, curve in scorer.curves(values, numbers, dev, wanted).items():
            curves[CurveKey(probe, condition, metric)] = replace(curve, choice_shares=shares)
    main = MAIN_METRIC[kind]
    for key, control in list(curves.items()):
        if key.condition == "control" and key.metric == main:
            task = curves[key._replace(condition="task")]
            by_seed = np.zeros((task.draws.shape[1], 1))
            gap = Scores(task.draws - control.draws, by_seed, sample=task.layers.sample)
            selectivity = replace(task, layers=gap, best=gap.take([task.numbers.index(task.layer)]))
            curves[CurveKey(key.probe, "task", "selectivity")] = selectivity
    return curves


def only(tables: Predictions, rows: NDArray) -> Predictions:
    """With the examples at these places alone."""
    examples, runs, predictions = tables
    every_run = len(examples) * np.arange(len(runs))[:, None] + rows
    return Predictions(examples.iloc[rows], runs, predictions.iloc[every_run.ravel()])


def dev_scores(runs: pd.DataFrame, layers: int) -> NDArray:
    """(layers, folds), averaged over seeds. Results of 0.1.0 have only the mean over folds."""
    by_fold = list(runs.get("fold_dev_scores", [()]))
    scores = np.stack(by_fold) if len(by_fold[0]) else runs[["dev_score"]].to_numpy(float)
    return np.asarray(scores.reshape(layers, -1, scores.shape[1]).mean(1))


def _choice_shares(runs: pd.DataFrame) -> NDArray | None:
    """By layer, averaged over folds. Baselines, trees and earlier releases have none."""
    by_fold = list(runs.drop_duplicates("layer").get("choice_shares", [()]))
    return np.stack(by_fold).mean(1) if len(by_fold[0]) else None


def _comparable(predictions: pd.DataFrame, kind: str) -> dict[str, pd.Series]:
    if kind in ("distance", "depth"):
        return {name: predictions[name] for name in ("found", "total", "spearman", "length")}
    gold, predicted = predictions["gold"], predictions["predicted"]
    if kind == "regression":
        return {"gold": gold, "predicted": predicted}
    # Parquet need not give two columns their classes in the same order.
    classes = gold.cat.categories.union(predicted.cat.categories)
    return {
        "gold": gold.cat.set_categories(classes),
        "predicted": predicted.cat.set_categories(classes),
        "bits": predictions["bits"],
        **{name: predictions[name] for name in predictions if name.startswith(EVIDENCE)},
    }


class _Scorer:
    """Its `values` are columns of the predictions, as (layers, seeds, examples)."""

    def __init__(
        self, kind: str, examples: pd.DataFrame, bootstrap: Bootstrap, classes: list[str]
    ) -> None:
        self.kind, self.bootstrap, self.classes = kind, bootstrap, classes
        self.examples = examples
        of_words = "digest" in examples and "context" not in examples
        self.marks_spans = of_words and is_bio(classes)
        self.sentences = examples["sentence"].to_numpy()
        self.folds = np.asarray(examples.get("fold", np.zeros(len(examples), int)))

    def curves(
        self, values: dict[str, NDArray], numbers: list[int], dev: NDArray, further: Collection[str]
    ) -> dict[str, Curve]:
        chosen, layers = dev.argmax(0), len(dev)
        best = layer = int(dev.mean(1).argmax())
        if (chosen != layer).any():
            # One more row after the layers. By the mean over folds, test rows would help choose.
            picks, best = chosen[self.folds][None, None], layers
            values = {
                name: np.concatenate([column, np.take_along_axis(column, picks, 0)])
                for name, column in values.items()
            }
        curves = {}
        for metric, draws in self._metrics(values, further).items():
            hits = self._hits(values) if metric == MAIN_METRIC[self.kind] else None
            holders = self._holders(values["gold"][0, 0]) if metric == "auroc" else None
            sample = self._sample(values, metric, holders)
            bounds = _BOUNDS.get(metric.split("_")[-1], UNBOUNDED)
            averaged = self.bootstrap.over_seeds(draws)
            scores = Scores(averaged, draws[0], hits, holders, sample, bounds)
            parts = scores.take(range(layers)), scores.take([best])
            curves[metric] = Curve(*parts, [numbers[at] for at in chosen], numbers[layer], numbers)
        return curves

    def _sample(self, values: dict[str, NDArray], metric: str, holders: NDArray | None) -> Sample:
        drawn = self.bootstrap.drawn
        if metric == "uuas":
            return Sample(values["total"][0, 0].sum(), drawn)
        if holders is None:
            return Sample(len(self.sentences), drawn)
        # Near 1, an AUROC is as sure as a share of 1 / (3 × its null variance) (Newcombe 2006).
        _, rows = np.unique(values["gold"][0, 0], return_counts=True)
        of_units = 1 / (3 * null_variance(holders)) * drawn / self.bootstrap.units
        return Sample(1 / (3 * null_variance(rows)), of_units)

    def _hits(self, values: dict[str, NDArray]) -> NDArray | None:
        if self.kind == "regression":
            return None
        right = values["found"] if "found" in values else values["predicted"] == values["gold"]
        return self.bootstrap.totals(right.sum(1), self.sentences)

    def _holders(self, gold: NDArray) -> NDArray:
        members = np.unique(gold)[:, None] == gold
        return np.asarray(np.count_nonzero(self.bootstrap.totals(members, self.sentences), 1))

    def _metrics(self, values: dict[str, NDArray], further: Collection[str]) -> dict[str, NDArray]:
        bootstrap, sentences = self.bootstrap, self.sentences
        if self.kind == "classification":
            return self._class_metrics(values, further)
        if self.kind == "regression":
            gold, predicted = values["gold"], values["predicted"]
            return metrics.regression_scores(bootstrap, gold, predicted, sentences, self.folds)
        found = bootstrap.ratio(values["found"], values["total"][0, 0], sentences)
        lengths = values["length"][0, 0]
        spearman = metrics.spearman_by_length(bootstrap, values["spearman"], lengths, sentences)
        return {MAIN_METRIC[self.kind]: found, f"{self.kind}_spearman": spearman}

    def _class_metrics(
        self, values: dict[str, NDArray], further: Collection[str]
    ) -> dict[str, NDArray]:
        bootstrap, sentences, gold = self.bootstrap, self.sentences, values["gold"][0, 0]
        found = {"accuracy": bootstrap.mean(values["predicted"] == gold, sentences)}
        if np.isfinite(values["bits"]).all():
            found["information"] = metrics.information(bootstrap, gold, values["bits"], sentences)
        if "macro_f1" in further:
            found |= f1_scores(bootstrap, gold, values["predicted"], self.classes, sentences)
        if "span_f1" in further and self.marks_spans:
            predicted = values["predicted"]
            found["span_f1"] = span_f1(bootstrap, gold, predicted, self.classes, self.examples)
        if "auroc" in further and any(name.startswith(EVIDENCE) for name in values):
            evidence = {at: values.get(EVIDENCE + name) for at, name in enumerate(self.classes)}
            ranked = {at: column for at, column in evidence.items() if column is not None}
            shape = found["accuracy"].shape
            found["auroc"] = auroc(bootstrap, gold, ranked, sentences, self.folds, shape)
        return found
