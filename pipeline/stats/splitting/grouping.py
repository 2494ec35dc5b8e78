"""Finds the groups of rows that no made split and no fold may divide.

Rows belong together if they share a document, or if their texts are near-duplicates. Such links
chain: two documents that share a sentence become one group. If the chains would put most of the
corpus in one group, only one of the two kinds of link is kept.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pipeline.stats.splitting.near_duplicates import representatives
from pipeline.stats.splitting.splits import SHARES

# If documents and duplicates cannot both stay whole, documents win as long as at most this share of
# the rows have a duplicate in another document.
_MAX_LINKING_SHARE = 0.1


class Grouping(NamedTuple):
    """A grouping gives each row a group."""

    groups: list[str]
    """Each row's group."""
    names: list[str]
    """Each row's group again, under a name that does not depend on the order of the rows."""
    notes: list[str]


def group_rows(texts: Sequence[str], documents: Sequence[str | None]) -> Grouping:
    """Join the rows that share a document, or a text up to case, spacing and punctuation.

    Args:
        texts: Each row's text.
        documents: Each row's document, or None.
    """
    folded_texts = [" ".join(text.casefold().split()) for text in texts]
    representative_of = representatives(folded_texts)
    # Near-duplicates have the same key.
    keys = [representative_of.get(text, text) for text in folded_texts]
    notes = _near_duplicate_notes(keys, texts)

    groups = _linked_groups(keys, documents)
    by_document = [document or key for document, key in zip(documents, keys, strict=True)]
    if not _has_collapsed(groups, by_document):
        return Grouping(groups, _stable_names(groups, keys, documents), notes)
    # A stock phrase such as "Thanks!" can link every document with every other.
    has_enough_documents = len(set(by_document)) >= len(SHARES)
    if has_enough_documents and _linking_share(keys, documents) <= _MAX_LINKING_SHARE:
        return Grouping(by_document, by_document, [])
    return Grouping(keys, keys, notes)


def _near_duplicate_notes(keys: Sequence[str], texts: Sequence[str]) -> list[str]:
    """Say how many distinct texts share their key with another, if any do."""
    spelling_counts = Counter(key for key, _ in set(zip(keys, texts, strict=True)))
    text_count = sum(count for count in spelling_counts.values() if count > 1)
    if not text_count:
        return []
    return [
        f"{text_count:,} texts differ from another only in case, spacing or punctuation, and are "
        "grouped with it."
    ]


def _linked_groups(keys: Sequence[str], documents: Sequence[str | None]) -> list[str]:
    """Give one group to all rows that a chain of shared keys and documents connects.

    A group is called "b" and one of its documents, or if it has none, "a" and its key. The prefixes
    keep a text apart from a document of the same name. Seeded splits hash these strings, so other
    strings would give other splits.
    """
    first_document_of_key: dict[str, str] = {}
    links = []
    for key, document in zip(keys, documents, strict=True):
        if document is not None:
            first_document = first_document_of_key.setdefault(key, document)
            if first_document != document:
                links.append((first_document, document))
    leader_of_document = _merge_documents(links)

    group_of_key = {}
    for key, document in first_document_of_key.items():
        group_of_key[key] = f"b{leader_of_document.get(document, document)}"
    return [group_of_key.get(key) or f"a{key}" for key in keys]


def _merge_documents(links: list[tuple[str, str]]) -> dict[str, str]:
    """Merge linked documents into sets, and choose one document to lead each set.

    Args:
        links: Pairs of documents that share a text. When a pair merges two sets, the leader of the
            second document's set leads both.

    Returns:
        The leader of each document that is in a link.
    """
    if not links:
        return {}
    # The import takes a third of a second, which most corpora can save.
    from scipy.cluster.hierarchy import DisjointSet

    sets = DisjointSet()
    # SciPy chooses a set's root by size, so the leader is kept beside it.
    leader_of_root: dict[str, str] = {}
    for first, second in links:
        sets.add(first)
        sets.add(second)
        leader = leader_of_root.get(sets[second], second)
        if sets.merge(first, second):
            leader_of_root[sets[second]] = leader
    return {document: leader_of_root[sets[document]] for document in sets}


def _has_collapsed(groups: Sequence[str], by_document: Sequence[str]) -> bool:
    """Tell whether there are too few groups to split, or linking has put most rows in one."""
    group_sizes = Counter(groups)
    if len(group_sizes) < len(SHARES):
        return True
    half = len(groups) / 2
    largest_group = max(group_sizes.values())
    largest_document = max(Counter(by_document).values())
    return largest_group > half and largest_document <= half


def _linking_share(keys: Sequence[str], documents: Sequence[str | None]) -> float:
    """Return the share of rows whose key occurs in several documents."""
    document_counts = Counter(key for key, _ in set(zip(keys, documents, strict=True)))
    return sum(document_counts[key] > 1 for key in keys) / len(keys)


def _stable_names(
    groups: Sequence[str], keys: Sequence[str], documents: Sequence[str | None]
) -> list[str]:
    """Name each row's group after the document of it that sorts first, or else after its key."""
    name_of_group: dict[str, str] = {}
    for group, document in zip(groups, documents, strict=True):
        if document is not None:
            name_of_group[group] = min(document, name_of_group.get(group, document))
    return [name_of_group.get(group, key) for group, key in zip(groups, keys, strict=True)]
