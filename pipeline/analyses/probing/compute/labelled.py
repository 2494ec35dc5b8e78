"""A classification or regression task, from its table to its predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from pipeline.analyses.probing.compute.choosing import require_rankable, suited_metric
from pipeline.analyses.probing.compute.clustering import Views
from pipeline.analyses.probing.compute.code_length import prior_code_length
from pipeline.analyses.probing.compute.conditional import conditional_probes
from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.compute.runner import TaskResult, TaskRunner
from pipeline.analyses.probing.registry import PLAIN
from pipeline.analyses.probing.settings import ProbeSettings, layer_among
from pipeline.analyses.probing.stored import EXACT, Checks
from pipeline.stats.baselines.controls import labels_by_type, permuted_labels
from pipeline.stats.splitting.folds import fitted_rows, has_ample_dev
from pipeline.stats.splitting.splits import Splits
from pipeline.stats.stored import Answers, Predictions, Run, tested_examples
from pipeline.store.cache import NO_CACHE, Arrays, Cache
from pipeline.tasks.stored import ROW_COLUMNS
from pipeline.vectors.source import Vectors

_CONSTANCY_SAMPLE = 64
_FEW_TYPES = 20


class Outcome(NamedTuple):
    predictions: Predictions
    checks: Checks
    probes: dict[str, Probe]
    views: Views | None = None


@dataclass
class LabelledTask:
    table: pd.DataFrame
    """With `row`, `sentence`, `split`, `label`, `length` and `text`, and perhaps `group`.

    If its examples point at words, `form` gives those words.
    """
    kind: str
    rounds: list[Splits[NDArray]]
    language: str | None = None
    wants_auroc: bool = False
    """Even if it has more than two classes, and it is not judged by AUROC."""


def probe_labels(
    vectors: Vectors,
    task: LabelledTask,
    settings: ProbeSettings,
    device: torch.device,
    kept: Cache = NO_CACHE,
) -> Outcome:
    table, rounds = task.table, task.rounds
    runner = replace(task_runner(vectors, task, settings, device), kept=kept)
    result, values = runner.run(rounds), runner.labels["task"]
    seeds = {kind.name: kind.seeds for kind in runner.kinds}
    answers: list[Answers] = []
    for probe, condition in result.tested:
        key = probe, condition
        answers += _answers(key, result, key, vectors.layers, list(seeds[probe]))
    for condition, own in conditional_probes(runner, table, rounds):
        key = PLAIN if settings.exact else EXACT, condition
        answers += _answers(key, own, (PLAIN, "task"), vectors.layers, [None])
    if settings.baselines:
        for name, outputs in _baselines(task, runner):
            answers.append(Answers.of(Run(runner.kinds[0].name, name), outputs, runner.ranked))
    gold = [runner.labels.get(own.run.condition, values)[result.rows] for own in answers]
    examples = tested_examples(table, [rows.test for rows in rounds])

    views = None
    mlp = next((probe for probe in result.probes.values() if probe.header.kind == "mlp"), None)
    layer = layer_among(vectors.layers, settings.cluster_layer)
    if settings.clustering and runner.classes and mlp and layer is not None:
        views = Views.of(mlp.at(layer), vectors.read(layer, rounds[0].test))
    predictions = Predictions.of_answers(answers, gold, examples, runner.classes)
    return Outcome(predictions, _checks(runner, task, result, views), result.probes, views)


def task_runner(
    vectors: Vectors, task: LabelledTask, settings: ProbeSettings, device: torch.device
) -> TaskRunner:
    table, classes = task.table, None
    if task.kind == "regression":
        values = table["label"].to_numpy().astype(float)
    else:
        values, names = pd.factorize(table["label"], sort=True)
        classes = list(map(str, names))
    labels, by_type = {"task": values}, _has_word_types(table)
    if settings.controls and by_type:
        labels["control"] = labels_by_type(values, table["form"].str.casefold().to_numpy(), seed=0)
    elif settings.controls:
        labels["control"] = permuted_labels(values, table["split"].to_numpy(), seed=0)
    count = len(classes) if classes else None
    metric = suited_metric(settings.metric, values, count)
    if ranked := bool(count) and (count == 2 or metric == "auroc" or task.wants_auroc):
        require_rankable(count or 0)
    layer = layer_among(vectors.layers, settings.cluster_layer)
    clustered = [layer] if settings.clustering and layer is not None else []
    return TaskRunner(
        vectors,
        labels,
        classes,
        settings,
        device,
        # Capacity lets a probe memorise word types, but no probe can learn permuted labels.
        control_all=by_type,
        keep=[*settings.kept_layers(vectors.layers), *clustered],
        metric=metric,
        ranked=ranked,
        groups=table["group"].to_numpy() if "group" in table else None,
    )


def _baselines(task: LabelledTask, runner: TaskRunner) -> Iterator[tuple[str, NDArray]]:
    """They read no vectors, so every model and pooling shares them."""
    table = task.table.drop(columns=[*ROW_COLUMNS, "sentence", "passage"], errors="ignore")
    cues, values = (runner.settings.baselines, task.language), runner.labels["task"]

    def compute() -> Arrays:
        # Here, since scikit-learn takes a second to import.
        from pipeline.stats.baselines.cues import baseline_answers

        found = baseline_answers(table, *cues, values, task.rounds, runner.classes, runner.metric)
        return {f"{at:02} {name}": outputs for at, (name, outputs) in enumerate(found)}

    examples = pd.util.hash_pandas_object(table, index=False).to_numpy()
    splits = (part for rows in task.rounds for part in rows)
    piece = runner.kept.under(
        [*table], examples, cues, values, runner.classes, runner.metric, *splits
    )
    for name, outputs in piece.get(compute, "sets of baselines").items():
        yield name.partition(" ")[2], outputs


def _has_word_types(table: pd.DataFrame) -> bool:
    """A few target words would leave a label for each type nothing to memorise."""
    if "context" in table:
        return bool(table["form"].str.casefold().nunique() >= _FEW_TYPES)
    return "form" in table


def _answers(
    name: tuple[str, str],
    result: TaskResult,
    key: tuple[str, str],
    layers: Sequence[int],
    seeds: list[int | None],
) -> Iterator[Answers]:
    """A run for each layer and seed of `result.tested[key]`, under this probe and condition."""
    tested = result.tested[key]
    for cell in np.ndindex(tested.l2.shape):
        layer_index, seed_index = cell
        dev_scores = tested.dev_scores[cell].astype(float)
        run = Run(
            *name,
            layers[layer_index],
            seeds[seed_index],
            dev_score=dev_scores.mean(),
            l2=tested.l2[cell].item(),
            converged=tested.converged[cell].item(),
            fold_dev_scores=dev_scores.tolist(),
            choice_shares=result.choice_shares[key][layer_index].tolist(),
        )
        yield Answers(run, tested.predicted[cell], tested.bits[cell], tested.odds[cell])


def _checks(
    runner: TaskRunner, task: LabelledTask, result: TaskResult, views: Views | None
) -> Checks:
    values, rounds = runner.labels["task"], task.rounds
    constant = _constant_layers(runner.vectors, len(values))
    # Adam's probes learn from train alone, and stop by dev.
    cross_validated = runner.settings.exact and not has_ample_dev(rounds[0])
    checks = Checks(
        constant_layers=constant,
        control_by_type=_has_word_types(task.table),
        choice="cross-validated loss" if cross_validated else "dev loss",
    )
    if not runner.classes:
        return checks
    hits = []
    for rows in rounds:
        fitted = values[fitted_rows(rows)]
        hits.append(values[rows.test] == np.bincount(fitted).argmax())
    of_classes = {
        "chance": float(np.concatenate(hits).mean()),
        "metric": runner.metric,
        "nmi": views.nmi(values[rounds[0].test], runner.settings.seeds) if views else None,
    }
    checks = checks.model_copy(update=of_classes)
    if result.code_length is None:
        return checks
    trains = [values[rows.train] for rows in rounds]
    lengths = {
        "code_length": result.code_length.tolist(),
        "uniform_code_length": float(np.mean([*map(len, trains)]) * np.log2(len(runner.classes))),
        "prior_code_length": float(np.mean([*map(prior_code_length, trains)])),
    }
    return checks.model_copy(update=lengths)


def _constant_layers(vectors: Vectors, examples: int) -> list[int]:
    sample = np.unique(np.linspace(0, examples - 1, _CONSTANCY_SAMPLE).astype(int))
    return [
        layer for layer in vectors.layers if not np.ptp(vectors.read(layer, sample), axis=0).any()
    ]
