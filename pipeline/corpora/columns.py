"""Decides which column of a table has which role: the text, the labels, the split and so on.

An option such as `text_column` settles a role. Otherwise the column with a usual name gets it. Only
the text and the labels are then guessed from the cells, in `column_guesses.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from typing import NamedTuple

from pipeline.corpora.cells import holds_numbers, holds_sentences
from pipeline.corpora.column_guesses import guess_labels, guess_text, is_never_guessed
from pipeline.corpora.column_lookup import ColumnLookup
from pipeline.corpora.column_names import RATER, SPLIT_FLAGS, USUAL_NAMES, column_key
from pipeline.corpora.settings import NO_DOCUMENTS, ReadOptions
from pipeline.corpora.split_names import split_from_flag, split_from_name
from pipeline.errors import InputError

_SINGLE_ROLES = ("text", "second", "word", "sentence", "order", "split", "document")


@dataclass(frozen=True)
class Columns:
    """The position in a row of the column with each role, or None where there is none.

    Attributes:
        text: The texts. A table has either this or `word`.
        second: Each text's partner in a pair.
        word: One word a row, or a list of words a row.
        sentence: With one word a row, the id of the word's sentence.
        order: With one word a row, the word's place in its sentence.
        split: Whether the row is for train, dev or test.
        document: What groups the rows that must stay in one split.
        labels: By name, the positions of each label and covariate. Only a mean or a joint label
            has several.
        means: The names of the labels that are means of several columns.
        targets: For each target its column, or those of its start and its end.
        unused: The names of the columns that could have been labels, and are not read.
        doubts: Warnings about roles that were guessed.
    """

    text: int | None
    second: int | None
    word: int | None
    sentence: int | None
    order: int | None
    split: int | None
    document: int | None
    labels: dict[str, list[int]]
    means: frozenset[str]
    targets: list[list[int]]
    unused: list[str]
    doubts: list[str]

    def content(self) -> int:
        """Returns the position of the words, or else of the text."""
        position = self.text if self.word is None else self.word
        assert position is not None, "the text is guessed where there are no words"
        return position

    def single_roles(self) -> dict[str, int]:
        """Returns the position of each role that takes one column and that the table has."""
        positions = {role: getattr(self, role) for role in _SINGLE_ROLES}
        return {role: position for role, position in positions.items() if position is not None}

    def label_positions(self) -> list[int]:
        """Returns the positions of all labels and covariates."""
        return list(chain.from_iterable(self.labels.values()))

    def used_positions(self) -> list[int]:
        """Returns the positions of all columns that are read."""
        return [*self.single_roles().values(), *self.label_positions(), *chain(*self.targets)]


class _Content(NamedTuple):
    """The columns that make the sentences: either `text`, or `word` with the other two."""

    text: int | None = None
    word: int | None = None
    sentence: int | None = None
    order: int | None = None


def choose_columns(
    header: Sequence[str], sample: Sequence[Sequence[str]], options: ReadOptions
) -> Columns:
    """Gives the columns their roles, by name or, where names fail, by their cells.

    Args:
        header: Each column's name.
        sample: For each column, the cells of the top rows that are not empty.
        options: The user's options for reading.

    Raises:
        InputError: If an option names no column, or the text or the label is unclear.
    """
    lookup = ColumnLookup(header, sample, options)
    second = None
    if options.second_text_column:
        second = lookup.position(options.second_text_column, "second_text_column")
    targets = [_target_positions(lookup, name) for name in options.target_column]
    # A second text or a target may be called `sentence` or `word`, and must not get that role too.
    reserved = {second, *chain(*targets)}

    content = _find_content(lookup, reserved)
    split = _find_split(lookup, reserved)
    document = None
    if options.document_column != NO_DOCUMENTS:
        document = _find_role(lookup, "document", reserved)
    covariates = _find_covariates(lookup)
    means = _find_means(lookup)
    joint_labels = _find_joint_labels(lookup)

    with_role = {*content, split, document, *reserved}
    with_role.update(*covariates.values(), *means.values(), *joint_labels.values())
    candidates = []
    for position in range(len(header)):
        if position not in with_role and not is_never_guessed(lookup, position):
            candidates.append(position)

    text = content.text
    has_words = content.word is not None
    if text is None and not has_words:
        text = guess_text(lookup, candidates)
        candidates.remove(text)

    doubts: list[str] = []
    if options.label_columns is None:
        labels = guess_labels(lookup, candidates, bool(means or joint_labels), has_words, doubts)
    else:
        labels = {name: [lookup.position(name, "label_columns")] for name in options.label_columns}

    return Columns(
        text=text,
        second=second,
        word=content.word,
        sentence=content.sentence,
        order=content.order,
        split=split,
        document=document,
        labels=labels | means | joint_labels | covariates,
        means=frozenset(means),
        targets=targets,
        unused=[header[position] for position in candidates if [position] not in labels.values()],
        doubts=doubts,
    )


def _target_positions(lookup: ColumnLookup, name: str) -> list[int]:
    """Returns a target's column, or both columns where it is given as `start:end`."""
    names = [name] if column_key(name) in lookup.keys else name.split(":", 1)
    return [lookup.position(part, "target_column") for part in names]


def _find_role(lookup: ColumnLookup, role: str, reserved: set[int | None]) -> int | None:
    """Returns the column that the role's option names, or else the one with a usual name.

    Args:
        lookup: The table's columns.
        role: A key of `USUAL_NAMES`.
        reserved: The positions that get the role only if its option names them.
    """
    param = f"{role}_column"
    chosen_name = getattr(lookup.options, param)
    if chosen_name:
        return lookup.position(chosen_name, param)

    names = []
    for name in USUAL_NAMES[role]:
        is_available = name in lookup.keys and name not in lookup.label_keys
        if is_available and lookup.keys.index(name) not in reserved:
            names.append(name)
    if not names:
        return None
    if role == "text" and len(names) > 1:
        raise InputError(f"{' and '.join(names)} could each be the text. Set `{param}`.")
    return lookup.position(names[0], param)


def _find_content(lookup: ColumnLookup, reserved: set[int | None]) -> _Content:
    """Finds the column of texts, or those of words. All are None if no name settles it."""
    options = lookup.options
    text = None if options.word_column else _find_role(lookup, "text", reserved)
    if text is not None:
        has_word_lists = "words" in lookup.keys or "tokens" in lookup.keys
        has_words = any(name in lookup.keys for name in USUAL_NAMES["word"])
        # In a table with a row for each word, `sentence` may hold the numbers of the sentences.
        holds_sentence_ids = has_words and holds_numbers(lookup.sample[text])
        if options.text_column or not (has_word_lists or holds_sentence_ids):
            return _Content(text=text)

    word = _find_role(lookup, "word", reserved)
    if word is None:
        return _Content()
    sentence = _find_role(lookup, "sentence", reserved)
    if sentence is None and not options.word_column:
        _refuse_texts_beside_words(lookup, word)
    order = _find_role(lookup, "order", reserved)
    return _Content(word=word, sentence=sentence, order=order)


def _refuse_texts_beside_words(lookup: ColumnLookup, word: int) -> None:
    """Refuses a table in which each row has a single word, and also texts that it is about."""
    if any(cell.startswith(("[", "(", "c(", "array(")) for cell in lookup.sample[word]):
        return
    columns = zip(lookup.header, lookup.sample, strict=True)
    names = [name for name, cells in columns if holds_sentences(cells)]
    if names:
        raise InputError(
            f"each row has a word, and text under {' and '.join(names)}. Set `text_column`, and "
            "`second_text_column` for a pair. For a label about the word, set `target_column`."
        )


def _find_split_flag(lookup: ColumnLookup) -> int | None:
    """Finds a column such as `is_test`, unless it must be the label as there is no other."""
    columns = [index for index in range(len(lookup.keys)) if not is_never_guessed(lookup, index)]
    # One of these is the flag itself.
    short_columns = [index for index in columns if not holds_sentences(lookup.sample[index])]
    has_label = lookup.options.label_columns is not None or len(short_columns) > 1
    for key in SPLIT_FLAGS:
        if has_label and key in lookup.keys and key not in lookup.label_keys:
            position = lookup.keys.index(key)
            if all(split_from_flag(key, cell) for cell in lookup.sample[position]):
                return position
    return None


def _find_split(lookup: ColumnLookup, reserved: set[int | None]) -> int | None:
    """Finds the split by name. Without a header, it is the first column of names of splits."""
    if lookup.options.header or lookup.options.split_column:
        position = _find_role(lookup, "split", reserved)
        return _find_split_flag(lookup) if position is None else position
    for position, cells in enumerate(lookup.sample):
        names_splits = bool(cells) and all(split_from_name(cell) for cell in cells)
        if names_splits and lookup.keys[position] not in lookup.label_keys:
            return position
    return None


def _find_covariates(lookup: ColumnLookup) -> dict[str, list[int]]:
    """Returns each covariate's position as a list of one, and refuses one that is also a label."""
    names = lookup.options.covariate_columns
    covariates = {name: [lookup.position(name, "covariate_columns")] for name in names}
    for name in covariates:
        if column_key(name) in lookup.label_keys:
            is_joint = column_key(name) in map(column_key, lookup.options.joint_columns())
            option = "joint_labels" if is_joint else "label_columns"
            raise InputError(f"'{name}' is under both `{option}` and `covariate_columns`.")
    return covariates


def _find_joint_labels(lookup: ColumnLookup) -> dict[str, list[int]]:
    """Returns the columns of each joint label."""
    joint_labels = {}
    # They are sorted because DVC ignores the order of keys, so no result may depend on it.
    for name, columns in sorted(lookup.options.joint_labels.items()):
        option = f"joint_labels.{name}"
        positions = [lookup.position(column, option) for column in columns]
        if len(set(positions)) < len(positions):
            raise InputError(f"`{option}` names one column twice.")
        joint_labels[name] = positions
    return joint_labels


def _find_means(lookup: ColumnLookup) -> dict[str, list[int]]:
    """Returns the columns to average for each label: those of `mean_of`, or else the raters'."""
    means = {}
    for name, pattern in lookup.options.mean_of.items():
        key_pattern = column_key(pattern)
        matches = [index for index, key in enumerate(lookup.keys) if fnmatchcase(key, key_pattern)]
        if not matches:
            raise InputError(f"`mean_of.{name}`: '{pattern}' matches no column. {lookup.listing}")
        means[name] = matches

    raters = [position for position, key in enumerate(lookup.keys) if RATER.fullmatch(key)]
    if not means and lookup.options.label_columns is None and len(raters) > 1:
        means["mean_rating"] = raters
    return means
