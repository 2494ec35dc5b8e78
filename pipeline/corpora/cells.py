"""The cells of a table as text, and what the top of a column says about it."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from pipeline.corpora.labels import is_number, plain_number

Row = tuple[int, list[Any]]
"""A line's number and its cells."""
_SENTENCE_WORDS = 3
_UNSPACED_ENDS = ("。", "！", "？")


class Failed(NamedTuple):
    """A workbook's cell that holds an error, such as `#N/A`, in place of a value."""

    code: str


def cell_text(cell: Any) -> str:
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell).strip()
    if cell is None or isinstance(cell, Failed) or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell_text(str(cell))


def by_column(rows: Iterable[Sequence[Any]], width: int) -> list[list[str]]:
    """Each column's cells as text, without the empty ones."""
    columns = [list(filter(None, map(cell_text, cells))) for cells in zip_longest(*rows)]
    return columns[:width] + [[] for _ in range(width - len(columns))]


def is_sentence(cell: str) -> bool:
    return len(cell.split(maxsplit=_SENTENCE_WORDS)) >= _SENTENCE_WORDS or cell.endswith(
        _UNSPACED_ENDS
    )


def holds_sentences(column: Sequence[str]) -> bool:
    return sum(map(is_sentence, column)) > len(column) / 2


def holds_numbers(column: Sequence[str]) -> bool:
    return bool(column) and all(is_number(plain_number(cell)) for cell in column)


def holds_ids(column: Sequence[str]) -> bool:
    """All different, and no measurements."""
    fractions = holds_numbers(column) and not all(map(str.isdecimal, column))
    return len(set(column)) == len(column) and not fractions
