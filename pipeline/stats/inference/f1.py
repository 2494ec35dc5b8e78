"""F1 scores under a bootstrap.

The F1 of a set of classes is 2 × hits / (gold labels + predictions). All three count only the
classes of the set, and a hit must name exactly the right class. Each metric here is the mean F1
over some such sets.
"""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.stats.inference.bootstrap import Bootstrap

# A SemEval relation ends in its direction, as in `Cause-Effect(e2,e1)`.
_DIRECTION = re.compile(r"\(e[12],e[12]\)$")


def f1_scores(
    bootstrap: Bootstrap,
    gold: NDArray,
    predicted: NDArray,
    classes: Sequence[str],
    sentences: NDArray,
) -> dict[str, NDArray]:
    """Compute macro-F1, and for the labels of a relation benchmark that benchmark's own score.

    The mean is over the sets of classes that occur in `gold`. In each draw, it leaves out a set
    that has neither a gold label nor a prediction there.

    Args:
        bootstrap: It gives the draws.
        gold: Indices into `classes`, as (examples,).
        predicted: Indices into `classes`, as (..., examples).
        classes: The names of the classes.
        sentences: The sentence of each example, as (examples,).

    Returns:
        By the name of a metric, its value in each draw, as (draws + 1, ...).
    """
    scores = {}
    for metric, set_of_class in _class_sets(classes).items():
        f1_sum = np.zeros(())
        set_counts = np.zeros(())
        for class_set in dict.fromkeys(filter(None, set_of_class)):
            is_member = np.array([other == class_set for other in set_of_class])
            if not is_member[gold].any():
                continue
            hits, mentions = _hits_and_mentions(bootstrap, is_member, gold, predicted, sentences)
            f1_sum = f1_sum + 2 * hits / np.maximum(mentions, 1)
            set_counts = set_counts + np.where(mentions > 0, 1, 0)
        if set_counts.any():
            scores[metric] = f1_sum / np.where(set_counts > 0, set_counts, np.nan)
    return scores


def _class_sets(classes: Sequence[str]) -> dict[str, list[str | None]]:
    """Name the set of each class, or None if it is left out, for each metric that applies.

    - Macro-F1 has one set for each class.
    - SemEval-2010 Task 8 has one set for each relation but `Other`. It holds both directions, and
      the wrong direction is still an error.
    - TACRED has a single set of all the relations but `no_relation`.
    """
    sets: dict[str, list[str | None]] = {"macro_f1": list(classes)}
    if all(name == "Other" or _DIRECTION.search(name) for name in classes):
        sets["semeval_macro_f1"] = [
            None if name == "Other" else _DIRECTION.sub("", name) for name in classes
        ]
    elif "no_relation" in classes:
        sets["tacred_micro_f1"] = [
            None if name == "no_relation" else "relation" for name in classes
        ]
    return sets


def _hits_and_mentions(
    bootstrap: Bootstrap, is_member: NDArray, gold: NDArray, predicted: NDArray, sentences: NDArray
) -> tuple[NDArray, NDArray]:
    """Count the two parts of the F1 of the classes for which `is_member` (classes,) holds.

    Returns:
        The right answers, and the gold labels plus the predictions, each as (draws + 1, ...).
    """
    # With many classes, few examples concern any one of them, and summing only those is faster.
    is_ever_predicted = is_member[predicted].reshape(-1, len(gold)).any(0)
    is_relevant = is_member[gold] | is_ever_predicted
    gold = gold[is_relevant]
    predicted = predicted[..., is_relevant]

    hits = is_member[gold] & (predicted == gold)
    mentions = is_member[gold].astype(int) + is_member[predicted]
    sums = bootstrap.sums(np.stack([hits, mentions]), sentences[is_relevant])
    return sums[:, 0], sums[:, 1]
