"""Reasons to doubt a number: the rows of warnings.csv."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.finetuning.stored import SEEN, TUNING_RESULTS
from pipeline.analyses.probing.scoring.probed import Probed
from pipeline.analyses.probing.stored import EXACT, LEAK, PROBE_RESULTS
from pipeline.errors import layers_named
from pipeline.stats.inference.bootstrap import estimate
from pipeline.stats.inference.cautions import Doubt, few_groups, few_positives
from pipeline.stats.inference.curves import Curve, CurveKey
from pipeline.stats.splitting.folds import MIN_TEST_ROWS
from pipeline.stats.stored import text_digest
from pipeline.store.params import Place
from pipeline.store.study_results import StudyResults

_COLLAPSED_SHARE = 0.99
_WELL_SHORT = 0.05


def task_doubts(probed: Probed, study: StudyResults) -> Iterator[Doubt]:
    task, (model, corpus, _) = probed.task, probed.place
    runs, tested = probed.tables.runs, len(probed.tables.examples)
    for caution in task.warnings:
        if not (task.folds and caution.of_splits):
            yield Doubt(caution.kind, corpus, None, task.name, caution.message)
    if tested < MIN_TEST_ROWS and not task.folds:
        message = f"The test split has only {tested} rows. `probe.folds: 5` would test every row."
        yield Doubt("few test rows", corpus, None, task.name, message)
    if not task.random_groups and (narrow := few_groups(probed.bootstrap)):
        yield Doubt("few test documents", corpus, None, task.name, narrow)
    if rare := few_positives(probed.main_curve(probed.probes[0])):
        yield Doubt("few positives", corpus, None, task.name, rare)
    if task.folds and "fold" not in probed.tables.examples:
        message = "Test rows helped to choose the best layer in these old results. Run `dvc repro`."
        yield Doubt("chosen on test", corpus, model, task.name, message)
    if short := undertrained(probed.curves, probed.probes[0], probed.metric):
        yield Doubt("undertrained", corpus, model, task.name, f"{short} ({task.view.name}).")
    yield from seen_in_tuning(probed.place, probed.task.name, probed.tables.examples, study)

    judged = (runs["condition"] == "task") & ~runs["layer"].isin(task.constant_layers)
    flags = {"not converged": (~runs["converged"], "was still improving when training ended")}
    # AUROC does not go by the answers, and for a rare class one answer can be the best.
    if task.kind == "classification" and probed.metric != "auroc":
        predicted = probed.tables.predictions["predicted"].cat.codes.to_numpy()
        commonest = np.array([np.bincount(run).max() for run in predicted.reshape(len(runs), -1)])
        collapsed = commonest / tested >= _COLLAPSED_SHARE
        flags["collapsed"] = (collapsed, "gives one answer to everything")
    for kind, (flagged, saying) in flags.items():
        for probe, members in runs[judged & flagged].groupby("probe", observed=True):
            layers = layers_named(members["layer"])
            message = f"The {probe} probe ({task.view.name}) {saying}, at {layers}."
            yield Doubt(kind, corpus, model, task.name, message)


def leak_doubts(best_layers: pd.DataFrame) -> Iterator[Doubt]:
    advice = "If a column says which rows belong together, name it as `document_column`."
    for row in best_layers[best_layers["below_chance"]].itertuples():
        yield Doubt("below chance", row.corpus, row.model, row.task, f"{LEAK} {advice}")


def undertrained(curves: Mapping[CurveKey, Curve], plain: str, metric: str) -> str | None:
    """If the plain probe falls well short of the exact one, on average over the layers."""
    if not (exact := curves.get(CurveKey(EXACT, "task", metric))):
        return None
    gap = estimate((exact.draws - curves[CurveKey(plain, "task", metric)].draws).mean(1))
    if not (gap.value >= _WELL_SHORT and gap.ci_low > 0):
        return None
    return (
        f"The {plain} probe is undertrained, so a gain from the MLP may be only faster learning: "
        f"its {metric} is {gap.value:.2f} below the exact linear probe's, on average over layers"
    )


def sentence_digests(examples: pd.DataFrame, unit: str) -> NDArray:
    """Results of 0.1.0 do not say which sentence a word is from; those digests are None."""
    if "digest" in examples:
        return np.asarray(examples["digest"])
    if unit == "sentence":
        return np.array([*map(text_digest, examples["text"])])
    return np.full(len(examples), None)


def seen_in_tuning(
    place: Place, task: str, examples: pd.DataFrame, study: StudyResults
) -> Iterator[Doubt]:
    model, corpus, unit = place
    tuned = model
    while tuned in study[TUNING_RESULTS]:
        results = study[TUNING_RESULTS][tuned]
        if results.manifest.lists_seen:
            digests = pd.Series(sentence_digests(examples, unit))
            if seen := digests.isin(results.table(SEEN)["digest"]).sum():
                message = (
                    f"{seen:,} of {len(examples):,} test rows are from sentences that {tuned} was "
                    "tuned on, which flatters it. To hold out the same rows, give both one seed "
                    "and no folds."
                )
                yield Doubt("tuned on test rows", corpus, model, task, message)
        tuned = results.manifest.settings.base


def study_doubts(study: StudyResults) -> Iterator[Doubt]:
    for (model, corpus, _), results in study[PROBE_RESULTS].items():
        for task, reason in results.manifest.skipped.items():
            yield Doubt("skipped", corpus, None, task, f"Skipped: {reason}.")
        for loss in results.manifest.dump.losses:
            yield Doubt("tokenizing", corpus, model, None, loss)
