"""Finding what makes rows belong together, in a table that names no document.

A true and a false statement about one city mislead a probe that is trained on one and tested on
the other. So do the texts of one author. A key is chosen by its name and by the texts. The labels
can only rule one out.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from pipeline.corpora.cells import holds_numbers
from pipeline.corpora.column_names import names_an_entity
from pipeline.corpora.decoding import Guess
from pipeline.corpora.labels import MAX_INTEGER_CLASSES
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import NUMBERED
from pipeline.corpora.stored import CorpusInfo
from pipeline.corpora.unused_columns import without_unused
from pipeline.store.conversation import is_conversation, messages_of

# The rows that are looked at, counted in characters. Each cell counts for its place in memory too.
_HEAD_SIZE, _SURVEY_SIZE, _CELL_SIZE = 2_000_000, 30_000_000, 100
# With fewer values, or one in more of the rows, a column is a topic or a condition.
_LEAST_GROUPS, _LARGEST_SHARE = 10, 0.25
# A key that is not known by its name needs more values than a list of topics has.
_LEAST_UNNAMED_GROUPS = 25
_LEAST_SHARED_ROWS = 0.1
# "Nearly all" rows or groups.
_MOST = 0.8
# A class needs a group in each of three splits. Classes with under this share of rows may lack one.
_LEAST_GROUPS_A_CLASS, _NEGLIGIBLE_SHARE = 3, 0.02
_LEAST_TEMPLATE_WORDS, _TEMPLATE_ROWS = 2, 200
_WORD = re.compile(r"\w+")


class _Key(NamedTuple):
    """A way to give each row a value, which is "" where it has none."""

    title: str
    value_of: Callable[[Sentence], str]
    column: str | None = None
    is_named: bool = False
    """Whether it is known to join related rows, so that the texts need not show that."""
    is_weak: bool = False
    """Whether any other key that fits comes first."""


def with_shared_key(
    sentences: Iterable[Sentence], again: Callable[[], Iterable[Sentence]], info: CorpusInfo
) -> Iterator[Sentence]:
    """Gives each sentence its key as its document, if the corpus has such a key.

    Args:
        sentences: The corpus.
        again: Reads it once more, which only a long table with a possible key calls for.
        info: It gets a note on what was grouped.
    """
    stream = iter(sentences)
    head = list(islice(stream, 1))
    key = None
    if head and head[0].unused_cells is not None:
        head += _first_rows(stream, _HEAD_SIZE)
        beyond = list(islice(stream, 1))
        head += beyond
        keys = _possible_keys(head)
        if keys:
            rows = _first_rows(again(), _SURVEY_SIZE, bare=True) if beyond else head
            key = _best_key(keys, rows, info)

    documents = set()
    for sentence in chain(head, stream):
        if key and sentence.document is None:
            sentence.document = key.value_of(sentence) or None
            documents.add(hash(sentence.document))
        sentence.unused_cells = None
        yield sentence
    if key:
        count = len(documents - {hash(None)})
        info.grouping = (
            f"Rows that share {key.title} are one group ({count:,} groups), which made splits and "
            "folds keep whole. `document_column: none` turns this off."
        )
        info.notes[:] = [*without_unused(info.notes, key.column), info.grouping]


def _first_rows(sentences: Iterable[Sentence], size: int, bare: bool = False) -> list[Sentence]:
    """As many as fill `size`. If `bare`, they lose their words, which take most of the room."""
    rows = []
    for sentence in sentences:
        if bare:
            sentence.words, sentence.spans, sentence.columns = [], [], {}
        rows.append(sentence)
        cells = (sentence.unused_cells or {}).values()
        size -= len(sentence.text) + sum(map(len, cells)) + _CELL_SIZE * (1 + len(cells))
        if size < 0:
            break
    return rows


def _possible_keys(rows: Sequence[Sentence]) -> list[_Key]:
    if not any(row.labels or row.columns for row in rows):
        return []
    keys = []
    for name in rows[0].unused_cells or ():
        key = _column_key(name)
        # Numbers that are no ids are measures, and rows share them by chance.
        if key.is_named or not holds_numbers(list(filter(None, map(key.value_of, rows)))):
            keys.append(key)
    if is_conversation(rows[0].text):
        return [*keys, _Key("all messages before the last", _question, is_named=True)]
    opening = _common_opening(rows[:_TEMPLATE_ROWS])
    if len(opening) >= _LEAST_TEMPLATE_WORDS:
        keys.append(_slot_key(opening))
    # "A is larger than B" and "B is larger than A" look alike to a layer that ignores order.
    texts = {row.text for row in rows}
    if len(texts) - len(set(map(_sorted_words, rows))) >= _LEAST_GROUPS:
        keys.append(_Key("their words, in any order,", _sorted_words, is_named=True, is_weak=True))
    return keys


def _common_opening(rows: Sequence[Sentence]) -> list[str]:
    opening = []
    for words in zip(*(row.text.split() for row in rows), strict=False):
        if len(set(words)) > 1:
            break
        opening.append(words[0])
    return opening


def _sorted_words(sentence: Sentence) -> str:
    return " ".join(sorted(_WORD.findall(sentence.text.casefold())))


def _column_key(name: str) -> _Key:
    def value_of(sentence: Sentence) -> str:
        return (sentence.unused_cells or {}).get(name, "")

    title = f"a value of '{name}'"
    if re.fullmatch(rf"{NUMBERED}\d+", name):
        title = f"a value of column {name.removeprefix(NUMBERED)}"
    return _Key(title, value_of, name, names_an_entity(name))


def _slot_key(opening: list[str]) -> _Key:
    """For texts from a template, such as "The city of X is in Y", the word that fills X."""

    def value_of(sentence: Sentence) -> str:
        words = sentence.text.split()
        if words[: len(opening)] != opening:
            return ""
        return "".join(words[len(opening) : len(opening) + 1])

    return _Key("the word after the texts' common opening", value_of)


def _question(sentence: Sentence) -> str:
    """What the assistant answers, in a conversation that ends with its answer."""
    if not is_conversation(sentence.text):
        return ""
    *earlier, last = messages_of(sentence.text)
    if last.role != "assistant" or all(message.role != "user" for message in earlier):
        return ""
    return "\n".join(message.content for message in earlier)


def _best_key(keys: list[_Key], rows: Sequence[Sentence], info: CorpusInfo) -> _Key | None:
    """The key that links the most rows in the most groups, or a named one that contains it."""
    words = [_WORD.findall(row.text.casefold()) for row in rows]
    texts = ["".join(text) or row.text for text, row in zip(words, rows, strict=True)]
    word_counts = Counter(chain.from_iterable(map(set, words)))
    fitting: dict[_Key, list[str]] = {}
    ranks = {}
    for key in keys:
        values = list(map(key.value_of, rows))
        groups = _members(values)
        shared = _shared_share(groups, rows, texts)
        if shared < _LEAST_SHARED_ROWS or not _can_be_split(groups, key, len(rows)):
            continue
        # Pairs are otherwise grouped by their first text, and must stay so.
        if _nested_share(texts, values) < (1 if info.second_text_column else 0.9):
            continue
        if not key.is_named and not _shows_in_texts(key, groups, rows, words, word_counts):
            continue
        if _keeps_classes(key, values, rows, info):
            fitting[key] = values
            ranks[key] = (not key.is_weak, round(shared, 1), len(groups), bool(key.column))
    if not fitting:
        return None
    best = max(ranks, key=ranks.__getitem__)
    for key, values in fitting.items():
        if key.is_named and all(values) and _nested_share(fitting[best], values) == 1:
            best = key
    return best


def _members(values: Sequence[str]) -> dict[str, list[int]]:
    """By value, the numbers of its rows."""
    groups = defaultdict(list)
    for number, value in enumerate(values):
        if value:
            groups[value].append(number)
    return groups


def _shared_share(
    groups: dict[str, list[int]], rows: Sequence[Sentence], texts: Sequence[str]
) -> float:
    """The share of rows that have another text in their group.

    That text must be in the same given split, since a row's id may restart in each.
    """
    linked = 0
    for members in groups.values():
        distinct = {(rows[number].split, texts[number]) for number in members}
        if len(distinct) > len({split for split, _ in distinct}):
            linked += len(members)
    return linked / len(rows)


def _can_be_split(groups: dict[str, list[int]], key: _Key, rows: int) -> bool:
    least = _LEAST_GROUPS if key.is_named else _LEAST_UNNAMED_GROUPS
    return len(groups) >= least and max(map(len, groups.values())) <= _LARGEST_SHARE * rows


def _nested_share(inner: Sequence[str], outer: Sequence[str]) -> float:
    """The share of rows whose `inner` value goes with only one `outer` value."""
    partners = Counter(value for value, _ in set(zip(inner, outer, strict=True)))
    return sum(not value or partners[value] == 1 for value in inner) / len(inner)


def _shows_in_texts(
    key: _Key,
    groups: dict[str, list[int]],
    rows: Sequence[Sentence],
    words: Sequence[list[str]],
    word_counts: Counter[str],
) -> bool:
    """Whether a probe could tell a row's group from its text, in nearly all groups of several.

    It could if the rows hold the column's value, or share a word that is rare outside them.
    """
    several = {value: members for value, members in groups.items() if len(members) > 1}
    shown = 0
    for value, members in several.items():
        common = set.intersection(*(set(words[number]) for number in members))
        has_own_word = any(word_counts[word] < 2 * len(members) for word in common)
        written = value.casefold().replace("_", " ")
        holds_value = all(written in rows[number].text.casefold() for number in members)
        # The slot of a template is in its text by definition.
        shown += has_own_word or (holds_value and key.column is not None)
    return shown >= _MOST * len(several)


def _keeps_classes(
    key: _Key, values: Sequence[str], rows: Sequence[Sentence], info: CorpusInfo
) -> bool:
    """Whether the classes could still be learned and tested. A copy of a label fails this."""
    names = dict.fromkeys(chain.from_iterable(row.labels for row in rows))
    for name in names:
        sizes = Counter(row.labels[name] for row in rows if name in row.labels)
        is_measure = len(sizes) > MAX_INTEGER_CLASSES and holds_numbers(list(sizes))
        if name in (*info.covariates, *info.regression) or (
            is_measure and name not in info.classification
        ):
            continue
        groups = defaultdict(set)
        for number, row in enumerate(rows):
            if name in row.labels:
                groups[row.labels[name]].add(values[number] or number)
        confined = 0
        for label, size in sizes.items():
            if size >= _LEAST_GROUPS_A_CLASS and len(groups[label]) < _LEAST_GROUPS_A_CLASS:
                confined += size
        if confined <= _NEGLIGIBLE_SHARE * sizes.total():
            continue
        if key.is_named and key.column and confined < sizes.total() / 2:
            info.notes.append(
                Guess(
                    f"Rows that share a value of '{key.column}' are not grouped, since a class of "
                    f"'{name}' has under three of its values. A score may come from recognising "
                    "them. Set `document_column` to that column, or to none."
                )
            )
        return False
    return True
