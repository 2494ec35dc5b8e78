"""A task's stored predictions to scores by layer, with their bootstrap draws."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.evaluation.stored import Predictions
from pipeline.scoring import metrics
from pipeline.scoring.bootstrap import Bootstrap
from pipeline.scoring.f1 import f1_scores
from pipeline.scoring.stored import MAIN_METRIC


class CurveKey(NamedTuple):
    probe: str
    condition: str
    metric: str


@dataclass
class Curve:
    """A baseline's curve has one layer, and `dev` is NaN."""

    draws: NDArray
    seed_spread: NDArray
    dev: NDArray


def score_task(
    kind: str,
    tables: Predictions,
    bootstrap: Bootstrap,
    only_rows: NDArray | None = None,
    f1: bool = False,
) -> dict[CurveKey, Curve]:
    """`only_rows` restricts the scores to the examples that another model also has."""
    examples, runs, predictions = tables
    chosen = slice(None) if only_rows is None else np.isin(example_ids(examples), only_rows)
    sentences = examples["sentence"].to_numpy()[chosen]
    comparable = _comparable(predictions, kind)
    columns = {
        name: (column.cat.codes if column.dtype == "category" else column)
        .to_numpy()
        .reshape(len(runs), -1)
        for name, column in comparable.items()
    }
    curves = {}
    for (probe, condition), members in runs.groupby(
        ["probe", "condition"], sort=False, observed=True
    ):
        shape = (members["layer"].nunique(dropna=False), -1)
        values = {
            name: column[members.index][:, chosen].reshape(*shape, len(sentences))
            for name, column in columns.items()
        }
        dev = members["dev_score"].to_numpy(float).reshape(shape).mean(1)
        scores = _metrics(kind, values, sentences, bootstrap)
        if f1 and kind == "classification":
            classes = list(comparable["gold"].cat.categories)
            scores |= f1_scores(bootstrap, values["gold"], values["predicted"], classes, sentences)
        for metric, draws in scores.items():
            seeds = draws.shape[-1]
            spread = draws[0].std(-1, ddof=1) if seeds > 1 else np.full(len(dev), np.nan)
            curves[CurveKey(probe, condition, metric)] = Curve(
                bootstrap.over_seeds(draws), spread, dev
            )
    main = MAIN_METRIC[kind]
    for key, control in list(curves.items()):
        if key.condition == "control" and key.metric == main:
            task = curves[key._replace(condition="task")]
            unknown = np.full(len(task.dev), np.nan)
            curves[CurveKey(key.probe, "task", "selectivity")] = Curve(
                task.draws - control.draws, unknown, task.dev
            )
    return curves


def example_ids(examples: pd.DataFrame) -> NDArray:
    """What identifies an example across models, of which one may have dropped some."""
    return np.asarray(examples["row" if "row" in examples else "sentence"])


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
    }


def _metrics(
    kind: str, values: dict[str, NDArray], sentences: NDArray, bootstrap: Bootstrap
) -> dict[str, NDArray]:
    if kind == "regression":
        return metrics.regression_scores(bootstrap, values["gold"], values["predicted"], sentences)
    if kind == "classification":
        found = {"accuracy": bootstrap.mean(values["predicted"] == values["gold"], sentences)}
        if np.isfinite(values["bits"]).all():
            found["information"] = metrics.information(
                bootstrap, values["gold"][0, 0], values["bits"], sentences
            )
        return found
    lengths = values["length"][0, 0]
    return {
        MAIN_METRIC[kind]: bootstrap.ratio(values["found"], values["total"][0, 0], sentences),
        f"{kind}_spearman": metrics.spearman_by_length(
            bootstrap, values["spearman"], lengths, sentences
        ),
    }
