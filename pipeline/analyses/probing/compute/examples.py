"""A task's examples beside their vectors."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.stats.splitting.folds import make_rounds, suited_folds
from pipeline.stats.splitting.splits import Splits
from pipeline.stats.stored import text_digest
from pipeline.tasks.stored import TaskSummary
from pipeline.vectors.dump import Dump
from pipeline.vectors.source import Vectors
from pipeline.vectors.stored import View


def task_examples(
    dump: Dump, labels: Path, task: TaskSummary, view: View
) -> tuple[pd.DataFrame, Vectors]:
    """`Dump.examples`, with their texts."""
    table, vectors = dump.examples(labels, task, view)
    table["text"] = dump.index("text").take(table["row"].to_numpy()).to_pandas()
    if dump.manifest.paired:
        table["second"] = table["context" if task.ranges else "text"].str.partition("\t")[2]
    return table, vectors


def task_folds(
    examples: pd.DataFrame,
    kind: str,
    given_test: bool,
    settings: ProbeSettings,
    random_groups: bool = False,
) -> int:
    """How many folds test a task, or 0 for its own splits.

    Args:
        examples: With `split`, `group` and `label`.
        kind: The task's.
        given_test: Whether the user chose the test rows, which `auto` then respects.
        settings: `probe.folds` may say it outright.
        random_groups: Whether the groups are lots, of which a test split needs no great number.
    """
    if settings.folds != "auto":
        return settings.folds
    if given_test or settings.protocol == "paper":
        return 0
    splits, groups = examples["split"].to_numpy(), examples["group"].to_numpy()
    classes = examples["label"] if kind == "classification" else None
    return suited_folds(splits, groups, classes, needs_groups=not random_groups)


def task_rounds(examples: pd.DataFrame, kind: str, folds: int) -> list[Splits[NDArray]]:
    strata = examples["label"] if kind == "classification" else np.zeros(len(examples))
    splits, groups = examples["split"].to_numpy(), examples["group"].to_numpy()
    return make_rounds(splits, groups, np.asarray(strata), folds)


def identities(examples: pd.DataFrame) -> pd.DataFrame:
    """The digests of their texts and groups, by which another corpus's are recognised."""
    texts = examples["digest"] if "digest" in examples else examples["text"].map(text_digest)
    return pd.DataFrame({"text": texts, "group": examples.get("group_digest", texts)})
