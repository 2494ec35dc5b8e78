"""A classification or regression task, from its table to its predictions.

`probe_labels` runs the probes, the conditional probes and the baselines. It gathers all their test
answers into one set of tables, beside the checks that the report's warnings need.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from pipeline.analyses.probing.compute.baselines import BaselineLabels, Baselines, Prepared
from pipeline.analyses.probing.compute.choosing import require_rankable, suited_metric
from pipeline.analyses.probing.compute.clustering import Views
from pipeline.analyses.probing.compute.code_length import prior_code_length
from pipeline.analyses.probing.compute.conditional import conditional_probes
from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.compute.negatives import negatives_as_table
from pipeline.analyses.probing.compute.runner import TaskResult, TaskRunner
from pipeline.analyses.probing.registry import PLAIN
from pipeline.analyses.probing.settings import ProbeSettings, resolve_layer
from pipeline.analyses.probing.stored import EXACT, Checks
from pipeline.stats.baselines.controls import labels_by_type, permuted_labels
from pipeline.stats.conventions import OF_PROMPT
from pipeline.stats.splitting.folds import fitted_rows, has_ample_dev
from pipeline.stats.splitting.splits import Splits
from pipeline.stats.stored import Answers, Predictions, Run, tested_examples
from pipeline.stats.thresholds import positive_class
from pipeline.store.cache import NO_CACHE, Cache
from pipeline.store.conversation import last_message_start
from pipeline.store.joint_label import label_values
from pipeline.vectors.source import Vectors

# A layer counts as constant if this many evenly spaced examples have the same vector.
_CONSTANCY_SAMPLE = 64
_MIN_WORD_TYPES = 20


class Outcome(NamedTuple):
    """All that probing one task gives."""

    predictions: Predictions
    checks: Checks
    probes: dict[str, Probe]
    """By name."""
    views: Views | None = None
    """The test vectors with and without the MLP, if they were clustered."""
    negatives: pd.DataFrame | None = None
    """With two classes, the scores of the held-out negatives."""


@dataclass
class LabelledTask:
    """A task's examples, and how they are divided."""

    table: pd.DataFrame
    """With `row`, `sentence`, `split`, `label`, `length` and `text`, and perhaps `group`.

    If its examples point at words, `form` gives those words.
    """
    kind: str
    """classification or regression."""
    rounds: list[Splits[NDArray]]
    """The rows of train, dev and test: one division, or one for each fold."""
    language: str | None = None
    wants_auroc: bool = False
    """Whether AUROC is needed even with over two classes and another main metric."""
    positives: Sequence[str] = ()
    """The classes that the user has called positive, in this task or another."""
    precedes_answer: bool = False
    """Whether the vectors are from before the answer. The text's baselines then see none of it."""
    columns: Sequence[str] = ()
    """The names of a joint label's columns."""


def probe_labels(
    vectors: Vectors,
    task: LabelledTask,
    settings: ProbeSettings,
    device: torch.device,
    cache: Cache = NO_CACHE,
    baselines: Prepared | None = None,
) -> Outcome:
    """Probe every layer for a task, with its controls, baselines and checks.

    `baselines` is given if another process is already fitting them.
    """
    runner = replace(task_runner(vectors, task, settings, device), cache=cache)
    result = runner.run(task.rounds)

    answers: list[Answers] = []
    kinds = {kind.name: kind for kind in runner.kinds}
    for probe, condition in result.tested:
        run = Run(probe, condition)
        layers = runner.layers_of(kinds[probe])
        answers += _answers(run, result, (probe, condition), layers, kinds[probe].seeds)
    for condition, conditional in conditional_probes(runner, task.table, task.rounds):
        run = Run(PLAIN if settings.exact else EXACT, condition)
        answers += _answers(run, conditional, (PLAIN, "task"), vectors.layers, [None])
    if settings.baselines:
        plain_name = runner.kinds[0].name
        for baseline, outputs in task_baselines(task, runner).outputs(cache, baselines):
            if task.precedes_answer and baseline not in ("majority", "mean"):
                baseline = OF_PROMPT + baseline
            run = Run(plain_name, baseline)
            if runner.classes:
                answers.append(Answers.from_outputs(run, outputs, runner.ranked))
            else:
                answers.append(Answers.from_values(run, outputs))

    gold = []
    for run_answers in answers:
        # Only the control has labels of its own.
        labels = runner.labels.get(run_answers.run.condition, runner.labels["task"])
        gold.append(labels[result.rows])
    examples = tested_examples(task.table, [rows.test for rows in task.rounds])
    views = _views_to_cluster(runner, result, task.rounds[0].test)
    predictions = Predictions.from_answers(answers, gold, examples, runner.classes, task.columns)
    checks = _checks(runner, task, result, views)
    negatives = negatives_as_table(result.negatives) if result.negatives else None
    return Outcome(predictions, checks, result.probes, views, negatives)


def task_runner(
    vectors: Vectors, task: LabelledTask, settings: ProbeSettings, device: torch.device
) -> TaskRunner:
    """Number a task's labels, draw its control, choose its metric, and set up its runner."""
    table = task.table
    classes = None
    if task.kind == "regression":
        values = label_values(table["label"])
    else:
        values, names = pd.factorize(table["label"], sort=True)
        classes = [str(name) for name in names]

    labels = {"task": values}
    has_word_types = _has_word_types(table)
    if settings.controls and has_word_types:
        labels["control"] = labels_by_type(values, table["form"].str.casefold().to_numpy(), seed=0)
    elif settings.controls:
        labels["control"] = permuted_labels(values, table["split"].to_numpy(), seed=0)

    metric = suited_metric(settings.metric, values, len(classes) if classes else None)
    ranked = False
    if classes and (len(classes) == 2 or metric == "auroc" or task.wants_auroc):
        require_rankable(len(classes))
        ranked = True

    keep = settings.kept_layers(vectors.layers)
    cluster_layer = resolve_layer(vectors.layers, settings.cluster_layer)
    if settings.clustering and cluster_layer is not None:
        keep.append(cluster_layer)
    return TaskRunner(
        vectors,
        labels,
        classes,
        settings,
        device,
        # Capacity lets a probe memorise word types, but no probe can learn permuted labels.
        control_all=has_word_types,
        keep=keep,
        metric=metric,
        ranked=ranked,
        groups=table["group"].to_numpy() if "group" in table else None,
        positive=positive_class(classes, task.positives),
        columns=task.columns,
    )


def _has_word_types(table: pd.DataFrame) -> bool:
    """Tell whether the control can give each word type a random label."""
    if "context" in table:
        # A few target words would leave such a control nothing to memorise.
        return bool(table["form"].str.casefold().nunique() >= _MIN_WORD_TYPES)
    return "form" in table


def task_baselines(task: LabelledTask, runner: TaskRunner) -> Baselines:
    """Give the baselines the same labels, rounds and metric as the runner's probes."""
    labels = BaselineLabels(runner.labels["task"], runner.classes, runner.metric)
    table = task.table
    if task.precedes_answer:
        prompts = table["text"].map(lambda text: text[: last_message_start(text)])
        table = table.assign(text=prompts, length=prompts.str.split().map(len))
    return Baselines(table, task.rounds, labels, runner.settings.baselines, task.language)


def _answers(
    template: Run,
    result: TaskResult,
    key: tuple[str, str],
    layers: Sequence[int],
    seeds: Sequence[int | None],
) -> Iterator[Answers]:
    """Yield a run for each layer and seed of `result.tested[key]`.

    The runs get the probe and the condition of `template`.
    """
    tested = result.tested[key]
    for cell in np.ndindex(tested.l2.shape):
        layer_index, seed_index = cell
        dev_scores = tested.dev_scores[cell].astype(float)
        run = template._replace(
            layer=layers[layer_index],
            seed=seeds[seed_index],
            dev_score=dev_scores.mean(),
            l2=tested.l2[cell].item(),
            converged=tested.converged[cell].item(),
            fold_dev_scores=dev_scores.tolist(),
            choice_shares=result.choice_shares[key][layer_index].tolist(),
        )
        yield Answers(run, tested.predicted[cell], tested.bits[cell], tested.odds[cell])


def _views_to_cluster(runner: TaskRunner, result: TaskResult, test_rows: NDArray) -> Views | None:
    """Return the test vectors with and without the MLP, if clustering is wanted and possible."""
    layer = resolve_layer(runner.vectors.layers, runner.settings.cluster_layer)
    if not runner.settings.clustering or not runner.classes or layer is None:
        return None
    for probe in result.probes.values():
        if probe.header.kind == "mlp":
            return Views.of(probe.at(layer), runner.vectors.read(layer, test_rows))
    return None


def _checks(
    runner: TaskRunner, task: LabelledTask, result: TaskResult, views: Views | None
) -> Checks:
    """Gather the facts about a task that its answers do not show."""
    values = runner.labels["task"]
    rounds = task.rounds
    # Adam's probes learn from train alone, and stop by dev.
    is_cross_validated = runner.settings.exact and not has_ample_dev(rounds[0])
    checks = Checks(
        constant_layers=_constant_layers(runner.vectors, len(values)),
        control_by_type=_has_word_types(task.table),
        choice="cross-validated loss" if is_cross_validated else "dev loss",
    )
    if not runner.classes:
        means = [np.atleast_1d(values[fitted_rows(rows)].mean(0)).tolist() for rows in rounds]
        return checks.model_copy(update={"training_means": means})

    fields: dict[str, object] = {
        "chance": _majority_accuracy(values, rounds),
        "metric": runner.metric,
        "positive": runner.positive,
        "nmi": views.nmi(values[rounds[0].test], runner.settings.seeds) if views else None,
    }
    if result.code_length is not None:
        train_size = np.mean([len(rows.train) for rows in rounds])
        prior_lengths = [prior_code_length(values[rows.train]) for rows in rounds]
        fields["code_length"] = result.code_length.tolist()
        fields["uniform_code_length"] = float(train_size * np.log2(len(runner.classes)))
        fields["prior_code_length"] = float(np.mean(prior_lengths))
    return checks.model_copy(update=fields)


def _majority_accuracy(labels: NDArray, rounds: Sequence[Splits[NDArray]]) -> float:
    """Return the test accuracy of always giving the commonest class of the fitted rows."""
    hits = []
    for rows in rounds:
        commonest = np.bincount(labels[fitted_rows(rows)]).argmax()
        hits.append(labels[rows.test] == commonest)
    return float(np.concatenate(hits).mean())


def _constant_layers(vectors: Vectors, examples: int) -> list[int]:
    """List the layers at which a sample of the examples all have the same vector."""
    sample = np.unique(np.linspace(0, examples - 1, _CONSTANCY_SAMPLE).astype(int))
    return [
        layer for layer in vectors.layers if not np.ptp(vectors.read(layer, sample), axis=0).any()
    ]
