"""Chooses which of the proposed keys groups the rows of a table, if any does.

A key fits if it passes all of these tests:

1. It links enough rows that have different texts, or lie in different documents if the table has
   such. For a prompt, two rows are enough.
2. It makes enough groups, and no huge one, so that they can be dealt into splits.
3. It keeps together the rows that have the same text, and those of one document.
4. A probe could tell a row's group from its text. A trusted key is spared this test.
5. Each class still lies in enough groups to be learned and tested.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from pipeline.corpora.cells import holds_numbers
from pipeline.corpora.decoding import Guess
from pipeline.corpora.key_candidates import MIN_GROUPS, WORD, Key
from pipeline.corpora.labels import MAX_INTEGER_CLASSES
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.stored import CorpusInfo

_MIN_LINKED_SHARE = 0.1
# A key that is not trusted needs more values than a list of topics has.
_MIN_UNTRUSTED_GROUPS = 25
# With one value in more of the rows than this, a column is a topic or a condition.
_MAX_GROUP_SHARE = 0.25
# The share of rows whose text must lie within one group.
_MIN_NESTED_SHARE = 0.9
# The share of groups that must show in their texts.
_MIN_VISIBLE_SHARE = 0.8
# A class needs a group in each of the three splits.
_MIN_GROUPS_PER_CLASS = 3
# Classes that have too few groups may hold up to this share of the rows.
_NEGLIGIBLE_SHARE = 0.02
# One for each fold.
_MIN_PROMPTS = 5
_UNGROUPED_PROMPTS = (
    "Rows that share a prompt are not kept in one split, since that would leave too few groups, "
    "or one with over a quarter of the rows. A score may not hold for new prompts. Set "
    "`document_column` to a column, or to none."
)

_Groups = dict[str, list[int]]
"""For each value of a key, the indices of its rows."""


class _Rank(NamedTuple):
    """How good a fitting key is. Ranks compare field by field, and the greatest wins."""

    is_preferred: bool
    linked_share: float
    group_count: int
    is_column: bool


class _Fit(NamedTuple):
    """A key that passed the tests, with its value for each row."""

    key: Key
    values: list[str]
    rank: _Rank


def choose_key(keys: list[Key], rows: Sequence[Sentence], info: CorpusInfo) -> Key | None:
    """Returns the key that links the most rows in the most groups, or a trusted one around it.

    Rows that share a prompt are kept together as well.

    Args:
        keys: The keys to try.
        rows: The table's rows, or as many of the first as fit in memory.
        info: It gets a warning if a trusted column is turned down because of the labels.
    """
    words = [WORD.findall(row.text.casefold()) for row in rows]
    # Texts that differ only in case, spacing or punctuation count as one.
    texts = ["".join(row_words) or row.text for row_words, row in zip(words, rows, strict=True)]
    rows_per_word = Counter(chain.from_iterable(map(set, words)))
    # Pairs of texts are otherwise grouped by their first text, and all of them must stay so.
    min_nested_share = 1 if info.second_text_column else _MIN_NESTED_SHARE
    # A minimal pair is a document too, but a prompt that only its two texts share still counts.
    documents = ["" if row.pair else row.document or "" for row in rows]
    units = [document or text for document, text in zip(documents, texts, strict=True)]

    fits = []
    shares_prompts = False
    for key in keys:
        values = [key.value_of(row) for row in rows]
        if _nested_share(documents, values) < 1:
            continue
        groups = _group_rows(values)
        linked_share = _linked_share(groups, rows, units)
        if not linked_share or (linked_share < _MIN_LINKED_SHARE and not key.is_prompt):
            continue
        shares_prompts |= key.is_prompt and len(groups) > 1
        if not _can_be_split(key, groups, len(rows)):
            continue
        if _nested_share(texts, values) < min_nested_share:
            continue
        if not key.is_trusted and not _shows_in_texts(key, groups, rows, words, rows_per_word):
            continue
        if _keeps_classes(key, values, rows, info):
            rank = _Rank(
                is_preferred=not key.is_last_resort,
                linked_share=linked_share if key.is_prompt else round(linked_share, 1),
                # Of two prompts the coarser is safer, since it contains the other.
                group_count=-len(groups) if key.is_prompt else len(groups),
                is_column=bool(key.column),
            )
            fits.append(_Fit(key, values, rank))
    prompt_fit = _best_fit([fit for fit in fits if fit.key.is_prompt])
    other_fit = _best_fit([fit for fit in fits if not fit.key.is_prompt])
    chosen = other_fit.key if other_fit else None
    if prompt_fit:
        chosen = _with_linked_prompts(other_fit, prompt_fit, rows) if other_fit else prompt_fit.key
    if shares_prompts and not (chosen and chosen.is_prompt):
        info.notes.append(Guess(_UNGROUPED_PROMPTS))
    return chosen


def _best_fit(fits: list[_Fit]) -> _Fit | None:
    """Returns the fit of the highest rank, or a trusted one around it."""
    if not fits:
        return None
    best = max(fits, key=lambda fit: fit.rank)
    # A trusted key whose groups contain the best one's, as authors contain essays, is safer.
    for fit in fits:
        if fit.key.is_trusted and all(fit.values) and _nested_share(best.values, fit.values) == 1:
            best = fit
    return best


def _with_linked_prompts(fit: _Fit, prompts: _Fit, rows: Sequence[Sentence]) -> Key:
    """Merges the groups of a key, such as an author, wherever two of them share a prompt.

    Where that would leave too few groups, the key that links more rows stands alone.
    """
    # The import takes a third of a second, which most corpora can save.
    from scipy.cluster.hierarchy import DisjointSet

    # A prompt stands in a tuple, which keeps it apart from a value that is spelled the same.
    sets = DisjointSet()
    for value, prompt in zip(fit.values, prompts.values, strict=True):
        if value and prompt:
            sets.add(value)
            sets.add((prompt,))
            sets.merge(value, (prompt,))
    name_of: dict[object, str] = {}
    for members in sets.subsets():
        name_of |= dict.fromkeys(members, min(name for name in members if isinstance(name, str)))

    def value_of(row: Sentence) -> str:
        value = fit.key.value_of(row)
        prompt = prompts.key.value_of(row)
        return name_of.get(value) or name_of.get((prompt,)) or value or prompt

    description = f"{fit.key.description} or {prompts.key.description}"
    merged = Key(description, value_of, fit.key.column, is_trusted=True, is_prompt=True)
    if _can_be_split(merged, _group_rows([value_of(row) for row in rows]), len(rows)):
        return merged
    return max(prompts, fit, key=lambda candidate: candidate.rank.linked_share).key


def _group_rows(values: Sequence[str]) -> _Groups:
    """Groups the rows by their values. A row without a value is in no group."""
    groups = defaultdict(list)
    for index, value in enumerate(values):
        if value:
            groups[value].append(index)
    return groups


def _linked_share(groups: _Groups, rows: Sequence[Sentence], units: Sequence[str]) -> float:
    """Returns the share of rows whose group holds different units, which are documents or texts.

    Those units must be in the same given split, since a row's id may restart in each split.
    """
    linked_rows = 0
    for members in groups.values():
        units_in_splits = {(rows[index].split, units[index]) for index in members}
        splits = {split for split, _ in units_in_splits}
        if len(units_in_splits) > len(splits):
            linked_rows += len(members)
    return linked_rows / len(rows)


def _can_be_split(key: Key, groups: _Groups, row_count: int) -> bool:
    """Tells whether the groups are many and small enough to be dealt into splits."""
    min_groups = MIN_GROUPS if key.is_trusted else _MIN_UNTRUSTED_GROUPS
    if key.is_prompt:
        min_groups = _MIN_PROMPTS
    if len(groups) < min_groups:
        return False
    largest_group = max(len(members) for members in groups.values())
    return largest_group <= _MAX_GROUP_SHARE * row_count


def _nested_share(inner: Sequence[str], outer: Sequence[str]) -> float:
    """Returns the share of rows whose `inner` value is "" or goes with only one `outer` value."""
    distinct_pairs = set(zip(inner, outer, strict=True))
    outer_counts = Counter(value for value, _ in distinct_pairs)
    nested_rows = sum(1 for value in inner if not value or outer_counts[value] == 1)
    return nested_rows / len(inner)


def _shows_in_texts(
    key: Key,
    groups: _Groups,
    rows: Sequence[Sentence],
    words: Sequence[list[str]],
    rows_per_word: Counter[str],
) -> bool:
    """Tells whether a probe could tell a row's group from its text, in most groups of several rows.

    It could if the rows share a word that is rare outside them, or all contain the column's value.

    Args:
        key: The key that made `groups`.
        groups: The indices of each group's rows.
        rows: All rows.
        words: Each row's words, in lower case.
        rows_per_word: In how many rows each word occurs.
    """
    shared_groups = {value: members for value, members in groups.items() if len(members) > 1}
    visible_groups = 0
    for value, members in shared_groups.items():
        common_words = set.intersection(*(set(words[index]) for index in members))
        if any(rows_per_word[word] < 2 * len(members) for word in common_words):
            visible_groups += 1
        # The word in a template's slot is in its text by definition, so only a column counts here.
        elif key.column is not None:
            value_as_text = value.casefold().replace("_", " ")
            if all(value_as_text in rows[index].text.casefold() for index in members):
                visible_groups += 1
    return visible_groups >= _MIN_VISIBLE_SHARE * len(shared_groups)


def _keeps_classes(
    key: Key, values: Sequence[str], rows: Sequence[Sentence], info: CorpusInfo
) -> bool:
    """Tells whether all classes could still be learned and tested. A copy of a label fails this."""
    label_names = dict.fromkeys(chain.from_iterable(row.labels for row in rows))
    for name in label_names:
        class_sizes = Counter(row.labels[name] for row in rows if name in row.labels)
        if not _is_classified(name, class_sizes, info):
            continue
        confined_rows = _count_confined_rows(name, class_sizes, values, rows)
        if confined_rows <= _NEGLIGIBLE_SHARE * class_sizes.total():
            continue
        # With half of the rows confined, the column mirrors the label and needs no warning.
        if key.is_trusted and key.column and confined_rows < class_sizes.total() / 2:
            info.notes.append(
                Guess(
                    f"Rows that share a value of '{key.column}' are not grouped, since a class of "
                    f"'{name}' has under three of its values. A score may come from recognising "
                    "them. Set `document_column` to that column, or to none."
                )
            )
        return False
    return True


def _is_classified(name: str, class_sizes: Counter[str], info: CorpusInfo) -> bool:
    """Tells whether a label's values are classes to predict, not a quantity or a covariate."""
    if name in info.covariates or name in info.regression or name in info.joint_labels:
        return False
    if name in info.classification:
        return True
    return len(class_sizes) <= MAX_INTEGER_CLASSES or not holds_numbers(list(class_sizes))


def _count_confined_rows(
    name: str, class_sizes: Counter[str], values: Sequence[str], rows: Sequence[Sentence]
) -> int:
    """Counts the rows of the classes that have enough rows for all splits, but too few groups."""
    groups_by_class: dict[str, set[str | int]] = defaultdict(set)
    for index, row in enumerate(rows):
        if name in row.labels:
            # A row without a value is a group of its own.
            groups_by_class[row.labels[name]].add(values[index] or index)
    confined_rows = 0
    for label, size in class_sizes.items():
        if size >= _MIN_GROUPS_PER_CLASS and len(groups_by_class[label]) < _MIN_GROUPS_PER_CLASS:
            confined_rows += size
    return confined_rows
