"""Fitting a probe to keep, from arrays given in memory."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.compute.kind import make_kind
from pipeline.analyses.probing.compute.labelled import LabelledTask, task_runner
from pipeline.analyses.probing.compute.runner import TaskRunner
from pipeline.analyses.probing.notebook.probing import probe_settings
from pipeline.analyses.probing.registry import KINDS, PLAIN
from pipeline.errors import InputError
from pipeline.notebook.examples import Given, as_series, task_table
from pipeline.runtime.device import choose_device
from pipeline.runtime.settings import RuntimeSettings
from pipeline.stats.splitting.splits import Splits
from pipeline.vectors.arrays import finite_array
from pipeline.vectors.embedded import record_of
from pipeline.vectors.source import Vectors

_CLASS_TYPES = {"i": "int", "u": "int", "f": "float", "b": "bool"}


def fitted_probe(
    features: ArrayLike, given: Given, kind: str, options: dict[str, object], device: str
) -> Probe:
    settings = probe_settings(options | {"kinds": [kind], "controls": False, "keep": "all"})
    array = finite_array(features, "features", (2, 3))
    stack = array if array.ndim == 3 else array[None]
    origin, layers = record_of(features)
    labels = as_series(given.labels, "labels", given.regression)
    table, task_kind, cautions = task_table(given._replace(labels=labels), stack, tests=False)
    for caution in cautions:
        warnings.warn(caution.message, stacklevel=3)
    if task_kind == "regression" and not KINDS[kind].regresses:
        raise InputError(f"The {kind} probe needs classes, and these labels are regressed.")
    train, dev = (np.flatnonzero(table["split"] == name) for name in ("train", "dev"))
    # The runner answers for some rows. Dev serves, so that test is never read.
    rounds = [Splits(train, dev, dev)]
    chosen = choose_device(RuntimeSettings.parse({"device": device}))
    runner = task_runner(
        Vectors.of(stack), LabelledTask(table, task_kind, rounds), settings, chosen
    )
    own = make_kind(kind, settings)
    runner.kinds = [make_kind(PLAIN, settings), own] if own.extends_plain else [own]
    class_type = _CLASS_TYPES.get(labels.dtype.kind, "str")
    if runner.classes and class_type in ("int", "float"):
        runner = _classes_sorted(runner, int if class_type == "int" else float)
    result = runner.run(rounds)
    if not result.tested[own.name, "task"].converged.all():
        warnings.warn("The probe did not converge at every layer.", stacklevel=3)
    probe = result.probes[own.name].described(class_type=class_type)
    if not layers:
        return probe.described(stack_layers=len(stack))
    return probe.described(
        origin=origin, layers=layers, chosen_layer=layers[probe.chosen_layer or 0]
    )


def _classes_sorted(runner: TaskRunner, number: Callable[[str], float]) -> TaskRunner:
    """2 before 10, so that the columns of `predict_proba` follow numpy.unique."""
    names = runner.classes or []
    classes = sorted(names, key=number)
    places = np.array([classes.index(name) for name in names])
    return replace(runner, classes=classes, labels={"task": places[runner.labels["task"]]})
