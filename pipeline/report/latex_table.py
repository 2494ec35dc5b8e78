"""Writes a table of the report as LaTeX that fits a portrait page, with its verdicts in bold.

A small table is a plain `tabular` in the document's own type. Any other is set in 8-point type, as
latex_layout.py lays it out, and one that is taller than a page is a `longtable`.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from pipeline.report.latex import character_fallbacks, escape_latex
from pipeline.report.latex_layout import (
    COLUMN_GAP,
    FONT_SIZE,
    INTERVAL,
    PAGE_WIDTH,
    Column,
    Part,
    columns_of,
    font_size,
    lay_out,
    unwrapped_width,
)
from pipeline.report.table import Models, Passage, ShownCell, Table, header_of
from pipeline.report.text_width import text_width, wrap_text

# In the document's own type, `article` has at least this much room after a paragraph's indent.
_PLAIN_EMS = 31
_PLAIN_GAP_EMS = 1.2
_MOST_PLAIN_ROWS = 33
# These are in points.
_PAGE_HEIGHT = 525
_LINE_HEIGHT = 9.5
_ROW_PADDING = 1.5
_RULES_HEIGHT = 22
# LaTeX cannot break a page within a row, so a longer text goes on in the next row.
_MOST_LINES_IN_A_ROW = 25
_SMALL_TYPE = (
    rf"\fontsize{{{FONT_SIZE}}}{{{_LINE_HEIGHT}}}\selectfont"
    rf"\setlength{{\tabcolsep}}{{{COLUMN_GAP / 2}pt}}\renewcommand{{\arraystretch}}{{1.15}}"
)


class _Line(NamedTuple):
    """A cell or a row as LaTeX."""

    latex: str
    line_count: int = 1
    """How many lines of type it takes."""


class _Body(NamedTuple):
    """What stands inside one `tabular` or `longtable`."""

    widths: list[float]
    header: list[_Line]
    rows: list[_Line]

    def height(self) -> float:
        lines = self.header + self.rows
        return _RULES_HEIGHT + sum(_ROW_PADDING + _LINE_HEIGHT * line.line_count for line in lines)


def latex_passages(table: Table) -> list[Passage]:
    """Writes the table's file, with a passage for each row. Any of the rows may be left out."""
    columns = columns_of(table)
    row_models = table.row_models or [()] * len(table.cells)
    if _is_small(columns):
        # Every heading and cell has more room than it needs, so none wraps.
        body = _body(Part(columns, [PAGE_WIDTH] * len(columns)))
        passages = _environment("tabular", body, row_models, alignment="l" * len(columns))
        settings = []
    else:
        bodies = [_body(part) for part in lay_out(columns, table.name_columns())]
        passages = _one_below_another(bodies, row_models)
        settings = [_SMALL_TYPE]

    settings += character_fallbacks("".join(passage.text for passage in passages))
    if not settings:
        return passages
    return [_lines(r"\begingroup", *settings), *passages, _lines(r"\endgroup")]


def _is_small(columns: Sequence[Column]) -> bool:
    ems = unwrapped_width(columns) / FONT_SIZE + _PLAIN_GAP_EMS * len(columns)
    return ems <= _PLAIN_EMS and len(columns[0].cells) <= _MOST_PLAIN_ROWS


def _one_below_another(bodies: Sequence[_Body], row_models: Sequence[Models]) -> list[Passage]:
    """Writes the parts of a table, which may run over pages only if they are too tall for one."""
    passages = []
    if sum(body.height() for body in bodies) > _PAGE_HEIGHT:
        passages.append(_lines(r"% This needs \usepackage{longtable}, and cannot be in a float."))
        for body in bodies:
            passages += _environment("longtable", body, row_models)
        return passages
    for body in bodies:
        passages.append(_lines(r"\medskip\noindent" if passages else r"\noindent"))
        passages += _environment("tabular", body, row_models)
        passages.append(_lines(r"\par"))
    return passages


def _environment(
    name: str, body: _Body, row_models: Sequence[Models], alignment: str = ""
) -> list[Passage]:
    """Writes a `tabular` or a `longtable`. By default, its columns have the layout's widths."""
    alignment = alignment or "".join(_paragraph_column(width) for width in body.widths)
    opening = [rf"\begin{{{name}}}{{{alignment}}}", r"\toprule"]
    opening += [line.latex for line in body.header]
    opening.append(r"\midrule")
    if name == "longtable":
        opening.append(r"\endhead")
    passages = [_lines(*opening)]
    for models, row in zip(row_models, body.rows, strict=True):
        passages.append(Passage(models, f"{row.latex}\n"))
    passages.append(_lines(r"\bottomrule", rf"\end{{{name}}}"))
    return passages


def _lines(*lines: str) -> Passage:
    """Makes a passage that is about no model."""
    return Passage((), "".join(f"{line}\n" for line in lines))


def _body(part: Part) -> _Body:
    header = list(_upper_header(part))
    header.append(_row([ShownCell(column.titles[-1], 0) for column in part.columns], part.widths))
    cells_by_row = zip(*(column.cells for column in part.columns), strict=True)
    return _Body(part.widths, header, [_row(cells, part.widths) for cells in cells_by_row])


def _fits(needed: float, width: float) -> bool:
    # A column's width is a sum, which may have been rounded down.
    return needed <= width + 1e-6


def _paragraph_column(width: float) -> str:
    """Gives the width as a share of the line, so that cells wrap less on a wider page."""
    return rf"p{{{width / PAGE_WIDTH:.4f}\linewidth}}"


def _upper_header(part: Part) -> Iterator[_Line]:
    """Writes each level of the header but the lowest, whose headings lie over one column each."""
    for headings in header_of([column.titles for column in part.columns])[:-1]:
        cells = []
        start = 0
        for title, span in headings:
            width = part.span_width(start, span)
            start += span
            (cell, *overflow) = _cell(ShownCell(title, 0), width)
            latex = " ".join(piece.latex for piece in (cell, *overflow))
            if cell.line_count > 1:
                latex = rf"\multicolumn{{{span}}}{{{_paragraph_column(width)}}}{{{latex}}}"
            elif span > 1:
                latex = rf"\multicolumn{{{span}}}{{c}}{{{latex}}}"
            cells.append(cell._replace(latex=latex))
        yield _join(cells)


def _row(cells: Sequence[ShownCell], widths: Sequence[float]) -> _Line:
    """Writes one row of the table, as several if it has a very long text."""
    pieces_by_cell = [_cell(cell, width) for cell, width in zip(cells, widths, strict=True)]
    rows = [_join(pieces) for pieces in zip_longest(*pieces_by_cell, fillvalue=_Line(""))]
    return _Line("\n".join(row.latex for row in rows), sum(row.line_count for row in rows))


def _join(cells: Sequence[_Line]) -> _Line:
    # \raggedright takes \\ for a line break within its cell.
    end = r"\tabularnewline" if cells[-1].latex.startswith(r"\raggedright") else r"\\"
    latex = " & ".join(cell.latex for cell in cells)
    return _Line(f"{latex} {end}", max(cell.line_count for cell in cells))


@lru_cache(maxsize=4096)  # Most cells of a long table repeat a few names.
def _cell(cell: ShownCell, width: float) -> tuple[_Line, ...]:
    """Writes a cell, in several pieces if it has more lines than a row may have."""
    size = font_size(cell)
    if _fits(text_width(cell.text, size), width):
        return (_Line(_in_weight(escape_latex(cell.text), cell)),)
    pieces = []
    for text in _texts_of_one_row(cell.text, wrap_text(cell.text, size, width)):
        latex = _in_weight(_with_breaks(text, size, width), cell)
        pieces.append(_Line(rf"\raggedright {latex}", len(wrap_text(text, size, width))))
    return tuple(pieces)


def _texts_of_one_row(text: str, lines: Sequence[str]) -> list[str]:
    """Cuts a text, which wraps into these lines, into pieces that each fit a row."""
    offsets = []
    offset = 0
    for number, line in enumerate(lines):
        offset = text.index(line, offset)
        if number % _MOST_LINES_IN_A_ROW == 0:
            offsets.append(offset)
        offset += len(line)
    return [text[start:end] for start, end in zip_longest(offsets, offsets[1:])]


def _in_weight(latex: str, cell: ShownCell) -> str:
    return rf"\textbf{{{latex}}}" if cell.verdict else latex


def _with_breaks(text: str, size: float, width: float) -> str:
    """Escapes a text. A word that is too wide may then be broken, and an interval that fits not."""
    words = []
    for word in text.split(" "):
        pieces = wrap_text(word, size, width)
        words.append(r"\allowbreak{}".join(escape_latex(piece) for piece in pieces))
    latex = " ".join(words)
    for interval in INTERVAL.findall(text):
        if _fits(text_width(interval, size), width):
            escaped = escape_latex(interval)
            latex = latex.replace(escaped, escaped.replace(" ", "~"))
    return latex
