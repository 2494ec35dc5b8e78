"""Turns the cells of a table into text, and tells from a sample what a column holds."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from pipeline.corpora.labels import is_number, plain_number

Row = tuple[int, list[Any]]
"""A line's number and its cells. It is a plain tuple because a file may have millions of rows."""

_MIN_SENTENCE_WORDS = 3
# Chinese and Japanese put no space between words, so only the last mark shows a sentence.
_UNSPACED_ENDS = ("。", "！", "？")


class ErrorCell(NamedTuple):
    """A workbook's cell that holds an error, such as `#N/A`, in place of a value."""

    code: str


def cell_text(cell: Any) -> str:
    """Returns a cell as trimmed text in NFC. None, NaN and an error give "", and 2.0 gives "2"."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell).strip()
    if cell is None or isinstance(cell, ErrorCell):
        return ""
    if isinstance(cell, float):
        if math.isnan(cell):
            return ""
        if cell.is_integer():
            return str(int(cell))
    return cell_text(str(cell))


def by_column(rows: Iterable[Sequence[Any]], width: int) -> list[list[str]]:
    """Turns rows into exactly `width` columns of text, leaving out the empty cells."""
    columns = []
    for cells in zip_longest(*rows):
        texts = map(cell_text, cells)
        columns.append([text for text in texts if text])
    while len(columns) < width:
        columns.append([])
    return columns[:width]


def is_sentence(cell: str) -> bool:
    """Tells whether a cell has three words or more, or ends as a Chinese sentence does."""
    words = cell.split(maxsplit=_MIN_SENTENCE_WORDS)
    return len(words) >= _MIN_SENTENCE_WORDS or cell.endswith(_UNSPACED_ENDS)


def holds_sentences(column: Sequence[str]) -> bool:
    """Tells whether more than half of the cells are sentences."""
    return sum(map(is_sentence, column)) > len(column) / 2


def holds_numbers(column: Sequence[str]) -> bool:
    """Tells whether there are cells, and all of them are numbers."""
    return bool(column) and all(is_number(plain_number(cell)) for cell in column)


def holds_ids(column: Sequence[str]) -> bool:
    """Tells whether the cells all differ, and are not measurements such as 0.5 or -3."""
    are_measurements = holds_numbers(column) and not all(cell.isdecimal() for cell in column)
    return len(set(column)) == len(column) and not are_measurements
