"""A corpus's rows to splits, so that no text or document lies on both sides."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from pipeline.evaluation.splits import SHARES, complete_splits, seeded_rank
from pipeline.evaluation.vetting import Caution

# What each split must get by name, or groups are dealt instead.
_LEAST_SHARES = {"train": 0.5, "dev": 0.025, "test": 0.05}
_DEALT = (
    "There are too few texts or documents to split each by its name alone, so rows may move "
    "between {} when the file grows. A split column fixes them."
)


class Partition(NamedTuple):
    splits: list[str]
    groups: list[str]
    notes: list[str]
    warnings: list[Caution]
    given_test: bool


def partition(
    texts: Sequence[str],
    documents: Sequence[str | None],
    given: Sequence[str | None],
    strata: Sequence[Hashable],
    seed: int,
    stable: bool,
) -> Partition:
    """Keeps the `given` splits, and makes the rest.

    With `stable`, a row's split follows from its document's name, or else its text, and from no
    other row. Otherwise each of the `strata` nears the shares, whatever that moves.
    """
    keys = [" ".join(text.casefold().split()) for text in texts]
    groups = _joined(keys, documents)
    if len(set(groups)) < len(SHARES):
        groups = names = keys
    else:
        names = _names(groups, keys, documents)
    if stable:
        splits, note = complete_splits(given, names, strata, seed, _by_name)
    else:
        splits, note = complete_splits(given, groups, strata, seed)
    notes = [note] if note else []
    if stable and note and not _is_usable(splits, given, strata):
        splits, moving = _dealt(splits, given, groups, strata, seed)
        notes.append(_DEALT.format(moving))
    given_test = "train" in given and "test" in given
    return Partition(splits, groups, notes, shared_documents(documents, splits), given_test)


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


def _joined(texts: Sequence[str], documents: Sequence[str | None]) -> list[str]:
    """One group for all rows that a text or a document links."""
    parent: dict[str, str] = {}

    def root(key: str) -> str:
        while parent.setdefault(key, key) != key:
            parent[key] = parent[parent[key]]
            key = parent[key]
        return key

    for text, document in zip(texts, documents, strict=True):
        if document is not None:
            parent[root(f"a{text}")] = root(f"b{document}")
    return [root(f"a{text}") for text in texts]


def _names(
    groups: Sequence[str], texts: Sequence[str], documents: Sequence[str | None]
) -> list[str]:
    """For each row, a name of its group that the order of the rows cannot change."""
    first: dict[str, str] = {}
    for group, document in zip(groups, documents, strict=True):
        if document is not None:
            first[group] = min(document, first.get(group, document))
    return [first.get(group, text) for group, text in zip(groups, texts, strict=True)]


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
    return [Caution("shared documents", message)]
