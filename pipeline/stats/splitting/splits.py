"""Seeded ways to split examples into train, dev and test.

Every row belongs to a group, such as its document, and a group is never divided. A row also has a
stratum: its class, or one value for all rows if the task has no classes.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

from pipeline.errors import InputError

SHARES = {"train": 0.7, "dev": 0.1, "test": 0.2}
# With fewer groups than this, the closest match to the shares may leave a split empty.
_FEW_GROUPS = 10
T = TypeVar("T")
Splitter = Callable[[Sequence[str], Sequence[Hashable], int, dict[str, float]], list[str]]
"""A function with the arguments and the result of `split_groups`."""


class Splits(NamedTuple, Generic[T]):
    """This holds one value for each split, such as the numbers of its rows."""

    train: T
    dev: T
    test: T


def seeded_rank(key: object, seed: object) -> int:
    """Return a pseudo-random number from 0 to 2**63 - 1 that depends only on the key and the seed.

    Unlike a shuffle, it keeps the order of two keys when others are added. It is the same on every
    platform.
    """
    digest = hashlib.blake2b(f"{seed}\0{key}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def split_groups(
    groups: Sequence[str], labels: Sequence[Hashable], seed: int, shares: dict[str, float] = SHARES
) -> list[str]:
    """Deal whole groups to splits, so that each label comes close to the given shares.

    The groups are taken in a seeded order. Each goes to the split that is so far the least full of
    the labels that the group holds.

    Args:
        groups: Each row's group.
        labels: Each row's stratum.
        seed: Another seed gives other splits.
        shares: The share of rows that each split should get. The splits may have any names.

    Returns:
        Each row's split.
    """
    labels_of_group: dict[str, list[Hashable]] = defaultdict(list)
    for group, label in zip(groups, labels, strict=True):
        labels_of_group[group].append(label)
    totals = Counter(labels)
    dealt_counts: dict[str, Counter[Hashable]] = {split: Counter() for split in shares}

    def fullness(split: str, group_counts: Counter[Hashable]) -> float:
        """Sum, over a group's rows, how full the split is of that label with half the group in."""
        return sum(
            count * (dealt_counts[split][label] + count / 2) / (shares[split] * totals[label])
            for label, count in group_counts.items()
        )

    def dealing_order(group: str) -> tuple[int, int]:
        """Put first the groups that are large enough to upset the shares.

        Ordering all groups by size would put a task's rare words in some splits, and its frequent
        words in others.
        """
        size = len(labels_of_group[group])
        is_large = size > len(groups) / 20
        return -size if is_large else 0, seeded_rank(group, seed)

    split_of_group = {}
    for group in sorted(labels_of_group, key=dealing_order):
        group_counts = Counter(labels_of_group[group])
        emptiest = min(shares, key=lambda split: fullness(split, group_counts))
        split_of_group[group] = emptiest
        dealt_counts[emptiest].update(group_counts)
    if len(shares) <= len(labels_of_group) < _FEW_GROUPS:
        _fill_empty_splits(split_of_group, Counter(groups), shares)
    return [split_of_group[group] for group in groups]


def _fill_empty_splits(
    split_of_group: dict[str, str], group_sizes: Counter[str], split_names: Collection[str]
) -> None:
    """Move into each empty split the smallest group of those that do not have a split alone."""
    for split in split_names:
        group_counts = Counter(split_of_group.values())
        if split in group_counts:
            continue
        spare = [group for group, source in split_of_group.items() if group_counts[source] > 1]
        smallest = min(spare, key=lambda group: group_sizes[group])
        split_of_group[smallest] = split


def made_splits(given: Collection[str | None]) -> tuple[str, ...]:
    """Name those of dev and test that `complete_splits` makes for rows with these given splits."""
    if "train" not in given:
        return ("dev", "test")
    return tuple(split for split in ("dev", "test") if split not in given)


def filled_splits(
    splits: Sequence[str], groups: Sequence[str], strata: Sequence[Hashable], made: Sequence[str]
) -> list[str]:
    """Give each made split two classes, by moving in small groups that train can spare.

    Args:
        splits: Each row's split.
        groups: Each row's group, which moves whole.
        strata: Each row's class. With one value for all rows, a split only needs one row.
        made: The splits that may gain rows.

    Returns:
        Each row's split. Train keeps every class that it had.
    """
    classes_of_split: dict[str, Counter[Hashable]] = defaultdict(Counter)
    classes_of_train_group: dict[str, Counter[Hashable]] = defaultdict(Counter)
    for split, group, stratum in zip(splits, groups, strata, strict=True):
        classes_of_split[split][stratum] += 1
        if split == "train":
            classes_of_train_group[group][stratum] += 1

    def smallest_first(group: str) -> tuple[int, int]:
        return classes_of_train_group[group].total(), seeded_rank(group, 0)

    train_classes = classes_of_split["train"]
    classes_needed = min(2, len(set(strata)))
    destinations = {}
    # Test comes first, because a rare class may have only one group to spare.
    for split in reversed(made):
        split_classes = classes_of_split[split]
        if len(split_classes) >= classes_needed:
            continue
        for group in sorted(classes_of_train_group, key=smallest_first):
            classes = classes_of_train_group[group]
            is_spare = all(train_classes[stratum] > count for stratum, count in classes.items())
            adds_a_class = bool(classes.keys() - split_classes.keys())
            if is_spare and adds_a_class:
                destinations[group] = split
                del classes_of_train_group[group]
                train_classes.subtract(classes)
                split_classes.update(classes)
                if len(split_classes) >= classes_needed:
                    break
    return [
        destinations.get(group, split) if split == "train" else split
        for split, group in zip(splits, groups, strict=True)
    ]


def complete_splits(
    given: Sequence[str | None],
    groups: Sequence[str],
    labels: Sequence[Hashable],
    seed: int,
    splitter: Splitter = split_groups,
) -> tuple[list[str], str | None]:
    """Keep the given splits, and take the missing ones out of train.

    Args:
        given: Each row's split in the corpus, or None. If no row is in train, all are split anew.
        groups: Each row's group.
        labels: Each row's stratum.
        seed: Another seed gives other splits.
        splitter: How the rows to be split are divided.

    Returns:
        Each row's split, and a note on what was done, or None if all splits were given.

    Raises:
        InputError: If a split beside train is neither dev nor test.
    """
    given_names = set(given)
    if given_names == set(SHARES):
        return [str(split) for split in given], None
    if "train" not in given_names:
        splits = splitter(groups, labels, seed, SHARES)
        return splits, "The splits were made (seeded, aiming at 70/10/20)."
    unknown = sorted(str(split) for split in given_names - {*SHARES, None})
    if unknown:
        raise InputError(f"The manifest's split '{unknown[0]}' is not train, dev or test.")

    missing = [split for split in SHARES if split not in given_names]
    shares = {split: SHARES[split] for split in ("train", *missing)}
    pool = [row for row, split in enumerate(given) if split in ("train", None)]
    pool_groups = [groups[row] for row in pool]
    pool_labels = [labels[row] for row in pool]
    pool_splits = splitter(pool_groups, pool_labels, seed, shares)
    splits = [str(split) for split in given]
    for row, split in zip(pool, pool_splits, strict=True):
        splits[row] = split
    if not missing:
        return splits, "Rows without a split were put in train."
    return splits, f"The {' and '.join(missing)} rows were taken from train (seeded)."
