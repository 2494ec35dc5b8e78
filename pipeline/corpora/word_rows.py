"""Which rows of a table with a row a word make one sentence."""

from collections.abc import Callable, Hashable, Sequence
from itertools import groupby, pairwise

from pipeline.corpora.cells import Row
from pipeline.corpora.column_names import USUAL, column_key
from pipeline.corpora.columns import Columns
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.label_column import LabelColumn
from pipeline.corpora.split_names import split_named

_Key = Callable[[Row], Hashable]
_ADVICE = "If the ids restart in each text or for each reader, name that as `document_column`."


def sentence_rows(
    source: SourceFile, header: Sequence[str], columns: Columns, rows: list[Row]
) -> list[list[Row]]:
    """Each sentence's rows, in the order of its words."""
    document, order = columns.document, columns.order
    _fill_places(columns, rows)

    def by_id(row: Row) -> Hashable:
        return str(row[1][columns.sentence or 0])

    def by_place(row: Row) -> Hashable:
        split = None if columns.split is None else split_named(str(row[1][columns.split]))
        return by_id(row), split, None if document is None else str(row[1][document])

    # A column of the user's choice, such as the speaker, may change within a sentence.
    is_document = document is not None and column_key(header[document]) in USUAL["document"]
    restart = (
        (is_document and _is_in_runs(rows, by_place))
        or (_is_in_runs(rows, by_place) and not _is_in_runs(rows, by_id))
        or (
            order is not None
            and len({(by_id(row), str(row[1][order])) for row in rows}) < len(rows)
        )
    )
    key = by_place if restart else by_id
    groups: dict[Hashable, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    if order is None and not _is_in_runs(rows, key):
        source.doubt(
            f"{source.name}: rows that lie apart have one '{header[columns.sentence or 0]}', and "
            f"are joined into a sentence. {_ADVICE}"
        )
    if document is not None and any(
        len({str(cells[document]) for _, cells in group}) > 1 for group in groups.values()
    ):
        source.doubt(
            f"'{header[document]}' varies within a sentence, and a sentence is never divided: "
            "each goes by its first word's."
        )
    if order is None:
        return list(groups.values())
    positions = LabelColumn(source, header[order], (), ";")
    return [_in_order(source, group, order, positions) for group in groups.values()]


def _fill_places(columns: Columns, rows: list[Row]) -> None:
    """A sentence's split and document may stand beside its first word only."""
    places = [at for at in (columns.split, columns.document) if at is not None]
    for (_, above), (_, cells) in pairwise(rows):
        if cells[columns.sentence or 0] == above[columns.sentence or 0]:
            for at in places:
                cells[at] = cells[at] or above[at]


def _is_in_runs(rows: list[Row], key: _Key) -> bool:
    """Whether the rows of each key stand together."""
    runs = [value for value, _ in groupby(rows, key)]
    return len(runs) == len(set(runs))


def _in_order(source: SourceFile, rows: list[Row], order: int, positions: LabelColumn) -> list[Row]:
    placed: dict[float, Row] = {}
    for line, cells in rows:
        if not cells[order]:
            raise source.error(line, "the word's position is empty.")
        place = positions.number(line, str(cells[order]))
        if place in placed:
            raise source.error(
                line, f"line {placed[place][0]} has the same sentence and word position. {_ADVICE}"
            )
        placed[place] = (line, cells)
    return [placed[place] for place in sorted(placed)]
