"""Whether the tasks of two corpora fit together: in their kind, their classes and their rows."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.errors import InputError
from pipeline.stats.splitting.vetting import Caution

_MAX_CLASSES_SHOWN = 20


class TaskShape(Protocol):
    """What can be known of a task both before a run and during it. See `TaskSummary`."""

    @property
    def name(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def columns(self) -> list[str]: ...
    @property
    def ranges(self) -> int: ...


def require_alike_tasks(probed: TaskShape, tested: TaskShape, same_pairing: bool) -> None:
    """Refuse two tasks whose labels differ in kind, or in what they are about.

    Args:
        probed: The task on which the probes were trained.
        tested: The task on which they are to be tested.
        same_pairing: Whether both corpora hold pairs of texts, or neither does.
    """
    if bool(probed.columns) != bool(tested.columns):
        raise InputError("only one of the two corpora has it under `joint_labels`. Put it in both.")
    if probed.kind != tested.kind:
        raise InputError(
            f"it is {probed.kind} there and {tested.kind} here. Say which under "
            f"`corpora.<name>.{probed.kind}`."
        )
    if probed.ranges != tested.ranges or not same_pairing:
        raise InputError(
            "the two corpora's labels are not about the same thing. Give `target_column` and "
            "`second_text_column` to both or to neither."
        )


def respelled_classes(known: Sequence[str], tested: Collection[str]) -> dict[str, str]:
    """Give each tested class the probe's spelling, where the two differ only in case.

    A class keeps its own if case tells it from another class of either corpus, as with "a" and "A".

    Args:
        known: The probe's classes.
        tested: All the distinct classes of the tested task.
    """
    known_counts = Counter(name.casefold() for name in known)
    tested_counts = Counter(name.casefold() for name in tested)
    known_by_key = {name.casefold(): name for name in known}
    spellings = {}
    for name in tested:
        key = name.casefold()
        is_unambiguous = known_counts[key] == 1 and tested_counts[key] == 1
        spellings[name] = known_by_key[key] if is_unambiguous else name
    return spellings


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
        advice = "" if shares_no_class else ", or set `other_classes: wrong` to count them as wrong"
        raise InputError(
            f"classes are matched by name, and the probe lacks {_format_classes(others)}. It has "
            f"{_format_classes(known)}. Rename them in one corpus's file{advice}."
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
