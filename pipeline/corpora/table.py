"""Turns the rows of any table into sentences. A row holds either a sentence or one word.

The readers of CSV, JSON, Parquet, workbooks and datasets all end here. The steps are:

1. `nested_fields.py` gives a column to each field of an object that an option names.
2. `prompted_rows.py` joins prompts with their answers.
3. `minimal_pairs.py` splits each row of minimal pairs into two.
4. `table_rows.py` cleans the cells, and takes a sample of the first rows.
5. `columns.py` gives the columns their roles, and `column_notes.py` reports them.
6. `table_cells.py` checks the cells that are used.
7. `table_sentences.py` builds the sentences, once `word_rows.py` has grouped any rows of words.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from pipeline.corpora import limits
from pipeline.corpora.cells import Row, by_column, cell_text, holds_numbers
from pipeline.corpora.column_notes import note_columns
from pipeline.corpora.columns import Columns, choose_columns
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.minimal_pairs import PairedRows
from pipeline.corpora.nested_fields import with_named_fields
from pipeline.corpora.prompted_rows import PromptedRows
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import PromptOptions
from pipeline.corpora.table_cells import CellChecker
from pipeline.corpora.table_rows import clean_rows, take_sample
from pipeline.corpora.table_sentences import SentenceBuilder
from pipeline.corpora.unused_columns import ConflictFinder, KeyColumns, warn_of_lost_input
from pipeline.corpora.word_rows import group_word_rows
from pipeline.errors import InputError

_SUMMARY_NAMES = ("total", "grand total", "sum", "average", "mean")


def read_table(
    source: SourceFile, header: Sequence[Any], rows: Iterable[Row], delimiter: str = ""
) -> Iterator[Sentence]:
    """Yields the sentences of a table.

    Rows of sentences are streamed. Rows of single words are held until the table ends, because
    the words of one sentence may lie apart.

    Args:
        source: The file, for its options, notes and errors.
        header: Each column's name.
        rows: The rows of data, whose cells may be of any type.
        delimiter: The table's delimiter, or "" if its format has none.
    """
    prompted = PromptedRows(source, *with_named_fields(source, _column_names(source, header), rows))
    may_group_by_prompt = prompted.has_prompts and not source.options.document_column
    paired = PairedRows(source, prompted.header, prompted.rows)
    names = paired.header
    remaining_rows = clean_rows(source, names, paired.rows)
    first_rows = take_sample(remaining_rows)
    sample = [cells for _, cells in first_rows]
    try:
        columns = choose_columns(names, by_column(sample, len(names)), source.options)
    except InputError as error:
        raise source.error(None, str(error)) from None

    checker = CellChecker(source, names, columns, sample, delimiter)
    builder = SentenceBuilder(source, names, columns, checker, sample, delimiter)
    # A column that was only guessed, such as doc_id, may yet lie within a key, such as the author.
    is_grouped = bool(source.options.document_column)
    if paired.holds_pairs:
        # Pairs that share a prompt make a larger group than each pair does.
        is_grouped = not (may_group_by_prompt and paired.groups_by_pair)
    key_columns = KeyColumns(names, columns, is_grouped)
    conflicts = ConflictFinder(source, names, columns)
    note_columns(source, names, columns, paired.names_in_file)
    warn_of_lost_input(source, names, columns, sample)

    word_rows: list[Row] = []
    sentence = None
    for line, cells in chain(first_rows, remaining_rows):
        checker.check_row(line, cells)
        if columns.word is None or isinstance(cells[columns.word], list):
            sentence = builder.from_row(line, cells)
            sentence.pair = paired.pairs.popleft() if paired.pairs else None
            sentence.unused_cells = key_columns.cells_by_name(cells)
            if isinstance(source.options, PromptOptions):
                sentence.cells = dict(zip(names, cells, strict=False))
            conflicts.add(sentence, cells)
            yield sentence
        else:
            _check_word_row(source, columns, checker, line, cells)
            word_rows.append((line, cells))

    conflicts.warn()
    if sentence and _is_summary(sentence):
        source.doubt(f"{source.name}: the last row, {sentence.text!r}, is read as a sentence.")
    for sentence_rows in group_word_rows(source, names, columns, word_rows):
        yield builder.from_word_rows(sentence_rows)


def _column_names(source: SourceFile, header: Sequence[Any]) -> list[str]:
    """Returns the header as text, and refuses one that is too wide or is damaged."""
    if len(header) > limits.MAX_COLUMNS:
        raise source.error(
            None, f"the table has over {limits.MAX_COLUMNS:,} columns, which is the limit."
        )
    names = [cell_text(name) for name in header]
    source.require_characters(None, "".join(names))
    return names


def _check_word_row(
    source: SourceFile, columns: Columns, checker: CellChecker, line: int, cells: list[Any]
) -> None:
    """Refuses a row of one word that cannot become part of a sentence."""
    if columns.targets or columns.second is not None:
        raise source.error(line, "a target or a second text needs a row for each sentence.")
    if source.options.joint_labels:
        raise source.error(
            line,
            "each row is one word, and `joint_labels` needs a row for each text. List the columns "
            "under `label_columns`, which makes a task of each.",
        )
    if columns.sentence is None:
        raise source.error(line, "each row is one word, so set `sentence_column` to group them.")
    checker.require_cell(line, cells, columns.sentence)


def _is_summary(sentence: Sentence) -> bool:
    """Tells whether a row looks like the total that a spreadsheet has under its data."""
    name = sentence.text.casefold().rstrip(":")
    return name in _SUMMARY_NAMES and holds_numbers(list(sentence.labels.values()))
