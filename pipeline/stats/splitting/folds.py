"""Chooses the rows that a probe is fitted on, tuned on and tested on.

A task is probed in rounds, each with its own train, dev and test rows. Fixed splits give one round.
A small task has one round for each outer fold, so that every row is tested once. Within a round, a
small dev split is pooled with train, and inner folds of that pool choose the penalty and the layer.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.errors import InputError
from pipeline.stats.splitting.splits import Splits, split_groups

# A dev split of this many rows chooses well alone. With fewer, cross-validation chooses.
AMPLE_DEV_ROWS = 500
INNER_FOLDS = 5
OUTER_FOLDS = 5
MIN_TEST_ROWS = 200
# Fewer groups than this cannot be resampled.
MIN_GROUPS = 10
# Of two classes, the rarer needs this many test rows.
_MIN_RARE_ROWS = 30
# How a round divides the rows outside its test fold.
_TRAIN_AND_DEV_SHARES = {"train": 0.875, "dev": 0.125}


def suited_folds(
    splits: NDArray, groups: NDArray, classes: ArrayLike | None, needs_groups: bool = True
) -> int:
    """Decide how many outer folds should replace splits that were made, or 0 if those suffice.

    Made splits do not suffice if test has few rows, few groups, or few rows of the rarer of two
    classes.

    Args:
        splits: Each example's split.
        groups: Each example's group.
        classes: Each example's class, or None for a task without classes.
        needs_groups: Whether test must hold enough groups to resample them.
    """
    group_count = len(np.unique(groups))
    # Every round needs a group each for train, dev and test.
    if group_count < len(Splits._fields):
        return 0
    # With ample data, folds cost too much.
    if np.sum(splits == "dev") >= AMPLE_DEV_ROWS:
        return 0

    is_test = splits == "test"
    is_enough = is_test.sum() >= MIN_TEST_ROWS
    if needs_groups and group_count >= MIN_GROUPS:
        is_enough &= len(np.unique(groups[is_test])) >= MIN_GROUPS
    if classes is not None:
        class_names = np.unique(classes)
        if len(class_names) == 2:
            test_classes = np.asarray(classes)[is_test]
            rare_rows = min(np.sum(test_classes == name) for name in class_names)
            is_enough &= rare_rows >= _MIN_RARE_ROWS
    return 0 if is_enough else min(OUTER_FOLDS, group_count)


def make_rounds(
    splits: NDArray, groups: NDArray, strata: NDArray, folds: int, seed: int = 0
) -> list[Splits[NDArray]]:
    """List the row numbers of train, dev and test in each round.

    Args:
        splits: Each example's split. It is used only if `folds` is 0.
        groups: Each example's group, which stays whole.
        strata: Each example's class, or one value for all.
        folds: How many rounds to make, so that each row is tested once, or 0 for one round on the
            fixed splits.
        seed: Another seed gives other folds.

    Raises:
        InputError: If some round has no rows in one of its splits.
    """
    if not folds:
        return [_fixed_round(splits)]
    group_names = np.array([str(group) for group in groups])
    strata = np.asarray(strata)
    shares = _equal_shares(folds)
    fold_of_row = np.array(split_groups(group_names.tolist(), strata.tolist(), seed, shares))
    rounds = []
    for fold in shares:
        rest = np.flatnonzero(fold_of_row != fold)
        rest_splits = _split_train_and_dev(group_names[rest], strata[rest], seed)
        rows = Splits(
            train=rest[rest_splits == "train"],
            dev=rest[rest_splits == "dev"],
            test=np.flatnonzero(fold_of_row == fold),
        )
        if any(len(part) == 0 for part in rows):
            raise InputError(
                f"{len(set(group_names))} documents, or other groups of examples, are too few for "
                f"{folds} folds. A group is never divided."
            )
        rounds.append(rows)
    return rounds


def _fixed_round(splits: NDArray) -> Splits[NDArray]:
    """Return the row numbers of each split, none of which may be empty."""
    for name in Splits._fields:
        if name not in splits:
            raise InputError(f"No example is left in the {name} split.")
    return Splits(*(np.flatnonzero(splits == name) for name in Splits._fields))


def _equal_shares(fold_count: int) -> dict[str, float]:
    """Return the shares by which `split_groups` makes folds of equal size."""
    return {str(fold): 1 / fold_count for fold in range(fold_count)}


def _split_train_and_dev(groups: NDArray, strata: NDArray, seed: int) -> NDArray:
    """Return "train" or "dev" for each row outside a round's test fold."""
    splits = np.array(split_groups(groups.tolist(), strata.tolist(), seed, _TRAIN_AND_DEV_SHARES))
    if len(splits) == 0 or "dev" in splits:
        return splits
    # Large groups can leave dev empty. The smallest group then serves as dev.
    names, sizes = np.unique(groups, return_counts=True)
    return np.where(groups == names[sizes.argmin()], "dev", "train")


def has_ample_dev(rows: Splits[NDArray]) -> bool:
    """Tell whether dev chooses alone, so that nothing is cross-validated or fitted to it."""
    return len(rows.dev) >= AMPLE_DEV_ROWS


def fitted_rows(rows: Splits[NDArray]) -> NDArray:
    """Return the rows that the linear probe is fitted to: train, and dev too unless it is ample."""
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
    group_names = [str(group) for group in groups[pool]]
    if len(set(group_names)) < 2:
        # A single group cannot be held out from itself, so each row counts as a group.
        group_names = [str(row) for row in pool]
    if strata is None:
        fold_names = group_names
    else:
        shares = _equal_shares(min(INNER_FOLDS, len(set(group_names))))
        fold_names = split_groups(group_names, strata[pool].tolist(), seed=0, shares=shares)
    # Uneven groups can leave a fold empty. Only the folds that have rows get a number.
    _, fold_numbers = np.unique(fold_names, return_inverse=True)
    return fold_numbers
