"""Which task of one corpus stands for which of another, and whether their classes agree."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.stored import ProbedTask
from pipeline.errors import InputError
from pipeline.stats.splitting.vetting import Caution
from pipeline.tasks.stored import STRUCTURAL, TaskSummary

_MAX_CLASSES_SHOWN = 20


def matching_tasks(
    probed: Sequence[ProbedTask], tested: Sequence[TaskSummary], wanted: Collection[str]
) -> Iterator[tuple[ProbedTask, TaskSummary]]:
    """Pair each probed task with the tested corpus's task of the same name.

    If each corpus has only one task, those two are paired whatever their names.

    Args:
        probed: The tasks of the corpus on which the probes were trained.
        tested: The tasks of the tested corpus.
        wanted: The tasks to pair, by their names in either corpus, or "all".
    """
    probed = [task for task in probed if task.kind not in STRUCTURAL]
    probed_names = {task.name for task in probed}
    counterparts = {task.name: task for task in tested if task.kind not in STRUCTURAL}
    if len(probed_names) == 1 and len(counterparts) == 1:
        counterparts = dict(zip(probed_names, counterparts.values(), strict=True))
    for task in probed:
        counterpart = counterparts.get(task.name)
        if counterpart is None:
            continue
        if "all" in wanted or task.name in wanted or counterpart.name in wanted:
            yield task, counterpart


def check_classes(known: Sequence[str], labels: pd.Series, allow_others: bool) -> list[Caution]:
    """Compare a probe's classes with those of the tested rows, and warn of any difference.

    Args:
        known: The probe's classes.
        labels: The classes of the tested rows.
        allow_others: Whether a row of a class that the probe lacks just counts as wrong.

    Raises:
        InputError: If such rows are not allowed, or no row has any of the probe's classes.
    """
    others = sorted(set(labels) - set(known))
    absent = sorted(set(known) - set(labels))
    shares_no_class = len(absent) == len(known)
    if others and (shares_no_class or not allow_others):
        advice = "" if shares_no_class else ", or set `other_classes: wrong`"
        raise InputError(
            f"classes are matched by name, and the probe lacks {_format_classes(others)}. It has "
            f"{_format_classes(known)}. Rename them{advice}."
        )
    messages = []
    if others:
        messages.append(
            f"{labels.isin(others).sum():,} test rows count as wrong, as the probe lacks their "
            f"classes: {_format_classes(others)}."
        )
    if absent:
        messages.append(f"No test row has the probe's classes {_format_classes(absent)}.")
    return [Caution("transfer", message) for message in messages]


def column_order(known: Sequence[str], tested: Sequence[str]) -> list[int]:
    """Find each column of a probe's joint label among those of the tested corpus.

    Raises:
        InputError: If the names differ. Matching by position could swap latitude and longitude.
    """
    known_keys = [name.casefold() for name in known]
    tested_keys = [name.casefold() for name in tested]
    if sorted(known_keys) != sorted(tested_keys):
        raise InputError(
            f"a joint label's columns are matched by name. The probe has {', '.join(known)}, and "
            f"this corpus has {', '.join(tested)}. Rename them."
        )
    return [tested_keys.index(key) for key in known_keys]


def were_seen(seen: pd.DataFrame, tested: pd.DataFrame) -> NDArray[np.bool_]:
    """Tell which tested rows share a text or a group with the rows that a probe was fitted on.

    Both tables hold digests, in the columns `text` and `group`.
    """
    return np.asarray(tested["text"].isin(seen["text"]) | tested["group"].isin(seen["group"]))


def _format_classes(classes: Sequence[str]) -> str:
    """Quote the first classes for a message, and count the rest."""
    text = ", ".join(repr(name) for name in classes[:_MAX_CLASSES_SHOWN])
    if len(classes) > _MAX_CLASSES_SHOWN:
        text += f" and {len(classes) - _MAX_CLASSES_SHOWN} more"
    return text
