"""Gives a column to each field of an object that an option names, such as `target.index`."""

from collections.abc import Iterable, Iterator
from typing import Any

from pipeline.corpora.cells import Row
from pipeline.corpora.column_names import column_key
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.messages import parse_items
from pipeline.errors import InputError, suggest


def with_named_fields(
    source: SourceFile, header: list[str], rows: Iterable[Row]
) -> tuple[list[str], Iterable[Row]]:
    """Returns the header and the rows, with the named fields as further columns at the end."""
    keys = [column_key(name) for name in header]
    positions = {}
    for name in source.options.named_columns():
        column, dot, _ = name.partition(".")
        if dot and column_key(name) not in keys and column_key(column) in keys:
            positions[name] = keys.index(column_key(column))
    if not positions:
        return header, rows

    def rows_with_fields() -> Iterator[Row]:
        for line, cells in rows:
            cells = cells + [""] * (len(header) - len(cells))
            try:
                fields = [_field(cells[position], name) for name, position in positions.items()]
            except InputError as error:
                raise source.error(line, str(error)) from None
            yield line, [*cells[: len(header)], *fields, *cells[len(header) :]]

    return [*header, *positions], rows_with_fields()


def _field(cell: Any, name: str) -> Any:
    """Follows a dotted name into a cell. An empty cell has every field, and each is empty."""
    column, *path = name.split(".")
    if isinstance(cell, str) and cell.startswith("{"):
        try:
            (cell,) = parse_items(f"[{cell}]")
        except ValueError:
            raise InputError(f"the cell under '{column}' is not a whole object.") from None
    for key in path:
        if cell is None or cell == "":
            return ""
        if not isinstance(cell, dict):
            raise InputError(f"'{name}' names a field, and '{column}' holds no such object.")
        if key not in cell:
            raise InputError(f"'{column}' has no field '{key}'. {suggest(key, map(str, cell))}")
        cell = cell[key]
    return cell
