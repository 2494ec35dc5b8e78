"""Probing arrays given in memory."""

import warnings
from collections.abc import Collection, Iterator
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import BeforeValidator

from pipeline.analyses.probing.compute.examples import task_folds, task_rounds
from pipeline.analyses.probing.compute.labelled import LabelledTask, probe_labels
from pipeline.analyses.probing.scoring.below_chance import below_chance_p
from pipeline.analyses.probing.scoring.cautions import undertrained
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.probing.stored import EXACT, LEAK
from pipeline.errors import InputError
from pipeline.notebook.examples import Given, task_table
from pipeline.runtime.device import choose_device
from pipeline.runtime.settings import RuntimeSettings
from pipeline.schema import Settings, as_list
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.cautions import few_groups, few_positives
from pipeline.stats.inference.curves import Curve, CurveKey, score_task
from pipeline.stats.stored import Predictions
from pipeline.store.scores import ALPHA, MAIN_METRIC
from pipeline.vectors.arrays import finite_array
from pipeline.vectors.embedded import layer_numbers
from pipeline.vectors.source import Vectors

_MOSTLY_ONE_CLASS = 0.75
_COLUMNS = "probe condition layer metric value ci_low ci_high chosen".split()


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
    table, kind, cautions = task_table(given, stack)
    if further and kind == "regression":
        raise InputError(f"{further[0]} needs classes, and these labels are regressed.")
    folds = task_folds(table, kind, given.split is not None, settings)
    task = LabelledTask(
        table, kind, task_rounds(table, kind, folds), wants_auroc="auroc" in further
    )
    for caution in cautions:
        if not (folds and caution.of_splits):
            warnings.warn(caution.message, stacklevel=3)

    chosen = choose_device(RuntimeSettings.parse({"device": device}))
    predictions, checks, *_ = probe_labels(Vectors.of(stack), task, settings, chosen)
    metric = checks.metric or MAIN_METRIC[kind]
    bootstrap = Bootstrap.of([predictions.examples])
    # The search for a leak reads AUROC, wherever there is one.
    curves = score_task(kind, predictions, bootstrap, [*further, metric, "auroc"])
    for message in _doubts(kind, metric, further, predictions, curves, bootstrap):
        warnings.warn(message, stacklevel=3)

    layers = layer_numbers(features, len(stack))
    rows = []
    for key, curve in curves.items():
        if key.probe != EXACT:
            for index, scores in enumerate(zip(*curve.intervals(), strict=True)):
                is_chosen = key.condition == "task" and index == curve.layer
                place = key.probe, key.condition, layers[index], key.metric
                rows.append((*place, *scores, is_chosen))
    frame = _as_asked(pd.DataFrame(rows, columns=_COLUMNS), further, metric)
    plain = curves[CurveKey(next(iter(curves)).probe, "task", metric)]
    best = plain.best.estimate()._asdict() | {"layers": [layers[index] for index in plain.chosen]}
    frame.attrs.update(metric=metric, folds=folds, best=best)
    return frame


def _as_asked(scores: pd.DataFrame, further: Collection[str], metric: str) -> pd.DataFrame:
    """The rows that the caller expects. The metric of unbalanced classes gets columns instead.

    So the number of rows never depends on the shares of the classes.
    """
    unasked = {"information", "auroc", "macro_f1"} - set(further)
    shown = scores[~scores["metric"].isin(unasked)].reset_index(drop=True)
    if metric not in unasked:
        return shown
    names = {"value": metric, "ci_low": f"{metric}_low", "ci_high": f"{metric}_high"}
    keys = ["probe", "condition", "layer"]
    judged = scores.loc[scores["metric"] == metric, [*keys, *names]].rename(columns=names)
    return shown.merge(judged.drop_duplicates(keys), "left", keys)


def _doubts(
    kind: str,
    metric: str,
    further: Collection[str],
    predictions: Predictions,
    curves: dict[CurveKey, Curve],
    bootstrap: Bootstrap,
) -> Iterator[str]:
    """The warnings that a study would give of these scores."""
    plain = next(iter(curves)).probe
    gold = predictions.predictions["gold"][: len(predictions.examples)]
    commonest = gold.value_counts(normalize=True).max()
    if metric in ("auroc", "macro_f1") and metric not in further and commonest >= _MOSTLY_ONE_CLASS:
        yield (
            f"One class has {commonest:.0%} of the test rows, so accuracy says little. Read the "
            f"column `{metric}`."
        )
    if narrow := few_groups(bootstrap):
        yield narrow
    if shortfall := undertrained(curves, plain, MAIN_METRIC[kind]):
        yield f"{shortfall}."
    if "auroc" in (*further, metric):
        ranking = curves.get(CurveKey(plain, "task", "auroc"))
        if ranking and (rare := few_positives(ranking)):
            yield rare
    if below_chance_p(kind, predictions, curves, bootstrap) < ALPHA:
        yield f"{LEAK} Give `groups`, to keep such rows together."


def probe_settings(options: dict[str, object]) -> ProbeSettings:
    seeds = options["seeds"]
    if isinstance(seeds, np.ndarray):
        options = options | {"seeds": seeds.tolist()}
    return ProbeSettings.parse(options | {"baselines": []})
