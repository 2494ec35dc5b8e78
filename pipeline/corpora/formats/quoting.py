"""The lines of a CSV or TSV file to rows of cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from pipeline.corpora.cells import Row
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.labels import is_number
from pipeline.corpora.limits import MAX_TEXT_CHARACTERS, too_long

_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')

csv.field_size_limit(MAX_TEXT_CHARACTERS)


def line_cells(line: str, delimiter: str) -> list[str]:
    """For a look at the top of a file, where a stray quote must spoil no other line."""
    line = _with_doubled_quotes(line.strip(" "), delimiter)
    if delimiter == "\t":
        return [cell.strip(' "') for cell in line.split(delimiter)]
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def read_rows(source: SourceFile, delimiter: str, first_line: int) -> Iterator[Row]:
    quoting = source.options.quoting
    if quoting == "auto" and delimiter == "\t":
        # Scripts write tabs without quoting and spreadsheets with it; the whole file decides.
        lines = _lines(source, delimiter, first_line)
        quoting = "csv" if _uses_quoting(line for _, line in lines) else "none"
    if quoting == "none":
        return ((n, line.split(delimiter)) for n, line in source.lines() if n >= first_line)
    return _quoted_rows(source, delimiter, first_line)


def _lines(source: SourceFile, delimiter: str, first_line: int) -> Iterator[tuple[int, str]]:
    from_r = False
    for number, line in source.lines():
        if number == first_line:
            from_r = line.startswith('"')
        if number >= first_line:
            yield number, _with_doubled_quotes(line, delimiter) if from_r else line


def _with_doubled_quotes(line: str, delimiter: str) -> str:
    r"""R's `write.table` writes \" where CSV has "". A line that is valid CSV stays as it is."""
    if '\\"' not in line:
        return line
    mark = re.escape(delimiter)
    cell = f'(?:{_QUOTED.pattern}|[^"{mark}]*+)'
    row = re.compile(f"{cell}(?:{mark}{cell})*")
    doubled = line.replace('\\"', '""')
    return doubled if row.fullmatch(doubled) and not row.fullmatch(line) else line


def _quoted_rows(source: SourceFile, delimiter: str, first_line: int) -> Iterator[Row]:
    record: list[str] = []

    def feed() -> Iterator[str]:
        for _, line in _lines(source, delimiter, first_line):
            record.append(line)
            yield line.rstrip(" ") + "\n"

    number, width, guarded = first_line, 0, source.options.quoting == "auto"
    try:
        for cells in csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=True):
            width = width or len(cells)
            if guarded and len(record) > 1 and _are_rows(record, delimiter, width):
                raise source.error(
                    number,
                    f"broken quoting (a quote joins {len(record)} lines that each look like a "
                    "row). Set `quoting: csv` if they are one cell, or `quoting: none` if "
                    "quotes are part of the text.",
                )
            yield number, cells
            number += len(record)
            record.clear()
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"{too_long('a cell')} Is a quote left open? `quoting: none` ignores quotes."
            raise source.error(number, cause) from None
        raise source.error(
            number,
            f'broken quoting ({error}). Put the cell in quotes and write each " in it as "", or '
            "set `quoting: none` if no cell is quoted.",
        ) from None


def _are_rows(lines: Sequence[str], delimiter: str, width: int) -> bool:
    """Rows agree on where their numbers are, and on the space that prose puts after a comma."""
    rows = [line.split(delimiter) for line in lines]
    if width < 2 or any(len(cells) != width for cells in rows):
        return False
    return all(
        len({(is_number(cell.strip(' "')), cell[0] == " ") for cell in column if cell.strip()}) < 2
        for column in zip(*rows, strict=True)
    )


def _uses_quoting(lines: Iterable[str]) -> bool:
    rows = (line.split("\t") for line in lines if line.strip())
    header = next(rows)
    well_formed = needed = True
    quotes = ragged = escaped = False
    for cells in chain([header], rows):
        ragged |= len(cells) != len(header)
        for cell in (cell.strip() for cell in cells if '"' in cell):
            quotes = True
            well_formed &= _QUOTED.fullmatch(cell) is not None
            escaped |= '""' in cell
            needed &= "," in cell
    if ragged and quotes and not well_formed:
        return True  # a quoted cell holds a tab or a line break, or the reader names the line
    return quotes and well_formed and (escaped or needed or header[0].startswith('"'))
