"""Probing arrays given in memory."""

import warnings
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import BeforeValidator

from pipeline.errors import InputError
from pipeline.evaluation.folds import make_rounds
from pipeline.notebook.examples import Given, task_table
from pipeline.probes.labelled import LabelledTask, probe_labels
from pipeline.probes.registry import EXACT
from pipeline.probes.settings import ProbeSettings
from pipeline.runtime.device import choose_device
from pipeline.runtime.settings import RuntimeSettings
from pipeline.schema import Settings, as_list
from pipeline.scoring.bootstrap import Bootstrap, interval
from pipeline.scoring.cautions import few_groups, few_positives, undertrained
from pipeline.scoring.curves import score_task
from pipeline.scoring.stored import MAIN_METRIC
from pipeline.vectors.arrays import finite_array
from pipeline.vectors.embedded import layer_numbers
from pipeline.vectors.source import Vectors


class _Metrics(Settings):
    metrics: Annotated[
        tuple[Literal["accuracy", "macro_f1", "auroc"], ...], BeforeValidator(as_list)
    ]


def probe_frame(
    features: ArrayLike, given: Given, options: dict[str, object], metrics: Any, device: str
) -> pd.DataFrame:
    settings = probe_settings(options)
    further = _Metrics.parse({"metrics": () if metrics is None else metrics}).metrics
    array = finite_array(features, "features", (2, 3))
    stack = array if array.ndim == 3 else array[None]
    table, kind = task_table(given, stack)
    if further and kind == "regression":
        raise InputError(f"{further[0]} needs classes, and these labels are regressed.")
    rounds = make_rounds(
        table["split"].to_numpy(), table["row"].to_numpy(), np.zeros(len(table)), folds=0
    )
    task = LabelledTask(table, kind, rounds, wants_auroc="auroc" in further)
    chosen = choose_device(RuntimeSettings.parse({"device": device}))
    predictions = probe_labels(Vectors.of(stack), task, settings, chosen).predictions
    bootstrap = Bootstrap.of([predictions.examples])
    curves = score_task(kind, predictions, bootstrap, further)
    shortfall = undertrained(curves, next(iter(curves)).probe, MAIN_METRIC[kind])
    doubts = [
        few_groups(bootstrap),
        shortfall and f"{shortfall}.",
        *map(few_positives, curves.values()),
    ]
    for message in dict.fromkeys(filter(None, doubts)):
        warnings.warn(message, stacklevel=3)
    layers = layer_numbers(features, len(stack))
    rows = [
        (key.probe, key.condition, layer, key.metric, *scores)
        for key, curve in curves.items()
        if key.metric != "information" and key.probe != EXACT
        for layer, *scores in zip(layers, *interval(curve.draws), strict=True)
    ]
    return pd.DataFrame(rows, columns="probe condition layer metric value ci_low ci_high".split())


def probe_settings(options: dict[str, object]) -> ProbeSettings:
    seeds = options["seeds"]
    if isinstance(seeds, np.ndarray):
        options = options | {"seeds": seeds.tolist()}
    return ProbeSettings.parse(options | {"baselines": []})
