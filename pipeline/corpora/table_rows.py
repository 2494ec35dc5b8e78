"""Cleans the rows of a table before its columns have roles.

Nothing here refuses a cell, because a column that turns out to be unused must refuse nothing.
A cleaned cell is a string, a list of strings, a dict or a workbook's error.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Self

from pipeline.corpora import limits
from pipeline.corpora.cells import ErrorCell, Row, cell_text
from pipeline.corpora.column_names import column_key
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.messages import holds_messages
from pipeline.store.conversation import is_conversation

_SAMPLE_ROWS = 1000
_SAMPLE_CHARACTERS = 1_000_000


class TrimmedCell(str):
    """A cell that trimming or NFC changed. It keeps its `original` for `trim: false`."""

    original: str

    def __new__(cls, text: str, original: str) -> Self:
        cell = super().__new__(cls, text)
        cell.original = original
        return cell


def clean_rows(source: SourceFile, header: list[str], rows: Iterable[Row]) -> Iterator[Row]:
    """Yields the rows with cleaned cells, padded to the header's width.

    Blank rows and repeats of the header are left out.
    """
    keys = [column_key(name) for name in header]
    blanks = 0
    for line, raw_cells in rows:
        cells = [_clean_cell(cell) for cell in raw_cells]
        if not any(cells):
            blanks += 1
            source.limit_blanks(line, blanks)
            continue
        # The first cell is compared first, because that is cheap and nearly always differs.
        repeats_header = cells[:1] == header[:1] and list(map(column_key, cells)) == keys
        if not repeats_header:
            yield line, cells + [""] * (len(header) - len(cells))


def take_sample(rows: Iterator[Row]) -> list[Row]:
    """Takes from `rows` the first ones, from which the columns' roles and kinds are guessed."""
    sample = []
    characters = 0
    for row in islice(rows, _SAMPLE_ROWS):
        sample.append(row)
        characters += len(str(row))
        if characters > _SAMPLE_CHARACTERS:
            break
    return sample


def _clean_cell(cell: Any) -> Any:
    """Turns a cell into trimmed text, unless it is a list, a dict or a workbook's error."""
    if isinstance(cell, str):
        if len(cell) > limits.MAX_TEXT_CHARACTERS:
            # The cut cell is cheap to copy, and still long enough to be refused if it is used.
            return cell[: limits.MAX_TEXT_CHARACTERS + 1]
        text = cell_text(cell)
        if text == cell or holds_messages(cell) or is_conversation(cell):
            return cell
        return TrimmedCell(text, cell)
    if holds_messages(cell):
        # The messages are parsed and checked only once their column is known to be used.
        return json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, list):
        return [cell_text(item) for item in cell]
    if isinstance(cell, (ErrorCell, dict)):
        return cell
    return cell_text(cell)
