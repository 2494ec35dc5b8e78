"""A classification or regression task, from its table to its predictions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray

from pipeline.evaluation.controls import labels_by_type, permuted_labels
from pipeline.evaluation.splits import Splits
from pipeline.evaluation.stored import Predictions, Run
from pipeline.probes.clustering import Views
from pipeline.probes.runner import TaskResult, TaskRunner
from pipeline.probes.settings import ProbeSettings
from pipeline.probes.stored import Checks
from pipeline.vectors.source import Vectors

_CONSTANCY_SAMPLE = 64


class Outcome(NamedTuple):
    predictions: Predictions
    checks: Checks
    views: Views | None = None


def probe_labels(
    vectors: Vectors,
    table: pd.DataFrame,
    kind: str,
    rounds: list[Splits[NDArray]],
    settings: ProbeSettings,
    device: torch.device,
    ranges: int = 0,
) -> Outcome:
    """`table` has `row`, `sentence`, `split`, `label`, `length` and `text`.

    If its examples point at one or two `ranges` of words, `form` gives those words.
    """
    classes = None
    if kind == "regression":
        values = table["label"].to_numpy().astype(float)
    else:
        values, names = pd.factorize(table["label"], sort=True)
        classes = list(map(str, names))
    labels = {"task": values}
    if settings.controls and ranges:
        labels["control"] = labels_by_type(values, table["form"].str.casefold().to_numpy(), seed=0)
    elif settings.controls:
        labels["control"] = permuted_labels(values, table["split"].to_numpy(), seed=0)
    clustered = [settings.cluster_layer % vectors.layers] if settings.clustering else []
    # Capacity lets a probe memorise word types, but no probe can learn permuted labels.
    runner = TaskRunner(
        vectors, labels, classes, settings, device, control_all=ranges > 0, keep=clustered
    )
    result = runner.run(rounds)

    views = None
    if classes and "mlp" in result.probes:
        views = Views.of(result.probes["mlp"], vectors.read(clustered[0], rounds[0].test))
    coded = result.code_length is not None
    checks = Checks(
        constant_layers=_constant_layers(vectors, len(table)),
        chance=_chance(values, rounds) if classes else None,
        code_length=np.asarray(result.code_length).tolist(),
        uniform_code_length=result.uniform_code_length if coded else None,
        nmi=views.nmi(values[rounds[0].test], settings.seeds) if views else None,
    )
    baselines = {
        name: np.concatenate([predict(values, rows, not classes) for rows in rounds])
        for name, predict in _baselines(table, ranges, not classes, settings)
    }
    return Outcome(_tabulated(runner, result, baselines, table), checks, views)


def _tabulated(
    runner: TaskRunner, result: TaskResult, baselines: dict[str, NDArray], table: pd.DataFrame
) -> Predictions:
    runs, gold, predicted, bits = [], [], [], []
    seeds = {kind.name: kind.seeds for kind in runner.kinds}
    for (probe, condition), tested in result.tested.items():
        for layer, at in np.ndindex(tested.dev_score.shape):
            facts = (tested.dev_score, tested.l2, tested.converged)
            own = [fact[layer, at].item() for fact in facts]
            runs.append(Run(probe, condition, layer, seeds[probe][at], *own))
            gold.append(runner.labels[condition][result.rows])
            predicted.append(tested.predicted[layer, at])
            bits.append(tested.bits[layer, at])
    for name, answers in baselines.items():
        runs.append(Run(runner.kinds[0].name, name))
        gold.append(runner.labels["task"][result.rows])
        predicted.append(answers)
        bits.append(np.full(len(result.rows), np.nan, np.float32))

    def column(parts: list[NDArray]) -> ArrayLike:
        joined = np.concatenate(parts)
        return pd.Categorical.from_codes(joined, runner.classes) if runner.classes else joined

    rows = table.iloc[result.rows]
    examples = pd.DataFrame(
        {"example": result.rows, **{c: rows[c].to_numpy() for c in ("row", "sentence", "text")}}
    )
    columns = {"gold": column(gold), "predicted": column(predicted), "bits": np.concatenate(bits)}
    return Predictions.of(runs, examples, columns)


def _baselines(
    table: pd.DataFrame, ranges: int, numeric: bool, settings: ProbeSettings
) -> Iterator[tuple[str, Callable[..., NDArray]]]:
    if not settings.baselines:
        return
    from pipeline.evaluation import baselines

    if "majority" in settings.baselines:
        yield "mean" if numeric else "majority", baselines.majority
    if "length" in settings.baselines:
        yield "length", partial(baselines.by_length, table["length"].to_numpy())
    if "lexical" in settings.baselines and ranges:
        yield "word_identity", partial(baselines.by_lookup, table["form"].to_numpy())
    elif "lexical" in settings.baselines:
        yield "bag_of_words", partial(baselines.bag_of_words, table["text"].tolist())


def _chance(values: NDArray, rounds: list[Splits[NDArray]]) -> float:
    hits = [values[rows.test] == np.bincount(values[rows.train]).argmax() for rows in rounds]
    return float(np.concatenate(hits).mean())


def _constant_layers(vectors: Vectors, examples: int) -> list[int]:
    sample = np.unique(np.linspace(0, examples - 1, _CONSTANCY_SAMPLE).astype(int))
    return [
        layer
        for layer in range(vectors.layers)
        if not np.ptp(vectors.read(layer, sample), axis=0).any()
    ]
