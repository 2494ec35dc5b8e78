"""Lays out a paper's table to fit its width, and writes it as LaTeX and as an SVG picture.

A table has the rows' names on the left, and then the same columns under each group, such as a
model. Groups that do not fit side by side go on in further blocks below. The rows may stand in
sections, each under a title that lies across the table. All text is wrapped here, so the LaTeX and
the picture break their lines alike. All lengths are in points.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, product, zip_longest
from math import ceil
from typing import NamedTuple

import pandas as pd

from pipeline.errors import InputError
from pipeline.report.latex import bold, escape_latex
from pipeline.report.paper.sheet import FONT_SIZE, LINE_HEIGHT, document, text
from pipeline.report.text_width import text_width, wrap_text

_COLUMN_GAP = 7
_BOLD_WIDENING = 1.17
# A row's name that is wider than this is wrapped, before a group is moved to the next block.
_NAME_WIDTH = 75
# In a table with sections, it is wrapped at this width before the intervals get their own lines.
_SECTION_NAME_WIDTH = 50


class Cell(NamedTuple):
    """One line of a cell's text."""

    text: str
    span: int = 1
    """How many columns it lies across."""
    bold: bool = False


class Layout(NamedTuple):
    """A table whose text is wrapped and whose columns are measured."""

    lines: list[list[Cell] | None]
    """Its lines of text from the top. None stands for a horizontal rule."""
    widths: list[float]
    """The width of each column, beginning with that of the rows' names."""


class _Widths(NamedTuple):
    """How a table's width is shared out."""

    names: float
    columns: list[float]
    """The widths of one group's columns."""
    group: float
    """The width of one group, with the gap before each of its columns."""
    groups_per_block: int


def lay_out(cells: pd.DataFrame, corner: str, width: float) -> Layout:
    """Arranges cells into blocks of lines that are at most `width` wide.

    Args:
        cells: Each has the names of its `row`, `group` and `column`, its `text`, and whether it is
            `bold`. It may have the title of a `section`. Names are shown in the order in which they
            first occur.
        corner: The title over the rows' names.
        width: That of the whole table.

    Raises:
        InputError: If not even one group fits.
    """
    cells = _in_one_block(cells, corner, width) if "section" in cells else cells.assign(section="")
    groups = list(cells["group"].unique())
    columns = list(cells["column"].unique())
    widths = _share_width(cells, corner, width)
    cell_by_place = {}
    for cell in cells.itertuples():
        place = cell.section, cell.row, cell.group, cell.column
        cell_by_place[place] = Cell(cell.text, bold=cell.bold)

    lines: list[list[Cell] | None] = []
    for start in range(0, len(groups), widths.groups_per_block):
        block = groups[start : start + widths.groups_per_block]
        column_widths = [widths.names, *widths.columns * len(block)]
        lines.append(None)
        if len(columns) > 1 and any(block):
            group_titles = [Cell(group, span=len(columns)) for group in block]
            title_widths = [widths.group - _COLUMN_GAP] * len(block)
            lines += _wrap_row([Cell(""), *group_titles], [widths.names, *title_widths])
        titles = columns * len(block) if len(columns) > 1 else block
        lines += _wrap_row([Cell(title) for title in (corner, *titles)], column_widths)
        block_cells = cells[cells["group"].isin(block)]
        for section, rows in block_cells.groupby("section", sort=False)["row"]:
            lines.append(None)
            if section:
                title = Cell(section, span=1 + len(columns) * widths.groups_per_block)
                lines += _wrap_row([title], [widths.names + widths.group * widths.groups_per_block])
            for row in rows.unique():
                row_cells = [Cell(row)]
                for group, column in product(block, columns):
                    row_cells.append(cell_by_place.get((section, row, group, column), Cell("")))
                lines += _wrap_row(row_cells, column_widths)
    lines.append(None)
    return Layout(lines, [widths.names, *widths.columns * widths.groups_per_block])


def _in_one_block(cells: pd.DataFrame, corner: str, width: float) -> pd.DataFrame:
    """Makes groups of one column into the columns of one untitled group, if they then fit.

    Each further block would repeat the titles of all the sections. Columns take less room than
    groups, since each has its own width. If that is not enough, each interval goes under its score.
    """
    if cells["column"].nunique() > 1 or cells["group"].nunique() == 1:
        return cells
    side_by_side = cells.assign(column=cells["group"], group="")
    stacked = side_by_side.assign(text=cells["text"].str.replace(" [", "\n[", regex=False))
    name_width = min(_widest_name(cells, corner), _SECTION_NAME_WIDTH)
    for candidate in (side_by_side, stacked):
        column_widths = _column_widths(candidate)
        if name_width + sum(column_widths) + _COLUMN_GAP * len(column_widths) <= width:
            return candidate
    return cells


def _widest_name(cells: pd.DataFrame, corner: str) -> float:
    return max(text_width(name, FONT_SIZE) for name in (corner, *cells["row"]))


def _share_width(cells: pd.DataFrame, corner: str, width: float) -> _Widths:
    """Finds how many groups fit side by side, and how much room that leaves for the rows' names."""
    groups = cells["group"].unique()
    column_widths = _column_widths(cells)
    group_width = sum(column_widths) + _COLUMN_GAP * len(column_widths)
    widest_name = _widest_name(cells, corner)
    most_groups = max(1, int((width - min(widest_name, _NAME_WIDTH)) // group_width))
    block_count = ceil(len(groups) / most_groups)
    groups_per_block = ceil(len(groups) / block_count)

    name_width = min(widest_name, width - groups_per_block * group_width)
    smallest_name_width = min(widest_name, _NAME_WIDTH / 2)
    if name_width < smallest_name_width:
        needed_cm = (group_width + smallest_name_width) / 72 * 2.54
        raise InputError(f"its columns need a `width` of {ceil(10 * needed_cm) / 10}cm.")

    # Any room that is left widens the groups, until their titles fit on one line.
    spare_width = (width - name_width) / groups_per_block - group_width
    title_width = max(text_width(group, FONT_SIZE) for group in groups) + _COLUMN_GAP
    widening = max(0, min(spare_width, title_width - group_width))
    column_widths[-1] += widening
    group_width += widening

    # What is still left goes to the rows' names, until the sections' titles fit on one line.
    section_width = max(text_width(title, FONT_SIZE) for title in cells["section"].unique())
    name_width = max(name_width, min(section_width, width) - groups_per_block * group_width)
    return _Widths(name_width, column_widths, group_width, groups_per_block)


def _column_widths(cells: pd.DataFrame) -> list[float]:
    """Makes each column as wide as its widest cell in any group, or its title's longest word."""
    widths = {}
    for title in cells["column"].unique():
        widths[title] = max((text_width(word, FONT_SIZE) for word in title.split()), default=0)
    for cell in cells.itertuples():
        size = FONT_SIZE * _BOLD_WIDENING if cell.bold else FONT_SIZE
        for line in cell.text.split("\n"):
            widths[cell.column] = max(widths[cell.column], text_width(line, size))
    return list(widths.values())


def _wrap_row(cells: Sequence[Cell], widths: Sequence[float]) -> Iterator[list[Cell]]:
    """Breaks one row into as many lines as its longest cell needs."""
    texts_by_cell = []
    for cell, width in zip(cells, widths, strict=True):
        # A text that set its column's width must fit it, though the sums may have rounded down.
        parts = [wrap_text(part, FONT_SIZE, width + 0.01) for part in cell.text.split("\n")]
        texts_by_cell.append(list(chain.from_iterable(parts)))
    for texts in zip_longest(*texts_by_cell, fillvalue=""):
        yield [cell._replace(text=line) for cell, line in zip(cells, texts, strict=True)]


def as_latex(layout: Layout) -> list[str]:
    """Writes the lines of a `tabular`, after those that set its type size and column gap."""
    body = []
    # The first and the last line are the outer rules.
    for line in layout.lines[1:-1]:
        if line is None:
            body.append(r"\midrule")
        else:
            cells = [_cell_latex(cell, is_first=not index) for index, cell in enumerate(line)]
            body.append(" & ".join(cells) + r" \\")
    alignment = "l" + "r" * (len(layout.widths) - 1)
    return [
        rf"\fontsize{{{FONT_SIZE}}}{{{LINE_HEIGHT}}}\selectfont",
        rf"\setlength{{\tabcolsep}}{{{_COLUMN_GAP / 2}pt}}",
        rf"\begin{{tabular}}{{@{{}}{alignment}@{{}}}}",
        r"\toprule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]


def _cell_latex(cell: Cell, is_first: bool) -> str:
    words = bold(cell.text) if cell.bold else escape_latex(cell.text)
    if cell.span == 1:
        return words
    alignment = "@{}l@{}" if is_first else "c@{}"
    return rf"\multicolumn{{{cell.span}}}{{{alignment}}}{{{words}}}"


def as_svg(layout: Layout) -> str:
    """Draws the table as booktabs would set it."""
    next_starts = accumulate(width + _COLUMN_GAP for width in layout.widths)
    right_edges = [start - _COLUMN_GAP for start in next_starts]
    table_width = right_edges[-1]
    elements = []
    y = 0.0
    for index, line in enumerate(layout.lines):
        if line is None:
            is_outer = index in (0, len(layout.lines) - 1)
            stroke = f'stroke="black" stroke-width="{0.8 if is_outer else 0.4}"'
            elements.append(f'<path d="M0,{y + 2}H{table_width:.1f}" {stroke}/>')
            y += 5
        else:
            elements += _line_svg(line, right_edges, y)
            y += LINE_HEIGHT
    return document(elements, table_width, y)


def _line_svg(line: list[Cell], right_edges: list[float], y: float) -> Iterator[str]:
    """Draws one line: its first cell flush left, groups' titles centred, the rest flush right."""
    column = 0
    for cell in line:
        if column == 0:
            yield text(0, y, cell.text, cell.bold, "start")
        elif cell.span > 1:
            left = right_edges[column - 1] + _COLUMN_GAP
            right = right_edges[column + cell.span - 1]
            yield text((left + right) / 2, y, cell.text, cell.bold, "middle")
        else:
            yield text(right_edges[column], y, cell.text, cell.bold, "end")
        column += cell.span
