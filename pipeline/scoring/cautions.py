"""Reasons to doubt a number: the rows of warnings.csv."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pipeline.scoring.probe_rows import layer_ranges
from pipeline.scoring.probed import Probed
from pipeline.scoring.results import StudyResults

MIN_TEST_ROWS = 200
_COLLAPSED_SHARE = 0.99


class Doubt(NamedTuple):
    kind: str
    corpus: str | None
    model: str | None
    task: str | None
    message: str


def task_doubts(probed: Probed) -> Iterator[Doubt]:
    task, (model, corpus, _) = probed.task, probed.place
    runs, tested = probed.tables.runs, len(probed.tables.examples)
    for caution in task.warnings:
        yield Doubt(caution.kind, corpus, None, task.name, caution.message)
    if tested < MIN_TEST_ROWS:
        message = f"Only {tested} test rows; see `probe.folds`."
        yield Doubt("few test rows", corpus, None, task.name, message)

    judged = (runs["condition"] == "task") & ~runs["layer"].isin(task.constant_layers)
    flags = {"not converged": (~runs["converged"], "was still improving when training ended")}
    if task.kind == "classification":
        predicted = probed.tables.predictions["predicted"].cat.codes.to_numpy()
        commonest = np.array([np.bincount(run).max() for run in predicted.reshape(len(runs), -1)])
        collapsed = commonest / tested >= _COLLAPSED_SHARE
        flags["collapsed"] = (collapsed, "gives one answer to everything")
    for kind, (flagged, saying) in flags.items():
        for probe, members in runs[judged & flagged].groupby("probe", observed=True):
            layers = layer_ranges(sorted(set(members["layer"])))
            message = f"The {probe} probe ({task.pooling}) {saying}, at layers {layers}."
            yield Doubt(kind, corpus, model, task.name, message)


def study_doubts(study: StudyResults) -> Iterator[Doubt]:
    models_by_weights = defaultdict(list)
    for name, card in study.cards().items():
        models_by_weights[card.weights_sha256].append(name)
    for names in models_by_weights.values():
        if len(names) > 1:
            message = f"{' and '.join(names)} have identical weights."
            yield Doubt("identical weights", None, None, None, message)
    for (model, corpus, _), results in study.probes.items():
        for task, reason in results.manifest.skipped.items():
            yield Doubt("skipped", corpus, None, task, f"Skipped: {reason}.")
        for loss in results.manifest.dump.losses:
            yield Doubt("tokenizing", corpus, model, None, loss)
    for kind, entries in (("fine-tuning", study.finetune), ("surprisal", study.surprisal)):
        for name, entry in entries.items():
            for message in entry.manifest.warnings:
                yield Doubt(kind, None, name, None, message)
