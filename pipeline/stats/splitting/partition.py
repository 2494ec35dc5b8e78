"""A corpus's rows to splits, so that no text or document lies on both sides."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from pipeline.stats.splitting.grouping import group_rows
from pipeline.stats.splitting.splits import (
    SHARES,
    complete_splits,
    filled_splits,
    made_splits,
    seeded_rank,
)
from pipeline.stats.splitting.vetting import Caution

# What each split must get by name, or groups are dealt instead.
_LEAST_SHARES = {"train": 0.5, "dev": 0.025, "test": 0.05}
_DEALT = (
    "There are too few texts or documents to split each by its name alone, so rows may move "
    "between {} when the file grows. A split column fixes them."
)


class Partition(NamedTuple):
    splits: list[str]
    groups: list[str]
    made: tuple[str, ...]
    """Those of dev and test that the corpus did not give."""
    notes: list[str]
    """On what was grouped."""
    split_notes: list[str]
    warnings: list[Caution]


def partition(
    texts: Sequence[str],
    documents: Sequence[str | None],
    given: Sequence[str | None],
    strata: Sequence[Hashable],
    seed: int,
) -> Partition:
    """Keeps the given splits, and makes the rest.

    A row's split follows from the name of its group and from no other row, so that it stays when
    the file grows. Only where that gives no usable splits are the groups dealt by class.

    Args:
        texts: Each row's text.
        documents: Each row's document, or None.
        given: Each row's split in the corpus, or None.
        strata: Each row's class, or one value for all.
        seed: Another one gives other splits.
    """
    grouping = group_rows(texts, documents)
    splits, note = complete_splits(given, grouping.names, strata, seed, _by_name)
    split_notes = [note] if note else []
    made = made_splits(given)
    if note and not _is_usable(splits, given, strata):
        splits, moving = _dealt(splits, given, grouping.groups, strata, seed)
        splits = filled_splits(splits, grouping.groups, strata, made)
        split_notes.append(_DEALT.format(moving))
    warnings = shared_documents(documents, splits)
    return Partition(splits, grouping.groups, made, grouping.notes, split_notes, warnings)


def _dealt(
    by_name: list[str],
    given: Sequence[str | None],
    groups: Sequence[str],
    strata: Sequence[Hashable],
    seed: int,
) -> tuple[list[str], str]:
    """Usable splits, with the test rows of `by_name` if possible; and the splits that moved."""
    if "dev" not in given:
        kept = ["test" if split == "test" else "train" for split in by_name]
        splits, _ = complete_splits(kept, groups, strata, seed)
        if "test" in kept and _is_usable(splits, given, strata):
            return splits, "train and dev"
    return complete_splits(given, groups, strata, seed)[0], "the splits"


def _by_name(
    names: Sequence[str], strata: Sequence[Hashable], seed: int, shares: dict[str, float]
) -> list[str]:
    def split_of(name: str) -> str:
        # Not the rank that caps go by, or a capped task would be all train.
        point = sum(shares.values()) * seeded_rank(name, f"split {seed}") / 2**63
        for split, share in shares.items():
            if (point := point - share) < 0:
                return split
        return "train"

    return list(map(split_of, names))


def _is_usable(
    splits: Sequence[str], given: Sequence[str | None], strata: Sequence[Hashable]
) -> bool:
    """Whether each split that was made has rows enough, and more than one class."""
    counts: dict[str, Counter[Hashable]] = defaultdict(Counter)
    for split, stratum in zip(splits, strata, strict=True):
        counts[split][stratum] += 1
    pool = sum(split in ("train", None) for split in given)
    classes = min(2, len(set(strata)))
    return all(
        counts[split].total() >= _LEAST_SHARES[split] * pool and len(counts[split]) >= classes
        for split in {"train"} | (set(SHARES) - set(given))
    )


def shared_documents(
    documents: Sequence[str | None], splits: Sequence[str | None]
) -> list[Caution]:
    places = defaultdict(set)
    for document, split in zip(documents, splits, strict=True):
        if document is not None:
            places[document].add(split)
    crossing = sum(len(found) > 1 for found in places.values())
    if not crossing or len(places) == 1:
        return []
    message = (
        f"{crossing:,} of {len(places):,} documents are shared between splits, so a score may "
        "come from recognising the document."
    )
    return [Caution("shared documents", message, of_splits=True)]
