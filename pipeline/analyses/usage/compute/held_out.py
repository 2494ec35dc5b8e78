"""The rows that an eraser is fitted on, and the rows on which it can be judged.

An eraser is fitted on train and dev, and is exact on those rows. Only other rows show how much of
the label it removes from new text.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.analyses.probing.compute.examples import example_digests, task_rounds
from pipeline.analyses.probing.compute.labelled import LabelledTask
from pipeline.corpora.sentence import PAIR_SEPARATOR
from pipeline.errors import InputError
from pipeline.stats.splitting.splits import Splits
from pipeline.stats.stored import text_digest

_MIN_TEST_ROWS = 20
_FOLDS = 5
# With this many held-out rows, half of them train a probe well enough, at far less cost.
_ROWS_FOR_TWO_FOLDS = 1000


def seen_digests(task: LabelledTask, paired: bool) -> pd.DataFrame:
    """List the digests of all text that the eraser saw, in the column `text`.

    They cover the texts of train and dev, and any texts from which those were made. If the texts
    are `paired`, they also cover each half of a pair.
    """
    splits = task.rounds[0]
    examples = task.table.iloc[np.concatenate([splits.train, splits.dev])]
    digests = set(example_digests(examples).to_numpy().ravel().tolist())
    if paired:
        for pair in examples.get("context", examples["text"]):
            digests.update(text_digest(half) for half in pair.split(PAIR_SEPARATOR))
    return pd.DataFrame({"text": sorted(digests)})


def without_seen_test_rows(task: LabelledTask, seen: pd.DataFrame) -> LabelledTask | None:
    """Drop another task's test rows that the eraser saw. Return None if too few are left.

    Each task has its own splits, so its test rows may be among the eraser's training rows. On
    those, a related task scores below chance.
    """
    is_seen = example_digests(task.table)["text"].isin(seen["text"]).to_numpy()
    rounds = []
    for splits in task.rounds:
        test = splits.test[~is_seen[splits.test]]
        if len(test):
            rounds.append(Splits(splits.train, splits.dev, test))
    if sum(len(splits.test) for splits in rounds) < _MIN_TEST_ROWS:
        return None
    return replace(task, rounds=rounds)


def folds_of_test_rows(task: LabelledTask) -> LabelledTask | None:
    """Split the erased task's test rows into new folds. Return None if they are too few.

    On the eraser's training rows all classes have the same mean. A probe that trains there learns
    nothing, however much of the label is left in new text. A probe of these folds can learn it.
    """
    held_out = task.rounds[0].test
    if len(held_out) < _MIN_TEST_ROWS:
        return None
    examples = task.table.iloc[held_out]
    # With a few large groups, two folds may leave no group for dev. Five folds are tried then.
    fold_counts = [_FOLDS] if len(held_out) < _ROWS_FOR_TWO_FOLDS else [2, _FOLDS]
    for folds in fold_counts:
        try:
            rounds = task_rounds(examples, task.kind, folds)
        except InputError:
            continue
        table_rounds = []
        for train, dev, test in rounds:
            table_rounds.append(Splits(held_out[train], held_out[dev], held_out[test]))
        return replace(task, rounds=table_rounds)
    return None
