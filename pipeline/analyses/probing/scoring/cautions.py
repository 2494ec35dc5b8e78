"""Finds reasons to doubt the probes' numbers. They become rows of warnings.csv.

A doubt about the data names no model. Every model raises it, and the table keeps it once.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.finetuning.stored import SEEN, TUNING_RESULTS
from pipeline.analyses.probing.scoring.probed import Probed
from pipeline.analyses.probing.stored import EXACT, LEAK, PROBE_RESULTS
from pipeline.errors import describe_layers
from pipeline.stats.inference.bootstrap import estimate
from pipeline.stats.inference.cautions import Doubt, few_groups, few_positives
from pipeline.stats.inference.curves import Curve, CurveKey
from pipeline.stats.splitting.folds import MIN_TEST_ROWS
from pipeline.stats.stored import sentence_digests
from pipeline.store.params import Place
from pipeline.store.study_results import StudyResults

# A probe has collapsed if it gives one answer to this share of the test examples.
_COLLAPSED_SHARE = 0.99
# A probe is undertrained if its score is this far below the exact probe's.
_UNDERTRAINED_GAP = 0.05


def study_doubts(study: StudyResults) -> Iterator[Doubt]:
    """Report the tasks that were skipped, and what was lost in tokenizing."""
    for place, results in study[PROBE_RESULTS].items():
        for task, reason in results.manifest.skipped.items():
            yield Doubt("skipped", place.corpus, None, task, f"Skipped: {reason}.")
        for loss in results.manifest.dump.losses:
            yield Doubt("tokenizing", place.corpus, place.model, None, loss)


def task_doubts(probed: Probed, study: StudyResults) -> Iterator[Doubt]:
    """Find the doubts about one task and model: first of its data, and then of its probes."""
    place = probed.place
    task = probed.task
    yield from _data_doubts(probed)

    shortfall = undertrained(probed.curves, probed.plain_probe, probed.metric)
    if shortfall:
        message = f"{shortfall} ({task.view.name})."
        yield Doubt("undertrained", place.corpus, place.model, task.name, message)
    yield from seen_in_tuning(place, task.name, probed.tables.examples, study)

    unconverged = ~probed.tables.runs["converged"].to_numpy()
    fault = "was still improving when training ended"
    yield from _run_doubts(probed, unconverged, "not converged", fault)
    # AUROC does not go by the answers, and for a rare class one answer can be the best.
    if task.kind == "classification" and probed.metric != "auroc":
        fault = "gives one answer to everything"
        yield from _run_doubts(probed, _has_collapsed(probed), "collapsed", fault)


def _data_doubts(probed: Probed) -> Iterator[Doubt]:
    """Find the doubts about a task's labels, splits and test rows, which hold for any model."""
    task = probed.task
    corpus = probed.place.corpus
    for caution in task.warnings:
        # Folds replace the splits, and so end any doubt about those.
        if not (task.folds and caution.of_splits):
            yield Doubt(caution.kind, corpus, None, task.name, caution.message)
    if probed.test_size < MIN_TEST_ROWS and not task.folds:
        message = (
            f"The test split has only {probed.test_size} rows. `probe.folds: 5` would test every "
            "row."
        )
        yield Doubt("few test rows", corpus, None, task.name, message)

    groups_warning = few_groups(probed.bootstrap)
    if groups_warning and not task.random_groups:
        yield Doubt("few test documents", corpus, None, task.name, groups_warning)
    positives_warning = few_positives(probed.main_curve(probed.plain_probe))
    if positives_warning:
        yield Doubt("few positives", corpus, None, task.name, positives_warning)


def _has_collapsed(probed: Probed) -> NDArray:
    """Say for each run of a classification whether it nearly always gives the same answer."""
    predicted = probed.tables.predictions["predicted"].cat.codes.to_numpy()
    by_run = predicted.reshape(len(probed.tables.runs), -1)
    commonest_counts = np.array([np.bincount(answers).max() for answers in by_run])
    return np.asarray(commonest_counts / probed.test_size >= _COLLAPSED_SHARE)


def _run_doubts(probed: Probed, is_faulty: NDArray, kind: str, fault: str) -> Iterator[Doubt]:
    """Name the layers at which each probe has a fault.

    Controls, baselines and constant layers are passed over, since they are not expected to learn.

    Args:
        probed: The results of one task and model.
        is_faulty: Whether each run has the fault, as (runs,).
        kind: That of the doubts.
        fault: What the message says of the probe.
    """
    task = probed.task
    runs = probed.tables.runs
    should_learn = (runs["condition"] == "task") & ~runs["layer"].isin(task.constant_layers)
    for probe, faulty_runs in runs[should_learn & is_faulty].groupby("probe", observed=True):
        layers = describe_layers(faulty_runs["layer"])
        message = f"The {probe} probe ({task.view.name}) {fault}, at {layers}."
        yield Doubt(kind, probed.place.corpus, probed.place.model, task.name, message)


def leak_doubts(best_layers: pd.DataFrame) -> Iterator[Doubt]:
    """Warn of each row of best_layers.csv that is below chance."""
    advice = "If a column says which rows belong together, name it as `document_column`."
    for row in best_layers[best_layers["below_chance"]].itertuples():
        yield Doubt("below chance", row.corpus, row.model, row.task, f"{LEAK} {advice}")


def undertrained(curves: Mapping[CurveKey, Curve], plain: str, metric: str) -> str | None:
    """Word a warning if the probe `plain` falls well short of the exact one, over the layers.

    Returns:
        A sentence without its full stop, or None. There is an exact probe to compare with only
        where the plain one is trained by Adam.
    """
    exact_curve = curves.get(CurveKey(EXACT, "task", metric))
    if exact_curve is None:
        return None
    plain_curve = curves[CurveKey(plain, "task", metric)]
    gap = estimate((exact_curve.draws - plain_curve.draws).mean(1))
    if not (gap.value >= _UNDERTRAINED_GAP and gap.ci_low > 0):
        return None
    return (
        f"The {plain} probe is undertrained, so a gain from the MLP may be only faster learning: "
        f"its {metric} is {gap.value:.2f} below the exact linear probe's, on average over layers"
    )


def seen_in_tuning(
    place: Place, task: str, examples: pd.DataFrame, study: StudyResults
) -> Iterator[Doubt]:
    """Warn if a model was tuned on sentences that a probe is tested on.

    A tuned model's base may be tuned itself, so the whole line of bases is checked.

    Args:
        place: Whose vectors were probed.
        task: The task's name.
        examples: Its test examples.
        study: The results of every analysis.
    """
    tuned_model = place.model
    while tuned_model in study[TUNING_RESULTS]:
        results = study[TUNING_RESULTS][tuned_model]
        seen_count = np.isin(sentence_digests(examples), results.table(SEEN)["digest"]).sum()
        if seen_count:
            message = (
                f"{seen_count:,} of {len(examples):,} test rows are from sentences that "
                f"{tuned_model} was tuned on, which flatters it. To hold out the same rows, give "
                "both one `seed` and no `folds`."
            )
            yield Doubt("tuned on test rows", place.corpus, place.model, task, message)
        tuned_model = results.manifest.settings.base
