"""Files with a word and its tags on each line, and blank lines between sentences, as CoNLL-2003.

The file is read twice. The first pass infers its `Layout`, which with the user's options decides
the role of each column. The second pass builds the sentences.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from pipeline.corpora import limits
from pipeline.corpora.cells import Row
from pipeline.corpora.column_names import column_key, groups_words, is_usual_name
from pipeline.corpora.decoding import Guess, SourceFile
from pipeline.corpora.formats.conllu import DocumentTracker, has_treebank_columns
from pipeline.corpora.formats.head import Head
from pipeline.corpora.formats.word_layout import (
    DOCUMENT_START,
    Layout,
    find_separation,
    is_span_tag,
    is_word_line,
    split_cells,
)
from pipeline.corpora.label_column import LabelColumn
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import NUMBERED_PREFIX

_BIO_SUFFIXES = (".iob2", ".iob", ".bio", ".bioes", ".bmes")
SUFFIXES = (*_BIO_SUFFIXES, ".conll", ".conllu", ".txt", ".tsv", ".tab", ".csv")
# The name of the column of labels. Several such columns get their number after it.
TAGS = "tags"
_TAG_LIKE = re.compile(r"[A-Z]([A-Z$][\w$+|=:-]*)?|[-+]?\d*\.?\d+")
_SAMPLE_LINES = 1000
_LONG_SENTENCE_WORDS = 500
_WORD_COLUMN_ADVICE = "If another column holds the words, set `word_column` to its number, from 0."


class _ColumnRoles(NamedTuple):
    """The roles say which columns are read. Columns count from 0."""

    word_column: int
    value_columns: dict[str, int]
    """The labels and the covariates, by the names that they get in a sentence."""


def recognises(name: str, head: Head) -> bool:
    """Accept a file whose lines are words with tags, and not prose, a table or a treebank."""
    options = head.source.options
    if options.text_column or options.sentence_column or options.delimiter:
        return False
    if name.endswith(_BIO_SUFFIXES) or head[0].lstrip().startswith(DOCUMENT_START):
        return True
    lines = [line for line in head if is_word_line(line)]
    if not lines or has_treebank_columns(head):
        return False

    separation = find_separation(lines)
    all_rows = [split_cells(line, separation.tabs_only) for line in lines]
    rows = [cells for cells in all_rows if len(cells) == separation.width]
    is_json = head[0].lstrip().startswith(("{", '["'))
    if separation.width < 2 or len(rows) <= len(lines) / 2 or is_json:
        return False
    if _has_column_of_phrases(rows) or _is_table(head, rows):
        return False

    layout = Layout.infer(lines, separation)
    sentence_count = sum(any(map(is_word_line, block)) for block in head.blocks)
    if layout.header and (groups_words(layout.header) or sentence_count == 1):
        return False
    if layout.span_columns or name.endswith(".conll"):
        return True
    # Without BIO tags, the file must have sentences of several words, and nearly no ragged lines.
    has_sentences = 1 < sentence_count < len(lines)
    if name.endswith(".conllu") or not has_sentences or len(rows) < 0.9 * len(lines):
        return False
    return _has_words_and_tags(layout, rows)


def _has_column_of_phrases(rows: list[list[str]]) -> bool:
    """Tell whether some column often has several words in a cell."""
    for column in zip(*rows, strict=True):
        if sum(" " in cell for cell in column) > len(rows) / 4:
            return True
    return False


def _is_table(head: Head, rows: list[list[str]]) -> bool:
    """Tell whether the file is a table that only looks like words and tags.

    Such a table has spaces after its delimiters, or a header that names a sentence id.
    """
    delimited_rows = sum(cells[0].endswith((",", ";", "|")) or cells[1] == "|" for cells in rows)
    if delimited_rows > len(rows) / 2:
        return True
    header = head.tabbed_header()
    usual_names = {column_key(cell) for cell in header if is_usual_name(cell)}
    return groups_words(header) and len(usual_names) > 1 and not any(map(is_span_tag, header))


def _has_words_and_tags(layout: Layout, rows: list[list[str]]) -> bool:
    """Tell words with tags of an unknown kind from a list, or from short lines of prose."""
    words, *later_columns = list(zip(*rows, strict=True))[layout.word_column :]
    # So few distinct words are the bullets of a list.
    if len(set(words)) < 3:
        return False
    if layout.tabs_only:
        return True
    # Made-up sentences may all have the same number of words, so the tags must look like tags.
    ends_in_tags = any(_look_like_tags(column) for column in later_columns[-2:])
    return ends_in_tags and not _look_like_tags(words) and layout.width <= 6


def _look_like_tags(column: Sequence[str]) -> bool:
    """Tell whether a column's cells vary, and are mostly in capitals or numbers."""
    tag_count = sum(_TAG_LIKE.fullmatch(cell) is not None for cell in column)
    return tag_count > len(column) / 2 and len(set(column)) > 1


def read(source: SourceFile) -> Iterator[Sentence]:
    """Yield the sentences, and then warn of a mistyped BIO tag or a very long sentence."""
    word_lines = (line for _, line in source.lines() if is_word_line(line))
    sample = list(islice(word_lines, _SAMPLE_LINES))
    if not sample:
        return
    layout = Layout.infer(_lines_of_limited_sentences(source), find_separation(sample))
    word_column, value_columns = _choose_columns(source, layout)
    span_columns = [column for column in value_columns.values() if column in layout.span_columns]
    label_readers = {}
    for name, column in value_columns.items():
        label_readers[name] = LabelColumn(source, name, layout.value_counts[column])

    bad_tag_warning = None
    longest_length = 0
    longest_start = 0
    for rows, document in _sentence_rows(source, layout):
        if not source.options.word_column:
            _check_word_numbers(source, layout, rows)
            _check_words_differ(source, layout, rows)
        words = [cells[word_column] for _, cells in rows]
        if "" in words:
            raise source.error(rows[words.index("")][0], "the word is empty.")
        bad_tag_warning = bad_tag_warning or _bad_tag_warning(source, rows, span_columns)
        if len(rows) >= longest_length:
            longest_length = len(rows)
            longest_start = rows[0][0]

        values = {}
        for name, column in value_columns.items():
            reader = label_readers[name]
            values[name] = [reader.value(number, cells[column]) for number, cells in rows]
        yield Sentence.from_words(words, columns=values, document=document)

    if bad_tag_warning:
        source.doubt(bad_tag_warning)
    if longest_length > _LONG_SENTENCE_WORDS:
        source.doubt(
            f"{source.name}, line {longest_start}: a sentence of {longest_length:,} words starts "
            "here. Only a blank line ends a sentence."
        )


def _bad_tag_warning(source: SourceFile, rows: list[Row], span_columns: list[int]) -> str | None:
    """Name the first cell in the columns of BIO tags that is no such tag, if there is one."""
    for number, cells in rows:
        for column in span_columns:
            tag = cells[column]
            if tag and not is_span_tag(tag):
                return (
                    f"{source.name}, line {number}: {tag!r} is no BIO tag, though most are. "
                    "Until it is mended, the tags are classes of words and mark no spans."
                )
    return None


def _choose_columns(source: SourceFile, layout: Layout) -> _ColumnRoles:
    """Give the columns their roles, from the options or else the layout, and note the choice."""
    options = source.options
    word_column = layout.word_column
    if options.word_column:
        word_column = _column_number(source, layout, options.word_column, "word_column")
    if word_column >= layout.width:
        raise source.error(None, "its one column holds no words. See `format`.")
    covariates = {}
    for name in options.covariate_columns:
        covariates[name] = _column_number(source, layout, name, "covariate_columns")

    first_column = 1 if layout.is_numbered else 0
    taken = {word_column, *covariates.values()}
    candidates = [column for column in range(first_column, layout.width) if column not in taken]
    is_guess = options.label_columns in (None, (TAGS,))
    if is_guess:
        # The labels are the last column of BIO tags, or else the last column.
        bio_candidates = [column for column in candidates if column in layout.span_columns]
        label_columns = (bio_candidates or candidates)[-1:]
    else:
        names = options.label_columns or ()
        label_columns = [_column_number(source, layout, name, "label_columns") for name in names]
    if len(label_columns) == 1:
        labels = {TAGS: label_columns[0]}
    else:
        labels = {f"{TAGS}_{column}": column for column in label_columns}

    unused = [column for column in candidates if column not in label_columns]
    note = _describe_columns(layout, word_column, labels, unused)
    has_bio_labels = any(column in layout.span_columns for column in label_columns)
    is_doubtful = is_guess and unused and not has_bio_labels
    source.notes.append(Guess(note) if is_doubtful else note)
    if layout.header:
        source.doubt(f"The first line, {' '.join(layout.header)!r}, is taken for a header.")
    return _ColumnRoles(word_column, labels | covariates)


def _column_number(source: SourceFile, layout: Layout, name: str, option: str) -> int:
    """Turn the `2` or `column_2` that an option gives into the number of an existing column."""
    number = name.removeprefix(NUMBERED_PREFIX)
    if number not in map(str, range(layout.width)):
        raise source.error(
            None, f"`{option}`: '{number}' is none of the columns 0 to {layout.width - 1}."
        )
    return int(number)


def _describe_columns(
    layout: Layout, word_column: int, labels: dict[str, int], unused: list[int]
) -> str:
    """Say which columns are read, and show the commonest values of the others."""
    roles = [f"words: {word_column}"]
    roles += [f"{name}: {column}" for name, column in labels.items()]
    note = f"Columns, counted from 0, read as {'; '.join(roles)}."
    if not unused:
        return note
    descriptions = []
    for column in unused:
        commonest = [value for value, _ in layout.value_counts[column].most_common(3)]
        descriptions.append(f"{column} ({', '.join(commonest)})")
    return f"{note} Not used: {', '.join(descriptions)}. See `label_columns`."


def _lines_of_limited_sentences(source: SourceFile) -> Iterator[str]:
    """Yield the lines for the first pass, which refuses a sentence without an end early."""
    last_break = 0
    for number, line in source.lines():
        if not line.strip() or DOCUMENT_START in line:
            last_break = number
        elif number - last_break > limits.MAX_SENTENCE_LINES:
            raise source.long_sentence_error(last_break + 1)
        yield line


def _sentence_rows(source: SourceFile, layout: Layout) -> Iterator[tuple[list[Row], str | None]]:
    """Yield the rows of each sentence, and the name of its document."""
    rows: list[Row] = []
    documents = DocumentTracker(source)
    header_to_skip = layout.header
    for number, line in source.lines():
        starts_document = line.lstrip().startswith(DOCUMENT_START)
        if starts_document or not line.strip():
            if rows:
                yield rows, documents.current
            rows = []
            if starts_document:
                documents.start()
            continue
        if layout.is_comment(line, within_sentence=bool(rows)):
            documents.read_comment(line.strip())
            continue
        cells = split_cells(line, layout.tabs_only)
        if cells == header_to_skip:
            header_to_skip = None
            continue
        # Splitting drops empty cells at the end of a line, but their tabs show that they exist.
        if line.rstrip(" ").endswith("\t") and line.count("\t") >= layout.width - 1:
            cells += [""] * (layout.width - len(cells))
        if len(cells) != layout.width:
            raise source.error(
                number, f"most lines have {layout.width} columns, but this has {len(cells)}."
            )
        rows.append((number, cells))
    if rows:
        yield rows, documents.current


def _check_word_numbers(source: SourceFile, layout: Layout, rows: list[Row]) -> None:
    """Refuse a first column of numbers that does not count the words of the sentence."""
    if not layout.is_numbered:
        return
    first_cell = rows[0][1][0]
    first_number = int(first_cell) if first_cell.isdecimal() else 1
    for expected, (line_number, cells) in enumerate(rows, first_number):
        if not cells[0].isdecimal() or int(cells[0]) != expected:
            raise source.error(
                line_number,
                f"expected word number {expected}, found '{cells[0]}'. Is a blank line "
                f"missing? {_WORD_COLUMN_ADVICE}",
            )


def _check_words_differ(source: SourceFile, layout: Layout, rows: list[Row]) -> None:
    """Refuse a column of sentence or document ids that has been mistaken for the words."""
    column = layout.word_column
    words = {cells[column] for _, cells in rows}
    has_room_for_words_and_tags = layout.width > column + 2
    if len(rows) > 3 and len(words) == 1 and has_room_for_words_and_tags:
        (word,) = words
        if any(map(str.isdigit, word)) or len(layout.value_counts[column]) == 1:
            raise source.error(
                rows[0][0], f"every word of this sentence is '{word}'. {_WORD_COLUMN_ADVICE}"
            )
