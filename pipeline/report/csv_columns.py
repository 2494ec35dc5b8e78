"""Lays out a table of the page as a CSV, in which each cell holds one number or one text.

A column of estimates becomes several: "Score (%)", "Score: low", "Score: high" and so on. A part
that no cell has gets no column. The metric and the sample size are written once, at the end, if all
the estimates in each row share them.
"""

from collections.abc import Sequence
from math import nan
from typing import Any, NamedTuple

import pandas as pd

from pipeline.report.readable import INTERVAL_SUFFIX


class Parts(NamedTuple):
    """What one cell holds. Its numbers are in the unit that the page shows."""

    value: float = nan
    low: float = nan
    high: float = nan
    spread: float = nan
    unit: str = ""
    verdict: str = ""
    text: str = ""
    """All of a cell that is text, or the remark beside a number."""
    metric: str = ""
    size: int | None = None


class Column(NamedTuple):
    """A column of the page."""

    title: str
    cells: list[Parts]


_PART_TITLES = {
    "low": "low",
    "high": "high",
    "spread": "spread over seeds",
    "unit": "unit",
    "verdict": "verdict",
    "text": "remark",
    "metric": "metric",
    "size": "sample size",
}


def csv_table(columns: Sequence[Column]) -> pd.DataFrame:
    """Spreads the page's columns over those of a CSV, whose titles are all distinct."""
    shared_parts = {}
    for part in ("metric", "size"):
        row_values = _shared_by_row(columns, part)
        if row_values is not None:
            shared_parts[part] = row_values

    table: dict[str, list[Any]] = {}
    for column in columns:
        _add_column(table, column, skipped_parts=list(shared_parts))
    for part, row_values in shared_parts.items():
        title = _PART_TITLES[part].capitalize()
        if _has_any(row_values) and not _is_written(table, title, row_values):
            table[_unused_title(title, table)] = row_values
    return pd.DataFrame({title: _as_series(values) for title, values in table.items()})


def _add_column(table: dict[str, list[Any]], column: Column, skipped_parts: list[str]) -> None:
    """Adds one column of the page to `table`, as a column for each part that its cells have."""
    title = column.title.removesuffix(INTERVAL_SUFFIX)
    units = {cell.unit for cell in column.cells if pd.notna(cell.value)}
    if not units:
        table[_unused_title(title, table)] = [cell.text for cell in column.cells]
        return

    unit_suffix = ""
    if len(units) == 1:
        (unit,) = units
        unit_suffix = f" ({unit})" if unit else ""
        skipped_parts = [*skipped_parts, "unit"]
    values_by_suffix = {unit_suffix: [cell.value for cell in column.cells]}
    for part, part_title in _PART_TITLES.items():
        values = [getattr(cell, part) for cell in column.cells]
        if part not in skipped_parts and _has_any(values):
            values_by_suffix[f": {part_title}"] = values
    title = _unused_title(title, table, list(values_by_suffix))
    for suffix, values in values_by_suffix.items():
        table[title + suffix] = values


def _shared_by_row(columns: Sequence[Column], part: str) -> list[Any] | None:
    """Gives each row's one value of a part, or None if the estimates of some row differ in it."""
    row_values = []
    for cells in zip(*(column.cells for column in columns), strict=True):
        estimates = [cell for cell in cells if cell.metric]
        values = {getattr(cell, part) for cell in estimates}
        if len(values) > 1:
            return None
        row_values.append(values.pop() if values else None)
    return row_values


def _is_written(table: dict[str, list[Any]], title: str, values: list[Any]) -> bool:
    """Whether the page has a column of this title that gives these values already."""
    if title not in table:
        return False
    pairs = zip(values, table[title], strict=True)
    return all(value is None or value == written for value, written in pairs)


def _unused_title(title: str, table: dict[str, list[Any]], suffixes: Sequence[str] = ("",)) -> str:
    """Numbers a title if, with any of the suffixes, it would replace a column of `table`."""
    candidate = title
    number = 1
    while any(candidate + suffix in table for suffix in suffixes):
        number += 1
        candidate = f"{title} {number}"
    return candidate


def _has_any(values: list[Any]) -> bool:
    return any(pd.notna(value) and value != "" for value in values)


def _as_series(values: list[Any]) -> pd.Series:
    """Keeps whole numbers whole where some are missing, so that none is rounded to eight digits."""
    if pd.api.types.infer_dtype(values, skipna=True) in ("integer", "integer-na"):
        return pd.Series(values, dtype="Int64")
    return pd.Series(values)
