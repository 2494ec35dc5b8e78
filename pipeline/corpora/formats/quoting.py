"""Splits the lines of a CSV or TSV file into rows of cells.

A quote may enclose a cell, as CSV has it, or be part of the text. The wrong reading can join many
rows into one without any error. So this module works out which reading a file needs, and refuses
a quoted cell that seems to have swallowed other rows.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from pipeline.corpora.cells import Row
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.labels import is_number
from pipeline.corpora.limits import MAX_TEXT_CHARACTERS, too_long

NumberedLine = tuple[int, str]
"""A line's number and its text."""
_QUOTED_CELL = re.compile(r'"(?:[^"]++|"")*+"')

csv.field_size_limit(MAX_TEXT_CHARACTERS)


def line_cells(line: str, delimiter: str) -> list[str]:
    """Split a single line into cells, for a first look at a file.

    Each line is split alone, so that a stray quote cannot spoil the lines after it.
    """
    line = _with_doubled_quotes(line.strip(" "), delimiter)
    if delimiter == "\t":
        return [cell.strip(' "') for cell in line.split(delimiter)]
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def read_rows(source: SourceFile, delimiter: str, first_line: int) -> Iterator[Row]:
    """Split a file into rows, from the line numbered `first_line` on, as `quoting` says."""
    quoting = source.options.quoting
    if quoting == "auto" and delimiter == "\t":
        # Scripts write TSV without quoting and spreadsheets with it, so the whole file decides.
        lines = _csv_lines(source, delimiter, first_line)
        quoting = "csv" if _uses_quoting(line for _, line in lines) else "none"
    if quoting == "none":
        return _unquoted_rows(source, delimiter, first_line)
    return _quoted_rows(source, delimiter, first_line)


def _unquoted_rows(source: SourceFile, delimiter: str, first_line: int) -> Iterator[Row]:
    """Yield the rows of a file whose quotes are part of the text."""
    for number, line in source.lines():
        if number >= first_line:
            yield number, line.split(delimiter)


def _csv_lines(source: SourceFile, delimiter: str, first_line: int) -> Iterator[NumberedLine]:
    """Yield the table's lines. If R seems to have written them, mend their escaped quotes."""
    is_from_r = False
    for number, line in source.lines():
        if number < first_line:
            continue
        if number == first_line:
            is_from_r = line.startswith('"')
        if is_from_r:
            line = _with_doubled_quotes(line, delimiter)
        yield number, line


def _with_doubled_quotes(line: str, delimiter: str) -> str:
    r"""Replace the \" of R's `write.table` by the "" of CSV, unless the line is valid CSV."""
    if '\\"' not in line:
        return line
    separator = re.escape(delimiter)
    cell = f'(?:{_QUOTED_CELL.pattern}|[^"{separator}]*+)'
    valid_row = re.compile(f"{cell}(?:{separator}{cell})*")
    doubled = line.replace('\\"', '""')
    if valid_row.fullmatch(doubled) and not valid_row.fullmatch(line):
        return doubled
    return line


def _quoted_rows(source: SourceFile, delimiter: str, first_line: int) -> Iterator[Row]:
    """Yield the rows of a file whose quotes enclose cells. A row may span several lines."""
    lines_of_row: list[str] = []

    def record_lines() -> Iterator[str]:
        """Feed the CSV reader, and note which lines it takes for the current row."""
        for _, line in _csv_lines(source, delimiter, first_line):
            lines_of_row.append(line)
            yield line.rstrip(" ") + "\n"

    reader = csv.reader(record_lines(), delimiter=delimiter, strict=True, skipinitialspace=True)
    is_guessing = source.options.quoting == "auto"
    number = first_line
    width = 0
    try:
        for cells in reader:
            width = width or len(cells)
            spans_lines = len(lines_of_row) > 1
            if is_guessing and spans_lines and _look_like_rows(lines_of_row, delimiter, width):
                raise source.error(
                    number,
                    f"broken quoting (a quote joins {len(lines_of_row)} lines that each look like "
                    "a row). Set `quoting: csv` if they are one cell, or `quoting: none` if "
                    "quotes are part of the text.",
                )
            yield number, cells
            number += len(lines_of_row)
            lines_of_row.clear()
    except csv.Error as error:
        raise source.error(number, _explain_csv_error(error)) from None


def _explain_csv_error(error: csv.Error) -> str:
    """Say what the CSV reader's error means, and what the user can do about it."""
    if "field limit" in str(error):
        return f"{too_long('a cell')} Is a quote left open? `quoting: none` ignores quotes."
    return (
        f'broken quoting ({error}). Put the cell in quotes and write each " in it as "", or '
        "set `quoting: none` if no cell is quoted."
    )


def _look_like_rows(lines: Sequence[str], delimiter: str, width: int) -> bool:
    """Tell whether the lines that a quote joins are really separate rows of `width` cells.

    Real rows agree on which columns hold numbers, and on which cells start with a space.
    """
    rows = [line.split(delimiter) for line in lines]
    if width < 2 or any(len(cells) != width for cells in rows):
        return False
    for column in zip(*rows, strict=True):
        kinds = {(is_number(cell.strip(' "')), cell[0] == " ") for cell in column if cell.strip()}
        if len(kinds) > 1:
            return False
    return True


def _uses_quoting(lines: Iterable[str]) -> bool:
    """Tell whether the quotes of a TSV file enclose its cells, or are part of its text."""
    rows = (line.split("\t") for line in lines if line.strip())
    header = next(rows)
    is_ragged = False
    has_quotes = False
    has_doubled_quotes = False
    # These two describe the cells that contain a quote.
    all_enclosed = True
    all_have_commas = True
    for cells in chain([header], rows):
        is_ragged |= len(cells) != len(header)
        for cell in cells:
            if '"' in cell:
                has_quotes = True
                has_doubled_quotes |= '""' in cell
                all_enclosed &= _QUOTED_CELL.fullmatch(cell.strip()) is not None
                all_have_commas &= "," in cell

    if not has_quotes:
        return False
    if not all_enclosed:
        # Ragged rows suggest a quoted cell with a tab or a line break in it. If the cause is
        # another, the CSV reader will name the line.
        return is_ragged
    return has_doubled_quotes or all_have_commas or header[0].startswith('"')
