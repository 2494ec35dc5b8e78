"""Reasons to doubt a number."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pipeline.report.inputs import StudyResults
from pipeline.report.probed import Probed
from pipeline.report.scores import Row, layer_ranges

COLUMNS = ["kind", "corpus", "model", "task", "message"]
MIN_TEST_ROWS = 200
_COLLAPSED_SHARE = 0.99


def task_cautions(probed: Probed) -> Iterator[Row]:
    place = {key: probed.keys[key] for key in ("corpus", "task")}
    runs, tested = probed.tables["runs"], len(probed.tables["examples"])
    for message in probed.about["warnings"]:
        yield place | {
            "kind": "shared sentences" if "shared" in message else "labels",
            "message": message,
        }
    if tested < MIN_TEST_ROWS:
        yield place | {
            "kind": "few test rows",
            "message": f"Only {tested} test rows; see `probe.folds`.",
        }

    judged = (runs["condition"] == "task") & ~runs["layer"].isin(probed.about["constant_layers"])
    flags = {"not converged": (~runs["converged"], "was still improving when training ended")}
    if probed.about["kind"] == "classification":
        predicted = (
            probed.tables["predictions"]["predicted"].cat.codes.to_numpy().reshape(len(runs), -1)
        )
        top_share = np.array([np.bincount(run).max() for run in predicted]) / tested
        flags["collapsed"] = (top_share >= _COLLAPSED_SHARE, "gives one answer to everything")
    for kind, (flagged, saying) in flags.items():
        for probe, members in runs[judged & flagged].groupby("probe", observed=True):
            layers = layer_ranges(sorted(set(members["layer"])))
            message = f"The {probe} probe ({probed.keys['pooling']}) {saying}, at layers {layers}."
            yield place | {"kind": kind, "model": probed.keys["model"], "message": message}


def study_cautions(study: StudyResults) -> Iterator[Row]:
    models_by_weights = defaultdict(list)
    for name, card in study.cards().items():
        models_by_weights[card["weights_sha256"]].append(name)
    for names in models_by_weights.values():
        if len(names) > 1:
            yield {
                "kind": "identical weights",
                "message": f"{' and '.join(names)} have identical weights.",
            }
    for (model, corpus, _), stored in study.probes.items():
        for task, reason in stored.about["skipped"].items():
            yield {
                "kind": "skipped",
                "corpus": corpus,
                "task": task,
                "message": f"Skipped: {reason}.",
            }
        for loss in stored.about["dump"]["losses"]:
            yield {"kind": "tokenizing", "corpus": corpus, "model": model, "message": loss}
    for kind, results in (("fine-tuning", study.finetune), ("surprisal", study.surprisal)):
        for name, stored in results.items():
            for message in stored.about["warnings"]:
                yield {"kind": kind, "model": name, "message": message}
