"""Groups the rows of a table that has one word a row into sentences.

Rows with the same sentence id make a sentence. But ids often restart in each document or split, and
then a sentence is identified by its id, its split and its document together.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import groupby, pairwise

from pipeline.corpora.cells import Row
from pipeline.corpora.column_names import USUAL_NAMES, column_key
from pipeline.corpora.columns import Columns
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.label_column import LabelColumn
from pipeline.corpora.split_names import split_from_name

_RowKey = Callable[[Row], Hashable]
_ADVICE = "If the ids restart in each text or for each reader, name that as `document_column`."


def group_word_rows(
    source: SourceFile, header: Sequence[str], columns: Columns, rows: list[Row]
) -> list[list[Row]]:
    """Returns each sentence's rows, in the order of its words.

    Raises:
        InputError: If a word's position is empty, is no number, or occurs twice in a sentence.
    """
    if not rows:
        return []
    id_position = columns.sentence
    assert id_position is not None, "rows of words are refused without a sentence id"
    _fill_down(rows, id_position, columns)

    sentence_key = _choose_sentence_key(rows, id_position, header, columns)
    groups: dict[Hashable, list[Row]] = {}
    for row in rows:
        groups.setdefault(sentence_key(row), []).append(row)

    if columns.order is None and not _are_adjacent(rows, sentence_key):
        source.doubt(
            f"{source.name}: rows that lie apart have one '{header[id_position]}', and are "
            f"joined into a sentence. {_ADVICE}"
        )
    if columns.document is not None and _varies_within(groups.values(), columns.document):
        source.doubt(
            f"'{header[columns.document]}' varies within a sentence, and a sentence is never "
            "divided: each goes by its first word's."
        )

    if columns.order is None:
        return list(groups.values())
    # With this delimiter, a comma in a position is always a decimal mark.
    order_column = LabelColumn(source, header[columns.order], sample=(), delimiter=";")
    return [_sort_words(source, group, columns.order, order_column) for group in groups.values()]


def _fill_down(rows: list[Row], id_position: int, columns: Columns) -> None:
    """Copies a sentence's split and document down, as they may stand beside its first word only."""
    positions = [position for position in (columns.split, columns.document) if position is not None]
    for (_, cells_above), (_, cells) in pairwise(rows):
        if cells[id_position] == cells_above[id_position]:
            for position in positions:
                cells[position] = cells[position] or cells_above[position]


def _choose_sentence_key(
    rows: list[Row], id_position: int, header: Sequence[str], columns: Columns
) -> _RowKey:
    """Returns what identifies a row's sentence: its id, and where ids restart, also its place."""

    def by_id(row: Row) -> Hashable:
        _, cells = row
        return str(cells[id_position])

    def by_id_and_place(row: Row) -> Hashable:
        _, cells = row
        split = None if columns.split is None else split_from_name(str(cells[columns.split]))
        document = None if columns.document is None else str(cells[columns.document])
        return str(cells[id_position]), split, document

    # A column of the user's choice, such as the speaker, may change within a sentence. Only one
    # that is named like a document is taken to divide sentences without further evidence.
    has_real_documents = (
        columns.document is not None
        and column_key(header[columns.document]) in USUAL_NAMES["document"]
    )
    if _are_adjacent(rows, by_id_and_place) and (
        has_real_documents or not _are_adjacent(rows, by_id)
    ):
        return by_id_and_place
    if columns.order is not None:
        # Ids must restart if one of them has two words in the same position.
        word_ids = {(str(cells[id_position]), str(cells[columns.order])) for _, cells in rows}
        if len(word_ids) < len(rows):
            return by_id_and_place
    return by_id


def _are_adjacent(rows: list[Row], key: _RowKey) -> bool:
    """Tells whether the rows of each value of the key stand together."""
    runs = [value for value, _ in groupby(rows, key)]
    return len(runs) == len(set(runs))


def _varies_within(groups: Iterable[list[Row]], position: int) -> bool:
    """Tells whether a column has several values within any one group."""
    for rows in groups:
        values = {str(cells[position]) for _, cells in rows}
        if len(values) > 1:
            return True
    return False


def _sort_words(
    source: SourceFile, rows: list[Row], order_position: int, order_column: LabelColumn
) -> list[Row]:
    """Sorts one sentence's rows by the numbers in the column of word positions."""
    rows_by_number: dict[float, Row] = {}
    for line, cells in rows:
        if not cells[order_position]:
            raise source.error(line, "the word's position is empty.")
        number = order_column.number(line, str(cells[order_position]))
        if number in rows_by_number:
            other_line, _ = rows_by_number[number]
            raise source.error(
                line, f"line {other_line} has the same sentence and word position. {_ADVICE}"
            )
        rows_by_number[number] = (line, cells)
    return [rows_by_number[number] for number in sorted(rows_by_number)]
