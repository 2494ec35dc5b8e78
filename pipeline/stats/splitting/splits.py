"""Seeded ways to split examples, which keep groups whole."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

from pipeline.errors import InputError

SHARES = {"train": 0.7, "dev": 0.1, "test": 0.2}
_FEW_GROUPS = 10
T = TypeVar("T")
# From each row's group and label, a seed and the shares, to each row's split.
Splitter = Callable[[Sequence[str], Sequence[Hashable], int, dict[str, float]], list[str]]


class Splits(NamedTuple, Generic[T]):
    train: T
    dev: T
    test: T


def seeded_rank(key: object, seed: object) -> int:
    """A pseudo-random rank that depends on the key alone, not on its neighbours or the platform."""
    digest = hashlib.blake2b(f"{seed}\0{key}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def split_groups(
    groups: Sequence[str], labels: Sequence[Hashable], seed: int, shares: dict[str, float] = SHARES
) -> list[str]:
    """A split for each row: a group stays whole, and each label nears the given shares."""
    members: dict[str, list[Hashable]] = defaultdict(list)
    for group, label in zip(groups, labels, strict=True):
        members[group].append(label)
    totals = Counter(labels)
    filled: dict[str, Counter[Hashable]] = {split: Counter() for split in shares}

    def fullness(split: str, counts: Counter[Hashable]) -> float:
        return sum(
            n * (filled[split][label] + n / 2) / (shares[split] * totals[label])
            for label, n in counts.items()
        )

    # Only groups large enough to upset the shares go first: ordering all by size would
    # put the rare words of a task in some splits and the frequent ones in others.
    def order(group: str) -> tuple[int, int]:
        size = len(members[group])
        return (-size if size > len(groups) / 20 else 0, seeded_rank(group, seed))

    chosen = {}
    for group in sorted(members, key=order):
        counts = Counter(members[group])
        chosen[group] = min(shares, key=lambda split: fullness(split, counts))
        filled[chosen[group]].update(counts)
    if len(shares) <= len(members) < _FEW_GROUPS:
        # So few groups can near the shares best by leaving a split empty.
        for split in shares:
            if split not in chosen.values():
                held = Counter(chosen.values())
                spare = (group for group in chosen if held[chosen[group]] > 1)
                chosen[min(spare, key=lambda group: len(members[group]))] = split
    return [chosen[group] for group in groups]


def made_splits(given: Collection[str | None]) -> tuple[str, ...]:
    """Those of dev and test that `complete_splits` makes for rows with these given splits."""
    return tuple(split for split in ("dev", "test") if "train" not in given or split not in given)


def filled_splits(
    splits: Sequence[str], groups: Sequence[str], strata: Sequence[Hashable], made: Sequence[str]
) -> list[str]:
    """Gives each made split two classes, where train can spare a group for it.

    Args:
        splits: Each row's split.
        groups: Each row's group, which moves whole.
        strata: Each row's class, or one value for all. A split then only needs a row.
        made: The splits that may gain rows.

    Returns:
        Each row's split. Train keeps every class that it had.
    """
    counts: dict[str, Counter[Hashable]] = defaultdict(Counter)
    trained: dict[str, Counter[Hashable]] = defaultdict(Counter)
    for split, group, stratum in zip(splits, groups, strata, strict=True):
        counts[split][stratum] += 1
        if split == "train":
            trained[group][stratum] += 1
    needed = min(2, len(set(strata)))
    moved = {}
    # Test comes first, as a rare class may have only one group to spare.
    for split in reversed(made):
        if len(counts[split]) >= needed:
            continue
        for group in sorted(
            trained, key=lambda name: (trained[name].total(), seeded_rank(name, 0))
        ):
            classes = trained[group]
            is_spare = all(counts["train"][stratum] > size for stratum, size in classes.items())
            if is_spare and classes.keys() - counts[split].keys():
                moved[group] = split
                counts["train"] -= trained.pop(group)
                counts[split] += classes
                if len(counts[split]) >= needed:
                    break
    return [
        moved.get(group, split) if split == "train" else split
        for split, group in zip(splits, groups, strict=True)
    ]


def complete_splits(
    given: Sequence[str | None],
    groups: Sequence[str],
    labels: Sequence[Hashable],
    seed: int,
    splitter: Splitter = split_groups,
) -> tuple[list[str], str | None]:
    """Keeps the given splits and carves the missing ones out of train. Also says what it did."""
    present = set(given)
    if present == set(SHARES):
        return [str(split) for split in given], None
    if "train" not in present:
        return splitter(
            groups, labels, seed, SHARES
        ), "The splits were made (seeded, aiming at 70/10/20)."
    if unknown := sorted(map(str, present - {*SHARES, None})):
        raise InputError(f"The manifest's split '{unknown[0]}' is not train, dev or test.")
    made = [split for split in SHARES if split not in present]
    pool = [row for row, split in enumerate(given) if split in ("train", None)]
    shares = {split: SHARES[split] for split in ("train", *made)}
    carved = splitter([groups[row] for row in pool], [labels[row] for row in pool], seed, shares)
    splits = [str(split) for split in given]
    for row, split in zip(pool, carved, strict=True):
        splits[row] = split
    if not made:
        return splits, "Rows without a split were put in train."
    return splits, f"The {' and '.join(made)} rows were taken from train (seeded)."
