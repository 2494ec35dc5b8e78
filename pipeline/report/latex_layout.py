"""Shares the width of a page among a table's columns. All lengths are in points.

A table is laid out for the narrowest common page: LaTeX's `article`, whose text is 345 points wide.
Cells wrap as far as they must. If that is not enough, the table goes on in further parts below,
each of which repeats the rows' names.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from pipeline.report.latex import on_one_line
from pipeline.report.table import ShownCell, Table, Titles, header_of
from pipeline.report.text_width import text_width

PAGE_WIDTH = 345
FONT_SIZE = 8
COLUMN_GAP = 6
INTERVAL = re.compile(r"\(\S+ to \S+\)")

# A point is held back for the rounding of the widths.
_ROOM = PAGE_WIDTH - 1
_BOLD_WIDENING = 1.17
# A name may be broken after _ or -, and a word that is wider than this may be broken anywhere.
_WIDEST_WORD = 60
_WIDEST_INTERVAL = 100
_WORD_BREAK = re.compile(r" |(?<=[_-])")
# A column whose widest cell is wider than this holds sentences, which need room to be read.
_SENTENCE_WIDTH = 240
_LEAST_FOR_SENTENCES = 80


def font_size(cell: ShownCell) -> float:
    """Gives the size at which to measure a cell, which is in bold if it has a verdict."""
    return FONT_SIZE * _BOLD_WIDENING if cell.verdict else FONT_SIZE


@dataclass
class Column:
    """A column's texts, and the widths that it could have."""

    titles: Titles
    cells: list[ShownCell]

    @cached_property
    def natural_width(self) -> float:
        """The width at which neither a cell nor the title wraps."""
        return max(self.body_width, text_width(self.titles[-1], FONT_SIZE))

    @cached_property
    def body_width(self) -> float:
        """The width at which no cell wraps."""
        return max((text_width(cell.text, font_size(cell)) for cell in set(self.cells)), default=0)

    @cached_property
    def comfortable_width(self) -> float:
        """The width at which a name takes about three lines at most."""
        return max(self.least_width, min(self.body_width / 2.5, _LEAST_FOR_SENTENCES))

    @cached_property
    def least_width(self) -> float:
        """The width at which every interval fits, and every word of usual length."""
        if self.body_width > _SENTENCE_WIDTH:
            return _LEAST_FOR_SENTENCES
        widths = []
        for cell in {ShownCell(self.titles[-1], 0), *self.cells}:
            size = font_size(cell)
            for word in _WORD_BREAK.split(cell.text):
                widths.append(min(text_width(word, size), _WIDEST_WORD))
            for interval in INTERVAL.findall(cell.text):
                widths.append(min(text_width(interval, size), _WIDEST_INTERVAL))
        return max(widths)


class Part(NamedTuple):
    """Columns that stand side by side."""

    columns: list[Column]
    widths: list[float]

    def span_width(self, start: int, span: int) -> float:
        """Gives the width under a heading that lies over `span` columns."""
        return sum(self.widths[start : start + span]) + COLUMN_GAP * (span - 1)


def columns_of(table: Table) -> list[Column]:
    """Reads a table column by column, with each text on one line."""
    rows = [row.cells for row in table.rows()]
    columns = []
    for position, titles in enumerate(table.titles()):
        cells = [row[position] for row in rows]
        # A long table repeats a few cells many times.
        plain = {cell: cell._replace(text=on_one_line(cell.text)) for cell in set(cells)}
        plain_titles = tuple(on_one_line(title) for title in titles)
        columns.append(Column(plain_titles, [plain[cell] for cell in cells]))
    return columns


def unwrapped_width(columns: Sequence[Column]) -> float:
    """Gives the width of the columns' text, without their gaps, if no cell or heading wraps."""
    widths = [column.natural_width for column in columns]
    for headings in header_of([column.titles for column in columns]):
        end = 0
        for title, span in headings:
            end += span
            widths[end - 1] += max(0, text_width(title, FONT_SIZE) - sum(widths[end - span : end]))
    return sum(widths)


def lay_out(columns: list[Column], name_positions: Sequence[int]) -> list[Part]:
    """Divides the columns into parts that each fit the page.

    Args:
        columns: All those of the table.
        name_positions: The columns that name the rows. If they would take over half of every part,
            the rows are numbered instead.
    """
    if _with_gaps(column.least_width for column in columns) <= _ROOM:
        return [_share_room(columns)]

    names = [columns[position] for position in name_positions]
    others = [column for position, column in enumerate(columns) if position not in name_positions]
    if _with_gaps(column.least_width for column in names) > _ROOM / 2:
        names = [_row_numbers(columns[0])]
        others = columns
    room = max(_ROOM - _comfortable_width(names), _ROOM / 2)
    return [_share_room(names + part) for part in _divide_evenly(others, room)]


def _row_numbers(like: Column) -> Column:
    titles = ("",) * (len(like.titles) - 1) + ("Row",)
    return Column(titles, [ShownCell(str(row + 1), 0) for row in range(len(like.cells))])


def _divide_evenly(columns: list[Column], room: float) -> list[list[Column]]:
    """Makes as few parts as fit, and then spares the first ones what the last has room for."""
    parts = _divide(columns, room)
    for smaller_room in range(int(room), 0, -COLUMN_GAP):
        narrower_parts = _divide(columns, smaller_room)
        if len(narrower_parts) > len(parts):
            break
        parts = narrower_parts
    return parts


def _divide(columns: list[Column], room: float) -> list[list[Column]]:
    """Fills one part after another. Columns under one heading stay together if they are few."""
    groups = []
    for _, run in groupby(columns, key=lambda column: column.titles[0]):
        group = list(run)
        if _comfortable_width(group) <= _ROOM / 2:
            groups.append(group)
        else:
            groups += [[column] for column in group]
    parts: list[list[Column]] = [[]]
    for group in groups:
        if parts[-1] and _comfortable_width(parts[-1] + group) > room:
            parts.append([])
        parts[-1] += group
    return parts


def _share_room(columns: list[Column]) -> Part:
    """Starts each column at its least width, and widens it as far as the page allows."""
    widths = [column.least_width for column in columns]
    widths = _widen(widths, [column.comfortable_width for column in columns])
    widths = _widen(widths, [column.body_width for column in columns])
    widths = _widen(widths, [column.natural_width for column in columns])
    # What is left goes to the columns whose upper headings would wrap.
    wanted = list(widths)
    for headings in header_of([column.titles for column in columns])[:-1]:
        start = 0
        for title, span in headings:
            for position in range(start, start + span):
                wanted[position] = max(wanted[position], text_width(title, FONT_SIZE) / span)
            start += span
    return Part(columns, _widen(widths, wanted))


def _widen(widths: list[float], wanted: list[float]) -> list[float]:
    """Shares the spare room equally, but gives no column more than it wants."""
    widths = list(widths)
    needs = [max(0, goal - width) for goal, width in zip(wanted, widths, strict=True)]
    neediest_last = sorted(range(len(needs)), key=needs.__getitem__)
    for served, position in enumerate(neediest_last):
        fair_share = (_ROOM - _with_gaps(widths)) / (len(widths) - served)
        widths[position] += min(needs[position], fair_share)
    return widths


def _comfortable_width(columns: Iterable[Column]) -> float:
    return _with_gaps(column.comfortable_width for column in columns)


def _with_gaps(widths: Iterable[float]) -> float:
    return sum(width + COLUMN_GAP for width in widths)
