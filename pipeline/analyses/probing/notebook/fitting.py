"""Fitting a probe to keep, from arrays that are given in memory. This is `fit_probe`."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.compute.kind import make_kind
from pipeline.analyses.probing.compute.labelled import LabelledTask, task_runner
from pipeline.analyses.probing.compute.runner import TaskRunner
from pipeline.analyses.probing.notebook.probing import (
    named_positive,
    probe_settings,
    require_regressor,
)
from pipeline.analyses.probing.registry import PLAIN
from pipeline.notebook.examples import ExampleArguments, as_labels, task_table
from pipeline.runtime.device import choose_device
from pipeline.runtime.settings import RuntimeSettings
from pipeline.stats.splitting.splits import Splits
from pipeline.vectors.embedded import origin_and_layers
from pipeline.vectors.source import Vectors
from pipeline.vectors.token_vectors import pooled_features

# From NumPy's kind of dtype to a `ProbeHeader.class_type`. Any other labels are strings.
_CLASS_TYPES = {"i": "int", "u": "int", "f": "float", "b": "bool"}


def fit_probe_to_arrays(
    features: Any,
    given: ExampleArguments,
    kind: str,
    options: dict[str, object],
    device: str,
    positive: object = None,
) -> Probe:
    """Fit one kind of probe to every layer, on train and dev alone.

    Args:
        features: As (layers, examples, width), or (examples, width) for one layer, or tokens.
        given: The labels, and perhaps the splits and groups.
        kind: A built-in kind, or the user's own as `module:attribute`.
        options: Further params under `probe`.
        device: As `runtime.device`.
        positive: Of two classes, the one that is to be caught.
    """
    settings = probe_settings(options | {"kinds": [kind], "controls": False, "keep": "all"})
    stack, tokens = pooled_features(features)
    origin, layers = origin_and_layers(stack)
    labels = as_labels(given.labels, given.regression)
    given = given._replace(labels=labels)
    table, task_kind, cautions, columns = task_table(given, stack, tests=False)
    for caution in cautions:
        warnings.warn(caution.message, stacklevel=3)
    probe_kind = make_kind(kind, settings)
    if task_kind == "regression":
        require_regressor(kind, settings, columns)

    train = np.flatnonzero(table["split"] == "train")
    dev = np.flatnonzero(table["split"] == "dev")
    # The runner needs some rows to test on. Dev serves, so that the test rows are never read.
    rounds = [Splits(train, dev, dev)]
    positives = named_positive(positive, table)
    task = LabelledTask(table, task_kind, rounds, positives=positives, columns=columns)
    chosen_device = choose_device(RuntimeSettings.parse({"device": device}))
    vectors = Vectors.from_array(stack, tokens=tokens)
    runner = task_runner(vectors, task, settings, chosen_device)
    runner.kinds = [probe_kind]
    if probe_kind.extends_plain or probe_kind.reads_tokens:
        runner.kinds = [make_kind(PLAIN, settings), probe_kind]
    class_type = "float" if columns else _CLASS_TYPES.get(labels.dtype.kind, "str")
    if runner.classes and class_type in ("int", "float"):
        runner = _sort_classes(runner, int if class_type == "int" else float)

    result = runner.run(rounds)
    if not result.tested[probe_kind.name, "task"].converged.all():
        warnings.warn("The probe did not converge at every layer.", stacklevel=3)
    probe = result.probes[probe_kind.name].with_header(class_type=class_type)
    if not layers:
        return probe.with_header(stack_layers=len(stack))
    # The runner numbered the layers from 0, and the features know their numbers in the model.
    chosen_layer = layers[probe.chosen_layer or 0]
    return probe.with_header(origin=origin, layers=layers, chosen_layer=chosen_layer)


def _sort_classes(runner: TaskRunner, parse_number: Callable[[str], float]) -> TaskRunner:
    """Put class 2 before class 10, so that the columns of `predict_proba` follow numpy.unique."""
    old_order = runner.classes or []
    new_order = sorted(old_order, key=parse_number)
    new_numbers = np.array([new_order.index(name) for name in old_order])
    return replace(runner, classes=new_order, labels={"task": new_numbers[runner.labels["task"]]})
