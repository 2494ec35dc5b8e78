"""Probing arrays given in memory."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pipeline.corpora.labels import MAX_MAGNITUDE, is_regression
from pipeline.corpora.split_names import split_named
from pipeline.errors import InputError
from pipeline.evaluation.folds import make_rounds
from pipeline.evaluation.splits import complete_splits
from pipeline.evaluation.vetting import Unsupported, vet
from pipeline.notebook.arguments import finite_array, listed
from pipeline.probes.labelled import probe_labels
from pipeline.probes.settings import ProbeSettings
from pipeline.runtime.device import choose_device
from pipeline.runtime.settings import RuntimeSettings
from pipeline.scoring.bootstrap import Bootstrap, interval
from pipeline.scoring.curves import score_task
from pipeline.vectors.source import Vectors


def probe_frame(
    features: ArrayLike,
    labels: Any,
    split: Any,
    regression: bool | None,
    options: dict[str, object],
    device: str,
) -> pd.DataFrame:
    if isinstance(seeds := options["seeds"], range | np.ndarray):
        options = options | {"seeds": [int(seed) for seed in seeds]}
    settings = ProbeSettings.parse(options | {"baselines": []})
    array = finite_array(features, "features", (2, 3))
    stack = array if array.ndim == 3 else array[None]
    table, kind = _task_table(labels, split, stack.shape[1], regression)
    rounds = make_rounds(
        table["split"].to_numpy(), table["row"].to_numpy(), np.zeros(len(table)), folds=0
    )
    outcome = probe_labels(
        Vectors.of(stack),
        table,
        kind,
        rounds,
        settings,
        choose_device(RuntimeSettings.parse({"device": device})),
    )
    curves = score_task(
        kind, outcome.predictions, Bootstrap(outcome.predictions.examples["sentence"].to_numpy())
    )
    rows = [
        (key.probe, key.condition, layer, key.metric, *scores)
        for key, curve in curves.items()
        if key.metric != "information"
        for layer, scores in enumerate(zip(*interval(curve.draws), strict=True))
    ]
    return pd.DataFrame(rows, columns="probe condition layer metric value ci_low ci_high".split())


def _task_table(
    labels: Any, split: Any, examples: int, regression: bool | None
) -> tuple[pd.DataFrame, str]:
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
    splits, _ = complete_splits(given, ids, [""] * examples if regression else texts, seed=0)
    try:
        cautions = vet(zip(ids, texts, splits, strict=True), classification=not regression)
    except Unsupported as reason:
        raise InputError(f"The task cannot be probed: {reason}.") from None
    for caution in cautions:
        warnings.warn(caution.message, stacklevel=4)
    rows = np.arange(examples)
    return pd.DataFrame(
        {"row": rows, "sentence": rows, "split": splits, "label": texts, "text": ids}
    ), kind
