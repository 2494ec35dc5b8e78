"""Makes tasks.csv, which describes each task and its size."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from pipeline.analyses.probing.scoring.probed import Probed


class TaskRow(NamedTuple):
    """A row of tasks.csv."""

    corpus: str
    unit: str
    task: str
    kind: str
    classes: int | None
    train: int | None
    dev: int | None
    test: int
    """The number of examples in each split. Folds test every example, and leave the others None."""
    chance: float | None
    """The accuracy of guessing, if the task has classes."""
    notes: str
    chosen_by: str
    """The metric that the task is judged by."""
    folds: int
    draws_groups: bool
    """Whether the bootstrap resamples whole documents or other groups, rather than sentences."""


def task_row(probed: Probed) -> TaskRow:
    """Describe a task, from any one model's results for it."""
    task = probed.task
    return TaskRow(
        corpus=probed.place.corpus,
        unit=probed.place.unit,
        task=task.name,
        kind=task.kind,
        classes=task.classes,
        train=None if task.folds else task.examples["train"],
        dev=None if task.folds else task.examples["dev"],
        test=sum(task.examples.values()) if task.folds else task.examples["test"],
        chance=probed.chance("accuracy") if task.classes else None,
        notes=" ".join(task.applicable_notes),
        chosen_by=probed.metric,
        folds=task.folds,
        draws_groups=probed.bootstrap.units < len(probed.bootstrap.sentences),
    )


def task_table(rows: Sequence[TaskRow]) -> pd.DataFrame:
    """Put the tasks in a table whose types do not depend on which values are missing."""
    table = pd.DataFrame(rows, columns=TaskRow._fields)
    return table.astype({"classes": "Int64", "train": "Int64", "dev": "Int64", "chance": float})
