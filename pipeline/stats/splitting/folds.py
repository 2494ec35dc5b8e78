"""The rows that each round of a probe trains, chooses and is tested on."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.errors import InputError
from pipeline.stats.splitting.splits import Splits, split_groups

_INNER_SHARES = {"train": 0.875, "dev": 0.125}
# A dev split of this many rows chooses well alone. With fewer, cross-validation chooses.
AMPLE_DEV_ROWS = 500
INNER_FOLDS = 5
OUTER_FOLDS = 5
MIN_TEST_ROWS = 200
# Fewer groups than this cannot be resampled.
MIN_GROUPS = 10
_MIN_RARE_ROWS = 30


def suited_folds(
    splits: NDArray, groups: NDArray, classes: ArrayLike | None, needs_groups: bool = True
) -> int:
    """How many folds to test by in place of splits that were made, or 0 if those suffice.

    They do not where test has few rows, few groups, or few rows of the rarer of two classes.

    Args:
        splits: Each example's split.
        groups: Each example's group.
        classes: Each example's class, or None for other tasks.
        needs_groups: Whether test must hold enough groups to resample them.
    """
    is_test = splits == "test"
    group_count = len(np.unique(groups))
    # Every fold needs a group each for train, dev and test. With ample data, folds cost too much.
    if group_count < len(Splits._fields) or np.sum(splits == "dev") >= AMPLE_DEV_ROWS:
        return 0
    is_enough = is_test.sum() >= MIN_TEST_ROWS
    if needs_groups and group_count >= MIN_GROUPS:
        is_enough &= len(np.unique(groups[is_test])) >= MIN_GROUPS
    if classes is not None and len(names := np.unique(classes)) == 2:
        tested = np.asarray(classes)[is_test]
        is_enough &= min(np.sum(tested == name) for name in names) >= _MIN_RARE_ROWS
    return 0 if is_enough else min(OUTER_FOLDS, group_count)


def make_rounds(
    splits: NDArray, groups: NDArray, strata: NDArray, folds: int, seed: int = 0
) -> list[Splits[NDArray]]:
    """The fixed splits, or `folds` rounds that test each row once and keep groups whole."""
    if not folds:
        for name in Splits._fields:
            if name not in splits:
                raise InputError(f"No example is left in the {name} split.")
        return [Splits(*(np.flatnonzero(splits == name) for name in Splits._fields))]
    names, labels = np.array([str(group) for group in groups]), np.asarray(strata)
    shares = {str(fold): 1 / folds for fold in range(folds)}
    fold_of = np.array(split_groups(names.tolist(), labels.tolist(), seed, shares))
    rounds = []
    for fold in shares:
        rest = np.flatnonzero(fold_of != fold)
        inner = np.array(
            split_groups(names[rest].tolist(), labels[rest].tolist(), seed, _INNER_SHARES)
        )
        # With large groups the shares may leave dev empty; the smallest group then serves.
        if len(rest) and "dev" not in inner:
            members, sizes = np.unique(names[rest], return_counts=True)
            inner = np.where(names[rest] == members[sizes.argmin()], "dev", "train")
        rounds.append(
            Splits(rest[inner == "train"], rest[inner == "dev"], np.flatnonzero(fold_of == fold))
        )
    if not all(len(part) for rows in rounds for part in rows):
        raise InputError(
            f"{len(set(names))} documents, or other groups of examples, are too few for {folds} "
            "folds. A group is never divided."
        )
    return rounds


def has_ample_dev(rows: Splits[NDArray]) -> bool:
    """Whether dev chooses alone, so that nothing is cross-validated or fitted to it."""
    return len(rows.dev) >= AMPLE_DEV_ROWS


def fitted_rows(rows: Splits[NDArray]) -> NDArray:
    """The rows that the linear probe is fitted to: train, and dev too unless it is ample."""
    if has_ample_dev(rows):
        return rows.train
    return np.concatenate([rows.train, rows.dev])


def inner_folds(rows: Splits[NDArray], groups: NDArray, strata: NDArray | None) -> NDArray | None:
    """Divide train and dev together into folds, for choosing a penalty or a layer.

    Args:
        rows: One round's rows.
        groups: The group of every example of the task. A group stays in one fold.
        strata: The class of every example, or one value for all. With None, each group is a fold
            of its own, which suits a fit that can leave rows out in closed form.

    Returns:
        A fold number for each row of train and then of dev, or None if dev is ample.
    """
    if has_ample_dev(rows):
        return None
    pool = fitted_rows(rows)
    names = [str(group) for group in groups[pool]]
    if len(set(names)) < 2:
        # One group cannot be held out from itself, so its rows are.
        names = [str(row) for row in pool]
    if strata is None:
        return np.unique(names, return_inverse=True)[1]
    count = min(INNER_FOLDS, len(set(names)))
    shares = {str(fold): 1 / count for fold in range(count)}
    folds = split_groups(names, strata[pool].tolist(), 0, shares)
    # Uneven groups can leave a fold empty, so the folds are numbered again.
    return np.unique(folds, return_inverse=True)[1]
