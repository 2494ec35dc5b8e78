"""Probing arrays given in memory."""

import warnings
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import BeforeValidator

from pipeline.corpora.labels import MAX_MAGNITUDE, is_regression
from pipeline.corpora.split_names import split_named
from pipeline.errors import InputError
from pipeline.evaluation.folds import make_rounds
from pipeline.evaluation.partition import shared_documents
from pipeline.evaluation.splits import complete_splits
from pipeline.evaluation.vetting import Unsupported, vet
from pipeline.notebook.arguments import finite_array, listed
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
from pipeline.vectors.source import Vectors


class Given(NamedTuple):
    """What the caller says of the examples."""

    labels: Any
    split: Any
    groups: Any
    regression: bool | None


class _Metrics(Settings):
    metrics: Annotated[
        tuple[Literal["accuracy", "macro_f1", "auroc"], ...], BeforeValidator(as_list)
    ]


def probe_frame(
    features: ArrayLike, given: Given, options: dict[str, object], metrics: Any, device: str
) -> pd.DataFrame:
    if isinstance(seeds := options["seeds"], range | np.ndarray):
        options = options | {"seeds": [int(seed) for seed in seeds]}
    settings = ProbeSettings.parse(options | {"baselines": []})
    further = _Metrics.parse({"metrics": () if metrics is None else metrics}).metrics
    array = finite_array(features, "features", (2, 3))
    stack = array if array.ndim == 3 else array[None]
    table, kind = _task_table(given, stack.shape[1])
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
    rows = [
        (key.probe, key.condition, layer, key.metric, *scores)
        for key, curve in curves.items()
        if key.metric != "information" and key.probe != EXACT
        for layer, scores in enumerate(zip(*interval(curve.draws), strict=True))
    ]
    return pd.DataFrame(rows, columns="probe condition layer metric value ci_low ci_high".split())


def _group_names(groups: Any, examples: int) -> list[str]:
    if groups is None:
        return [str(n) for n in range(examples)]
    values = pd.Series(listed(groups.tolist() if hasattr(groups, "tolist") else groups, "groups"))
    if len(values) != examples:
        raise InputError(f"There are {examples} examples and {len(values)} groups.")
    if values.isna().any():
        raise InputError(f"Group {values.isna().idxmax()} is empty.")
    return list(map(str, values))


def _task_table(told: Given, examples: int) -> tuple[pd.DataFrame, str]:
    labels, split, regression = told.labels, told.split, told.regression
    values = pd.Series(listed(labels.tolist() if hasattr(labels, "tolist") else labels, "labels"))
    names = listed(split, "split")
    if not len(values) == len(names) == examples:
        raise InputError(
            f"There are {examples} examples, {len(values)} labels and {len(names)} splits."
        )
    if (bad := values.isna() | values.isin([np.inf, -np.inf, ""])).any():
        raise InputError(f"Label {bad.idxmax()} is empty or not finite.")
    if regression is None:
        regression = values.dtype.kind == "f" and is_regression("labels", map(str, values), (), ())
    if regression and values.dtype.kind not in "fiub":
        raise InputError("Regression needs labels that are numbers.")
    if regression and (huge := values.astype(float).abs() > MAX_MAGNITUDE).any():
        raise InputError(f"Label {huge.idxmax()} is beyond ±{MAX_MAGNITUDE:g}.")
    given = [split_named(str(name)) for name in names]
    if None in given:
        raise InputError(f"The split {names[given.index(None)]!r} is not train, dev or test.")
    for needed in ("train", "test"):
        if needed not in given:
            raise InputError(f"No example is in the {needed} split.")
    kind = "regression" if regression else "classification"
    texts, ids = (
        [str(float(v) if regression else v) for v in values],
        [str(n) for n in range(examples)],
    )
    groups = _group_names(told.groups, examples)
    splits, _ = complete_splits(given, groups, [""] * examples if regression else texts, seed=0)
    try:
        cautions = vet(zip(ids, texts, splits, strict=True), classification=not regression)
    except Unsupported as reason:
        raise InputError(f"The task cannot be probed: {reason}.") from None
    for caution in cautions + shared_documents(groups, splits):
        warnings.warn(caution.message, stacklevel=4)
    rows = np.arange(examples)
    columns = {"split": splits, "group": groups, "label": texts, "text": ids}
    return pd.DataFrame({"row": rows, "sentence": rows, **columns}), kind
