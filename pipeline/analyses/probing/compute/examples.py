"""A task's examples beside their vectors, and their division into train, dev and test."""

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
    """Return what `Dump.examples` does, with each example's `text`, and `second` for pairs."""
    table, vectors = dump.examples(labels, task, view)
    table["text"] = dump.index("text").take(table["row"].to_numpy()).to_pandas()
    if dump.manifest.paired:
        # A pair is stored as its two texts with a tab between them.
        pairs = table["context" if task.ranges else "text"]
        table["second"] = pairs.str.partition("\t")[2]
    return table, vectors


def task_folds(
    examples: pd.DataFrame,
    kind: str,
    given_test: bool,
    settings: ProbeSettings,
    random_groups: bool = False,
) -> int:
    """Decide how many folds test a task, or return 0 for its own splits.

    Args:
        examples: With `split`, `group` and `label`.
        kind: The task's kind, such as classification.
        given_test: Whether the user chose the test rows, which `auto` then respects.
        settings: `probe.folds` may say it outright.
        random_groups: Whether the groups were drawn at random, so that a test split needs few.
    """
    if settings.folds != "auto":
        return settings.folds
    if given_test or settings.protocol == "paper":
        return 0
    splits = examples["split"].to_numpy()
    groups = examples["group"].to_numpy()
    classes = examples["label"] if kind == "classification" else None
    return suited_folds(splits, groups, classes, needs_groups=not random_groups)


def task_rounds(examples: pd.DataFrame, kind: str, folds: int) -> list[Splits[NDArray]]:
    """Divide the rows once for each fold, or by their own splits if `folds` is 0."""
    strata = examples["label"] if kind == "classification" else np.zeros(len(examples))
    splits = examples["split"].to_numpy()
    groups = examples["group"].to_numpy()
    return make_rounds(splits, groups, np.asarray(strata), folds)


def example_digests(examples: pd.DataFrame) -> pd.DataFrame:
    """Return digests of the texts and groups, by which another corpus can recognise them."""
    texts = examples["digest"] if "digest" in examples else examples["text"].map(text_digest)
    return pd.DataFrame({"text": texts, "group": examples.get("group_digest", texts)})
