"""CSV and TSV, as spreadsheets and scripts write them."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from pipeline.corpora.columns import find_header
from pipeline.corpora.decoding import MAX_LINE_CHARACTERS, SourceFile
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.table import read_table

SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
_DELIMITERS = "\t,;|"
_HEAD_LINES = 30
_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')
_Rows = Iterator[tuple[int, list[str]]]

csv.field_size_limit(MAX_LINE_CHARACTERS)


def recognises(name: str, head: list[str]) -> bool:
    if name.endswith(SUFFIXES[:3]) or all("\t" in line.strip() for line in head):
        return True
    numbered = list(enumerate(head[:5]))
    return any(_header_in(numbered, mark, ReadOptions())[0] > 1 for mark in _DELIMITERS)


def read(source: SourceFile) -> Iterator[Sentence]:
    head = list(islice((entry for entry in source.lines() if entry[1].strip()), _HEAD_LINES))
    if not head:
        return
    marks = source.options.delimiter or _DELIMITERS
    if not source.options.delimiter and source.path.suffix.casefold() == ".csv":
        marks = ",;\t|"
    found = {mark: _header_in(head, mark, source.options) for mark in marks}
    delimiter = max(marks, key=lambda mark: (found[mark][0], head[0][1].count(mark)))
    first_line = found[delimiter][1]
    rows = (_tab_rows if delimiter == "\t" else _quoted_rows)(source, delimiter, first_line)
    _, header = next(rows)
    yield from read_table(source, header, rows, delimiter)


def _header_in(head: list[tuple[int, str]], mark: str, options: ReadOptions) -> tuple[int, int]:
    """The header's width under this delimiter (0 if there is no header) and its line."""
    rows = [(number, [cell.strip(' "') for cell in line.split(mark)]) for number, line in head]
    at = find_header(rows, options)
    return (0, head[0][0]) if at is None else (len(rows[at][1]), rows[at][0])


def _lines(source: SourceFile, first_line: int) -> Iterator[tuple[int, str]]:
    return (entry for entry in source.lines() if entry[0] >= first_line)


def _quoted_rows(source: SourceFile, delimiter: str, first_line: int) -> _Rows:
    record: list[str] = []

    def feed() -> Iterator[str]:
        for _, line in _lines(source, first_line):
            record.append(line)
            yield line.rstrip(" ") + "\n"

    number, width = first_line, 0
    try:
        for cells in csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=True):
            width = width or len(cells)
            if len(record) > 1 and all(line.count(delimiter) == width - 1 > 0 for line in record):
                raise csv.Error(f"a quote joins {len(record)} lines that each look like a row")
            yield number, cells
            number += len(record)
            record.clear()
    except csv.Error as error:
        raise source.error(
            number,
            f'broken quoting ({error}). Put the cell in quotes and write each " in it as "".',
        ) from None


def _tab_rows(source: SourceFile, delimiter: str, first_line: int) -> _Rows:
    """Scripts write tabs without quoting and spreadsheets with it; the whole file decides."""
    split = ((number, line.split(delimiter)) for number, line in _lines(source, first_line))
    if not _uses_quoting(line for _, line in _lines(source, first_line)):
        return split
    return _quoted_rows(source, delimiter, first_line)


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
