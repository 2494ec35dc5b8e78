"""Which task of one corpus stands for which of another, and whether their classes agree."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.stored import ProbedTask
from pipeline.errors import InputError
from pipeline.stats.splitting.vetting import Caution
from pipeline.tasks.stored import STRUCTURAL, TaskSummary

_SHOWN = 20


def matching_tasks(
    probed: Sequence[ProbedTask], tested: Sequence[TaskSummary], wanted: Collection[str]
) -> Iterator[tuple[ProbedTask, TaskSummary]]:
    """By name; or, where each corpus has one task, whatever they call it."""
    probed = [task for task in probed if task.kind not in STRUCTURAL]
    by_name = {task.name: task for task in tested if task.kind not in STRUCTURAL}
    if len(by_name) == len(names := {task.name for task in probed}) == 1:
        by_name = dict(zip(names, by_name.values(), strict=True))
    for task in probed:
        if task.name in by_name and {"all", task.name, by_name[task.name].name} & {*wanted}:
            yield task, by_name[task.name]


def check_classes(known: Sequence[str], labels: pd.Series, allow_others: bool) -> list[Caution]:
    """`labels` are the tested rows', and `known` are the probe's classes."""
    others, absent = sorted(set(labels) - set(known)), sorted(set(known) - set(labels))
    if others and (not allow_others or len(absent) == len(known)):
        advice = "" if len(absent) == len(known) else ", or set `other_classes: wrong`"
        raise InputError(
            f"classes are matched by name, and the probe lacks {_listed(others)}. It has "
            f"{_listed(known)}. Rename them{advice}."
        )
    messages = []
    if others:
        messages.append(
            f"{labels.isin(others).sum():,} test rows count as wrong, as the probe lacks their "
            f"classes: {_listed(others)}."
        )
    if absent:
        messages.append(f"No test row has the probe's classes {_listed(absent)}.")
    return [Caution("transfer", message) for message in messages]


def were_seen(seen: pd.DataFrame, tested: pd.DataFrame) -> NDArray[np.bool_]:
    """Which tested rows share a text or a group with a probe's own. Both tables hold digests."""
    return np.asarray(tested["text"].isin(seen["text"]) | tested["group"].isin(seen["group"]))


def _listed(classes: Sequence[str]) -> str:
    more = f" and {len(classes) - _SHOWN} more" if len(classes) > _SHOWN else ""
    return ", ".join(map(repr, classes[:_SHOWN])) + more
