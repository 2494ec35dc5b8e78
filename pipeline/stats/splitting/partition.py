"""Divides a corpus's rows into splits, so that no text or document lies in two of them.

There are two ways to make a split that the corpus does not give. The first hashes each group's
name, so a row keeps its split when the file grows. With few groups, that may leave a split too
small or with one class. The groups are then dealt to the splits by class, which is better balanced
but depends on all the other rows.
"""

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

# If hashing gives a split less than this share of the rows, the groups are dealt instead.
_MIN_SHARES = {"train": 0.5, "dev": 0.025, "test": 0.05}
_ROWS_MAY_MOVE = (
    "There are too few texts or documents to split each by its name alone, so rows may move "
    "between {} when the file grows. A split column fixes them."
)


class Partition(NamedTuple):
    """A partition gives each row a split and a group, and says how they came about."""

    splits: list[str]
    groups: list[str]
    made: tuple[str, ...]
    """Those of dev and test that the corpus did not give."""
    notes: list[str]
    """Notes on what was grouped."""
    split_notes: list[str]
    """Notes on how the splits were made. They do not apply where folds replace the splits."""
    warnings: list[Caution]


def partition(
    texts: Sequence[str],
    documents: Sequence[str | None],
    given: Sequence[str | None],
    strata: Sequence[Hashable],
    seed: int,
) -> Partition:
    """Keep the given splits, and make the rest.

    Args:
        texts: Each row's text.
        documents: Each row's document, or None.
        given: Each row's split in the corpus, or None.
        strata: Each row's class, or one value for all.
        seed: Another seed gives other splits.
    """
    grouping = group_rows(texts, documents)
    splits, note = complete_splits(given, grouping.names, strata, seed, splitter=_split_by_name)
    split_notes = [note] if note else []
    made = made_splits(given)
    if note and not _are_usable(splits, given, strata):
        splits, moving_note = _deal_groups(splits, given, grouping.groups, strata, seed)
        splits = filled_splits(splits, grouping.groups, strata, made)
        split_notes.append(moving_note)
    return Partition(
        splits=splits,
        groups=grouping.groups,
        made=made,
        notes=grouping.notes,
        split_notes=split_notes,
        warnings=shared_documents(documents, splits),
    )


def _split_by_name(
    names: Sequence[str], strata: Sequence[Hashable], seed: int, shares: dict[str, float]
) -> list[str]:
    """Choose each row's split from the name of its group alone. The strata play no part."""
    total_share = sum(shares.values())
    # Caps on a task's size keep the rows of the lowest rank under the plain seed. With the same
    # rank here, a capped task would be all train.
    split_seed = f"split {seed}"

    def split_of(name: str) -> str:
        """Hash the name to a point on a line, along which the shares lie end to end."""
        point = total_share * seeded_rank(name, split_seed) / 2**63
        for split, share in shares.items():
            point -= share
            if point < 0:
                return split
        return "train"

    return [split_of(name) for name in names]


def _deal_groups(
    splits_by_name: list[str],
    given: Sequence[str | None],
    groups: Sequence[str],
    strata: Sequence[Hashable],
    seed: int,
) -> tuple[list[str], str]:
    """Deal the groups by class. If possible, keep the test rows of `splits_by_name`.

    Returns:
        Each row's split, and a note on which splits may change when the file grows.
    """
    if "dev" not in given and "test" in splits_by_name:
        test_or_train = ["test" if split == "test" else "train" for split in splits_by_name]
        splits, _ = complete_splits(test_or_train, groups, strata, seed)
        if _are_usable(splits, given, strata):
            return splits, _ROWS_MAY_MOVE.format("train and dev")
    splits, _ = complete_splits(given, groups, strata, seed)
    return splits, _ROWS_MAY_MOVE.format("the splits")


def _are_usable(
    splits: Sequence[str], given: Sequence[str | None], strata: Sequence[Hashable]
) -> bool:
    """Tell whether train and each split that was made have enough rows, and two classes."""
    class_counts: dict[str, Counter[Hashable]] = defaultdict(Counter)
    for split, stratum in zip(splits, strata, strict=True):
        class_counts[split][stratum] += 1
    pool_size = sum(split in ("train", None) for split in given)
    classes_needed = min(2, len(set(strata)))
    missing = set(SHARES) - set(given)
    for split in {"train", *missing}:
        counts = class_counts[split]
        if counts.total() < _MIN_SHARES[split] * pool_size or len(counts) < classes_needed:
            return False
    return True


def shared_documents(
    documents: Sequence[str | None], splits: Sequence[str | None]
) -> list[Caution]:
    """Warn of documents that have rows in several splits, unless the corpus is one document."""
    splits_of_document = defaultdict(set)
    for document, split in zip(documents, splits, strict=True):
        if document is not None:
            splits_of_document[document].add(split)
    document_count = len(splits_of_document)
    shared_count = sum(len(names) > 1 for names in splits_of_document.values())
    if shared_count == 0 or document_count == 1:
        return []
    message = (
        f"{shared_count:,} of {document_count:,} documents are shared between splits, so a score "
        "may come from recognising the document."
    )
    return [Caution("shared documents", message, of_splits=True)]
