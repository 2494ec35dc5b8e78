"""The groups of rows that no made split and no fold may divide."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pipeline.stats.splitting.near_duplicates import representatives
from pipeline.stats.splitting.splits import SHARES

# Where duplicates and documents cannot both stay whole, duplicates give way up to this share.
_FEW_DUPLICATES = 0.1


class Grouping(NamedTuple):
    groups: list[str]
    """Each row's group."""
    names: list[str]
    """A name of each row's group, which the order of the rows cannot change."""
    notes: list[str]


def group_rows(texts: Sequence[str], documents: Sequence[str | None]) -> Grouping:
    """Joins the rows that share a document, or a text up to case, spacing and punctuation.

    Args:
        texts: Each row's text.
        documents: Each row's document, or None.
    """
    folded = [" ".join(text.casefold().split()) for text in texts]
    variants = representatives(folded)
    keys = [variants.get(text, text) for text in folded]
    notes = []
    spellings = Counter(key for key, _ in set(zip(keys, texts, strict=True)))
    count = sum(number for number in spellings.values() if number > 1)
    if count:
        notes.append(
            f"{count:,} texts differ from another only in case, spacing or punctuation, and are "
            "grouped with it."
        )

    groups = _joined(keys, documents)
    by_document = [document or key for document, key in zip(documents, keys, strict=True)]
    if not _has_collapsed(groups, by_document):
        return Grouping(groups, _names(groups, keys, documents), notes)
    # A stock phrase such as "Thanks!" can link every document with every other.
    if len(set(by_document)) >= len(SHARES) and _linking_share(keys, documents) <= _FEW_DUPLICATES:
        return Grouping(by_document, by_document, [])
    return Grouping(keys, keys, notes)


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


def _has_collapsed(groups: Sequence[str], by_document: Sequence[str]) -> bool:
    """Whether there are too few groups to split, or linking has put most rows in one."""
    sizes = Counter(groups)
    if len(sizes) < len(SHARES):
        return True
    largest_document = max(Counter(by_document).values())
    return max(sizes.values()) > len(groups) / 2 >= largest_document


def _linking_share(texts: Sequence[str], documents: Sequence[str | None]) -> float:
    """The share of rows whose text lies in several documents."""
    homes = Counter(text for text, _ in set(zip(texts, documents, strict=True)))
    return sum(homes[text] > 1 for text in texts) / len(texts)


def _names(
    groups: Sequence[str], texts: Sequence[str], documents: Sequence[str | None]
) -> list[str]:
    """A group goes by its first document in the alphabet, or else by its text."""
    first: dict[str, str] = {}
    for group, document in zip(groups, documents, strict=True):
        if document is not None:
            first[group] = min(document, first.get(group, document))
    return [first.get(group, text) for group, text in zip(groups, texts, strict=True)]
