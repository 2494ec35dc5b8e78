"""Probes arrays that are given in memory, for `layerscope.probe`.

The probes are fitted and scored by the same code as in a study. What a study would write to
warnings.csv is raised as Python warnings.
"""

import warnings
from collections.abc import Collection, Iterator
from numbers import Real
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from pipeline.analyses.probing.compute.examples import task_folds, task_rounds
from pipeline.analyses.probing.compute.kind import make_kind
from pipeline.analyses.probing.compute.labelled import LabelledTask, Outcome, probe_labels
from pipeline.analyses.probing.scoring.below_chance import below_chance_p
from pipeline.analyses.probing.scoring.cautions import undertrained
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.probing.stored import EXACT, LEAK
from pipeline.errors import InputError
from pipeline.notebook.examples import ExampleArguments, task_table
from pipeline.runtime.device import choose_device
from pipeline.runtime.settings import RuntimeSettings
from pipeline.schema import Settings, as_list
from pipeline.stats.conventions import ALPHA, MAIN_METRIC
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.cautions import few_groups, few_positives
from pipeline.stats.inference.curves import Curve, CurveKey, score_task
from pipeline.stats.inference.operating_points import (
    RECALL,
    ScoredRows,
    operating_point,
    stored_negatives,
)
from pipeline.stats.stored import Predictions
from pipeline.stats.thresholds import negatives_needed, percent
from pipeline.vectors.embedded import layer_numbers
from pipeline.vectors.source import Vectors
from pipeline.vectors.token_vectors import pooled_features

# Where one class has this share of the test rows, the caller is told that accuracy says little.
_MOSTLY_ONE_CLASS = 0.75
# These metrics get rows only if the caller asks for them.
_OPTIONAL_METRICS = {"information", "auroc", "macro_f1"}
# A warning points past `probe_frame` and `layerscope.probe`, at the caller's own line.
_CALLER = 3


class _Metrics(Settings):
    """Checks the argument `metrics`, which is one name or several."""

    metrics: Annotated[
        tuple[Literal["accuracy", "macro_f1", "auroc", "recall_at_fpr"], ...],
        BeforeValidator(as_list),
    ]


class _Row(NamedTuple):
    """A row of the frame that the caller gets."""

    probe: str
    condition: str
    layer: int
    metric: str
    value: float
    ci_low: float
    ci_high: float
    chosen: bool


def probe_frame(
    features: Any,
    given: ExampleArguments,
    options: dict[str, object],
    metrics: Any,
    device: str,
    positive: object = None,
) -> pd.DataFrame:
    """Fit and score a probe on each layer of `features`.

    Args:
        features: As (layers, examples, width), or (examples, width) for a single layer, or tokens.
        given: The labels, and any splits and groups.
        options: Keys of the params' section `probe`, with `seeds` among them.
        metrics: The further metrics that get rows: None, one name or several.
        device: Where the probes are fitted.
        positive: Of two classes, the one that is to be caught.

    Returns:
        A `_Row` for each probe, condition, layer and metric. Its `attrs` hold the `metric` that the
        task is judged by, the number of `folds`, and the plain probe's `best` score.

    Raises:
        InputError: If the arguments do not fit together, or the task cannot be learned.
    """
    settings = probe_settings(options)
    requested = _Metrics.parse({"metrics": () if metrics is None else metrics}).metrics
    stack, tokens = pooled_features(features)
    table, kind, cautions, columns = task_table(given, stack)
    if requested and kind == "regression":
        raise InputError(f"{requested[0]} needs classes, and these labels are regressed.")
    for name in settings.kinds:
        if kind == "regression":
            require_regressor(name, settings, columns)
    class_count = table["label"].nunique()
    if RECALL in requested and class_count != 2:
        raise InputError(f"{RECALL} needs two classes, and these labels have {class_count}.")

    folds = task_folds(table, kind, given.split is not None, settings)
    rounds = task_rounds(table, kind, folds)
    positives = named_positive(positive, table)
    task = LabelledTask(
        table, kind, rounds, wants_auroc="auroc" in requested, positives=positives, columns=columns
    )
    for caution in cautions:
        # Folds replace the splits, and so end any doubt about those.
        if not (folds and caution.of_splits):
            warnings.warn(caution.message, stacklevel=_CALLER)

    torch_device = choose_device(RuntimeSettings.parse({"device": device}))
    outcome = probe_labels(Vectors.from_array(stack, tokens=tokens), task, settings, torch_device)
    predictions = outcome.predictions
    metric = outcome.checks.metric or MAIN_METRIC[kind]
    bootstrap = Bootstrap.of([predictions.examples])
    # The test for a leak reads AUROC wherever there is one, so it is always computed.
    curves = score_task(kind, predictions, bootstrap, [*requested, metric, "auroc"])
    for message in _warning_messages(kind, metric, requested, predictions, curves, bootstrap):
        warnings.warn(message, stacklevel=_CALLER)

    layers = layer_numbers(stack, len(stack))
    rows = list(_rows(curves, layers))
    if RECALL in requested:
        rows += _recall_rows(outcome, curves, layers, settings.fpr, bootstrap)
    scores = pd.DataFrame(rows, columns=_Row._fields)
    frame = _select_metrics(scores, requested, metric)
    plain_curve = curves[CurveKey(_plain_probe(curves), "task", metric)]
    chosen_layers = [layers[index] for index in plain_curve.chosen]
    best = plain_curve.best.estimate()._asdict() | {"layers": chosen_layers}
    frame.attrs.update(metric=metric, folds=folds, best=best, positive=outcome.checks.positive)
    return frame


def probe_settings(options: dict[str, object]) -> ProbeSettings:
    """Check a caller's options as the params' section `probe` is. Arrays get no baselines."""
    seeds = options["seeds"]
    if isinstance(seeds, np.ndarray):
        options = options | {"seeds": seeds.tolist()}
    return ProbeSettings.parse(options | {"baselines": []})


def require_regressor(name: str, settings: ProbeSettings, columns: list[str]) -> None:
    """Refuse a kind of probe that cannot regress the labels. Only joint labels have `columns`."""
    kind = make_kind(name, settings)
    if not kind.regresses:
        raise InputError(f"The {name} probe needs classes, and these labels are regressed.")
    if not kind.takes_values(columns):
        raise InputError(
            f"These labels have several columns, and {name} does not set `takes_joint_labels`."
        )


def named_positive(positive: object, table: pd.DataFrame) -> list[str]:
    """Check the caller's positive class, and return it as the table of examples spells it."""
    if positive is None:
        return []
    classes = sorted(set(table["label"]))
    if len(classes) != 2:
        raise InputError(f"`positive` needs two classes, and these labels have {len(classes)}.")
    spellings = [str(positive)]
    if isinstance(positive, Real):
        spellings.append(str(float(positive)))
    for name in spellings:
        if name in classes:
            return [name]
    raise InputError(f"`positive` is {positive!r}, and the classes are {' and '.join(classes)}.")


def _recall_rows(
    outcome: Outcome,
    curves: dict[CurveKey, Curve],
    layers: list[int],
    fpr: float,
    bootstrap: Bootstrap,
) -> list[_Row]:
    """Give each probe's operating point at each layer, and warn where negatives are too few."""
    assert outcome.negatives is not None and outcome.checks.positive
    rows = []
    messages = []
    for key, curve in curves.items():
        if (key.condition, key.metric) != ("task", "accuracy") or key.probe == EXACT:
            continue
        for index, layer in enumerate(layers):
            fold_layers = [index] * len(curve.chosen)
            tested = ScoredRows.of(
                outcome.predictions, key.probe, fold_layers, outcome.checks.positive
            )
            negatives = stored_negatives(outcome.negatives, key.probe, fold_layers)
            point = operating_point(tested, negatives, fpr, bootstrap)
            for metric, estimate in point.estimates().items():
                rows.append(_Row(key.probe, "task", layer, metric, *estimate, index == curve.layer))
        if np.isnan(point.recall.value):
            messages.append(
                f"The {key.probe} probe has no {RECALL}: a rate of {percent(fpr)} needs "
                f"{negatives_needed(fpr):,} negatives that are not test rows, and there are "
                f"{point.threshold_negatives:,}."
            )
    for message in messages:
        warnings.warn(message, stacklevel=_CALLER + 1)
    return rows


def _plain_probe(curves: dict[CurveKey, Curve]) -> str:
    """Return the name of the plain probe, whose curves come first."""
    return next(iter(curves)).probe


def _rows(curves: dict[CurveKey, Curve], layers: list[int]) -> Iterator[_Row]:
    """Yield every score, but for those of the exact probe that only checks the plain one.

    Args:
        curves: They number the layers from 0, by their positions in the features.
        layers: The model's number for each of those positions.
    """
    for key, curve in curves.items():
        if key.probe == EXACT:
            continue
        intervals = curve.intervals()
        for index, value in enumerate(intervals.value):
            yield _Row(
                probe=key.probe,
                condition=key.condition,
                layer=layers[index],
                metric=key.metric,
                value=value,
                ci_low=intervals.low[index],
                ci_high=intervals.high[index],
                chosen=key.condition == "task" and index == curve.layer,
            )


def _select_metrics(scores: pd.DataFrame, requested: Collection[str], metric: str) -> pd.DataFrame:
    """Drop the rows of the optional metrics that were not requested.

    Unbalanced classes may be judged by such a `metric`. It then gets columns instead of rows, so
    that the number of rows never depends on the shares of the classes.
    """
    unwanted = _OPTIONAL_METRICS - set(requested)
    frame = scores[~scores["metric"].isin(unwanted)].reset_index(drop=True)
    if metric not in unwanted:
        return frame

    keys = ["probe", "condition", "layer"]
    new_names = {"value": metric, "ci_low": f"{metric}_low", "ci_high": f"{metric}_high"}
    columns = scores.loc[scores["metric"] == metric, [*keys, *new_names]].rename(columns=new_names)
    return frame.merge(columns.drop_duplicates(keys), how="left", on=keys)


def _warning_messages(
    kind: str,
    metric: str,
    requested: Collection[str],
    predictions: Predictions,
    curves: dict[CurveKey, Curve],
    bootstrap: Bootstrap,
) -> Iterator[str]:
    """Yield the warnings that a study would give of these scores.

    Args:
        kind: The task's.
        metric: The one that the task is judged by.
        requested: The metrics that the caller asked for.
        predictions: The answers to the test examples.
        curves: Their scores.
        bootstrap: The one that gave the curves.
    """
    majority_share = predictions.gold.value_counts(normalize=True).max()
    metric_is_column = metric in ("auroc", "macro_f1") and metric not in requested
    if metric_is_column and majority_share >= _MOSTLY_ONE_CLASS:
        yield (
            f"One class has {majority_share:.0%} of the test rows, so accuracy says little. Read "
            f"the column `{metric}`."
        )

    groups_warning = few_groups(bootstrap)
    if groups_warning:
        yield groups_warning

    plain_probe = _plain_probe(curves)
    shortfall = undertrained(curves, plain_probe, MAIN_METRIC[kind])
    if shortfall:
        yield f"{shortfall}."

    auroc_curve = curves.get(CurveKey(plain_probe, "task", "auroc"))
    if auroc_curve and "auroc" in (*requested, metric):
        positives_warning = few_positives(auroc_curve)
        if positives_warning:
            yield positives_warning

    if below_chance_p(kind, predictions, curves, bootstrap) < ALPHA:
        yield f"{LEAK} Give `groups`, to keep such rows together."
