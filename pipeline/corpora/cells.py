"""One cell of a table, as text and as a label."""

import math
import re
import unicodedata
from typing import Any

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.labels import plain_number

Row = tuple[int, list[Any]]
"""A line's number and its cells."""
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def cell_text(cell: Any) -> str:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return unicodedata.normalize("NFC", str(cell)).strip()


def label_value(
    source: SourceFile, line: int, name: str, value: str, delimiter: str = ""
) -> str | None:
    """The label as it is stored, or None if it is empty and may be."""
    if not value:
        if source.options.empty_labels == "skip":
            return None
        raise source.error(
            line, f"the label '{name}' is empty. Fill it in, or set `empty_labels: skip`."
        )
    if name in source.options.classification:
        return value
    if delimiter != ";" and _THOUSANDS.fullmatch(value):
        raise source.error(
            line, f"'{value}' under '{name}' may hold a decimal or a thousands comma. Use a point."
        )
    return plain_number(value)
