"""The rows that an eraser is fitted on, and the rows on which it can be judged."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.analyses.probing.compute.examples import identities, task_rounds
from pipeline.analyses.probing.compute.labelled import LabelledTask
from pipeline.corpora.sentence import PAIR_SEPARATOR
from pipeline.errors import InputError
from pipeline.stats.splitting.splits import Splits
from pipeline.stats.stored import text_digest

FEWEST_TESTS = 20
_FOLDS = 5
# With this many held-out rows, half of them train a probe well enough, at far less cost.
_ROWS_FOR_HALVES = 1000


def seen_digests(task: LabelledTask, paired: bool) -> pd.DataFrame:
    """Digests of the texts of train and dev, their halves, and any that they were made from."""
    first = task.rounds[0]
    rows = task.table.iloc[np.concatenate([first.train, first.dev])]
    digests = set(identities(rows).to_numpy().ravel().tolist())
    for text in rows.get("context", rows["text"]) if paired else ():
        digests.update(map(text_digest, text.split(PAIR_SEPARATOR)))
    return pd.DataFrame({"text": sorted(digests)})


def tested_on_unseen(task: LabelledTask, seen: pd.DataFrame) -> LabelledTask | None:
    """Another task, without the test rows that the eraser saw. None if too few are left.

    Tasks have splits of their own. On an eraser's own rows, a related task falls below chance.
    """
    is_seen = identities(task.table)["text"].isin(seen["text"]).to_numpy()
    rounds = [rows._replace(test=rows.test[~is_seen[rows.test]]) for rows in task.rounds]
    if sum(len(rows.test) for rows in rounds) < FEWEST_TESTS:
        return None
    return replace(task, rounds=[rows for rows in rounds if len(rows.test)])


def within_test_rows(task: LabelledTask) -> LabelledTask | None:
    """The erased task, in folds of the rows that the eraser never saw. None if they are too few.

    On the eraser's own rows the classes have one mean, so a probe that trains there learns nothing
    whatever is left of the label in new text.
    """
    held_out = task.rounds[0].test
    if len(held_out) < FEWEST_TESTS:
        return None
    examples = task.table.iloc[held_out]
    wanted = _FOLDS if len(held_out) < _ROWS_FOR_HALVES else 2
    # Two folds of a few large groups may leave none for dev, where five do.
    for folds in dict.fromkeys([wanted, _FOLDS]):
        try:
            rounds = task_rounds(examples, task.kind, folds)
        except InputError:
            continue
        in_table = [
            Splits(held_out[train], held_out[dev], held_out[test]) for train, dev, test in rounds
        ]
        return replace(task, rounds=in_table)
    return None
