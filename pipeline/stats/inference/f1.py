"""F1 scores under a bootstrap. Labels are class numbers, and predictions are (..., examples)."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.stats.inference.bootstrap import Bootstrap

_DIRECTION = re.compile(r"\(e[12],e[12]\)$")


def f1_scores(
    bootstrap: Bootstrap,
    gold: NDArray,
    predicted: NDArray,
    classes: Sequence[str],
    sentences: NDArray,
) -> dict[str, NDArray]:
    """Macro-F1, and for relation labels their benchmark's own score.

    SemEval-2010 Task 8 averages over relations without `Other`: the two directions are one class,
    and the wrong direction is an error. TACRED pools all relations but `no_relation`.
    """
    groupings: dict[str, list[str | None]] = {"macro_f1": list(classes)}
    if all(name == "Other" or _DIRECTION.search(name) for name in classes):
        groupings["semeval_macro_f1"] = [
            None if name == "Other" else _DIRECTION.sub("", name) for name in classes
        ]
    elif "no_relation" in classes:
        groupings["tacred_micro_f1"] = [
            None if name == "no_relation" else "relation" for name in classes
        ]
    scores = {}
    for metric, groups in groupings.items():
        total = counted = np.zeros(())
        for group in dict.fromkeys(filter(None, groups)):
            member = np.array([other == group for other in groups])
            if member[gold].any():
                hits, claims = _counts(bootstrap, member, gold, predicted, sentences)
                total, counted = total + 2 * hits / np.maximum(claims, 1), counted + (claims > 0)
        if counted.any():
            scores[metric] = total / np.where(counted > 0, counted, np.nan)
    return scores


def _counts(
    bootstrap: Bootstrap, member: NDArray, gold: NDArray, predicted: NDArray, sentences: NDArray
) -> tuple[NDArray, NDArray]:
    """Right answers, and gold labels plus predictions, of the classes where `member` holds."""
    # Of many classes, each concerns few examples.
    concerned = member[gold] | member[predicted].reshape(-1, len(gold)).any(0)
    gold, predicted = gold[concerned], predicted[..., concerned]
    hits, claims = member[gold] & (predicted == gold), member[gold].astype(int) + member[predicted]
    sums = bootstrap.sums(np.stack([hits, claims]), sentences[concerned])
    return sums[:, 0], sums[:, 1]
