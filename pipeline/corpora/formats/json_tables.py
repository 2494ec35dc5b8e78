"""Finds the rows of a table that is stored as one JSON object.

pandas and `datasets` write such objects in five layouts:

- `{column: {row: cell}}`, which is pandas' default
- `{row: {column: cell}}`
- `{"columns": [name, ...], "data": [[cell, ...], ...]}`
- `{key: [{column: cell}, ...]}`, perhaps with other keys beside it
- `{column: [cell, ...]}`
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from pipeline.corpora.cells import holds_sentences
from pipeline.corpora.column_names import column_key, is_usual_name
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.messages import holds_messages

Record = dict[str, Any]
"""A row's cells by the names of their columns."""
_WORD_KEYS = ("words", "tokens")


class _NameLikeness(NamedTuple):
    """This says how much some keys look like column names. Earlier fields count first."""

    has_non_numbers: bool
    share_of_usual_names: float
    row_count: int
    """How many rows the table has if these keys name its columns."""


def table_records(source: SourceFile, document: dict[str, Any]) -> list[Record] | None:
    """Return the rows of the table in a JSON object, or None if the object is itself one row."""
    values = list(document.values())
    if _is_list_of(values, dict):
        return _records_of_nested_objects(document)
    if isinstance(document.get("columns"), list) and _is_list_of(document.get("data"), list):
        return _records_of_rows(source, document["columns"], document["data"])

    record_lists = [value for value in values if _is_list_of(value, dict)]
    has_one_list = len(record_lists) == 1
    if has_one_list and not _is_one_row(source, document) and not holds_messages(record_lists[0]):
        return record_lists[0]
    if _is_list_of(values, list) and any(_is_column(key, cells) for key, cells in document.items()):
        return _records_of_columns(source, document)
    return None


def _is_list_of(value: Any, item_type: type) -> bool:
    """Tell whether the value is a list that has items, and only items of this type."""
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(item, item_type) for item in value)


def _is_one_row(source: SourceFile, document: dict[str, Any]) -> bool:
    """Tell whether the object has a text, a label or words of its own, as a row has."""
    for key, value in document.items():
        if column_key(key) in _WORD_KEYS:
            return True
        if isinstance(value, str) and (is_usual_name(key) or key == source.options.text_column):
            return True
    return False


def _is_column(key: str, cells: list[Any]) -> bool:
    """Tell a table's column from the list of one sentence's words or tags."""
    if column_key(key) in _WORD_KEYS:
        return _is_list_of(cells, list)
    # Only a table with a row for each word needs to say which sentence a row belongs to.
    if column_key(key) in ("sentence_id", "sent_id"):
        return True
    return _is_list_of(cells, str) and holds_sentences(cells)


def _records_of_rows(source: SourceFile, names: list[Any], rows: list[list[Any]]) -> list[Record]:
    """Read the layout that has a list of `columns` and a list of rows as `data`."""
    if any(len(row) != len(names) for row in rows):
        raise source.error(None, f"a row of `data` does not have the {len(names)} `columns`.")
    header = [str(name) for name in names]
    return [dict(zip(header, row, strict=True)) for row in rows]


def _records_of_columns(source: SourceFile, columns: dict[str, list[Any]]) -> list[Record]:
    """Read the layout `{column: [cell, ...]}`."""
    lengths = {len(cells) for cells in columns.values()}
    if len(lengths) > 1:
        raise source.error(None, f"its columns have {min(lengths)} to {max(lengths)} cells.")
    rows = zip(*columns.values(), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _records_of_nested_objects(document: dict[str, dict[str, Any]]) -> list[Record]:
    """Read `{column: {row: cell}}` or `{row: {column: cell}}`, whichever the keys suggest."""
    # A dict serves as a set that remembers its order.
    inner_keys: dict[str, None] = {}
    for cells in document.values():
        inner_keys |= dict.fromkeys(cells)
    outer_likeness = _name_likeness(document, row_count=len(inner_keys))
    inner_likeness = _name_likeness(inner_keys, row_count=len(document))
    if outer_likeness < inner_likeness:
        return list(document.values())

    records = []
    for row in inner_keys:
        records.append({column: cells.get(row) for column, cells in document.items()})
    return records


def _name_likeness(keys: Iterable[str], row_count: int) -> _NameLikeness:
    """Measure how much the keys look like the names of columns, and not of rows."""
    names = list(keys)
    return _NameLikeness(
        has_non_numbers=not all(map(str.isdecimal, names)),
        share_of_usual_names=sum(map(is_usual_name, names)) / max(len(names), 1),
        row_count=row_count,
    )
