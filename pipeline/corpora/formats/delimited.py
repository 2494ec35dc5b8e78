"""CSV and TSV, as spreadsheets, scripts and R write them."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from pipeline.corpora.cells import Row, holds_numbers, is_sentence
from pipeline.corpora.column_names import IDENTIFIER, column_key, is_usual_name
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.formats.head import Head
from pipeline.corpora.formats.quoting import line_cells, read_rows
from pipeline.corpora.header import TOP_ROWS, find_header, take_header
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.table import read_table

SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
_DELIMITERS = "\t,;|"
_TITLE_LINES = 5
_QUOTED_NAMES = re.compile(r'"[^"]*"( +"[^"]*")*')
_Lines = list[tuple[int, str]]


def recognises(name: str, head: Head) -> bool:
    if name.endswith(SUFFIXES[:3]) or sum("\t" in line.strip() for line in head) > 0.9 * len(head):
        return True
    options, lines = head.source.options, list(enumerate(head[:TOP_ROWS]))
    if options.delimiter and all(options.delimiter in line for line in head[-2:]):
        return True
    return _is_spaced(lines, options) or any(
        _has_header(lines, mark, options) or _has_labels(head, mark) for mark in _DELIMITERS
    )


def read(source: SourceFile) -> Iterator[Sentence]:
    head = list(islice((entry for entry in source.lines() if entry[1].strip()), TOP_ROWS))
    if not head:
        return
    options = source.options
    delimiter = _delimiter(source, head)
    at = find_header(_split(head, delimiter), options) if options.header else None
    line, first = head[at or 0]
    if not options.header and re.fullmatch("sep=.", first) and len(head) > 1:
        line = head[1][0]
    header, rows = take_header(source, read_rows(source, delimiter, line))
    if not header:
        return
    top = list(islice(rows, TOP_ROWS))
    if options.header and _has_row_names(header, top, first.startswith('"') or delimiter in "\t "):
        header = ["", *header]
    yield from read_table(source, header, chain(top, rows), delimiter)


def _delimiter(source: SourceFile, head: _Lines) -> str:
    options = source.options
    if options.delimiter:
        marks = options.delimiter.replace("\\t", "\t")
    elif not options.header:
        # Commas last: text and decimals have them too.
        marks = "\t;|,"
    elif _is_spaced(head, options):
        return " "
    else:
        marks = ",;\t|" if source.suffix == ".csv" else _DELIMITERS
    if '"' in marks:
        raise source.error(None, "`delimiter` cannot be a quote.")

    def fit(mark: str) -> tuple[int, int]:
        rows = _split(head, mark)
        if not options.header:
            width, count = Counter(len(cells) for _, cells in rows).most_common(1)[0]
            return count if width > 1 else 0, 0
        at = find_header(rows, options)
        return 0 if at is None else len(rows[at][1]), head[0][1].count(mark)

    return max(marks, key=fit)


def _split(lines: _Lines, mark: str) -> list[Row]:
    return [(number, line_cells(line, mark)) for number, line in lines]


def _has_header(lines: _Lines, mark: str, options: ReadOptions) -> bool:
    """Prose may have `, review,` in a line, so a file without a table's suffix needs more."""
    rows = _split(lines, mark)
    at = find_header(rows, options)
    if at is None or at >= _TITLE_LINES or len(names := rows[at][1]) < 2:
        return False
    line, below = lines[at][1].strip(), [len(cells) for _, cells in rows[at + 1 :]]
    usual = sum(map(is_usual_name, names)) >= len(names) / 2
    is_spaced = line.count(mark) == line.count(f"{mark} ")
    if is_spaced and (line.endswith((".", "!", "?")) or any(map(is_sentence, names))):
        return usual and at == 0 and set(below) == {len(names)}
    return (usual and not is_spaced) or sum(n >= len(names) for n in below) > len(below) / 2


def _has_labels(lines: list[str], mark: str) -> bool:
    """Columns under no known name: a class or a number, set off without prose's space."""
    rows = [line_cells(line, mark) for line in lines]
    if len(rows) < 4 or any(len(cells) < 2 for cells in rows):
        return False
    first, last = ([cells[at] for cells in rows[1:]] for at in (0, -1))
    ends = (
        (first, all(line.partition(mark)[2][:1].strip() for line in lines)),
        (last, all(line.rpartition(mark)[2][:1].strip() for line in lines)),
    )
    return any(
        unspaced
        and all(cell.isascii() and len(cell.split()) == 1 for cell in cells)
        and (holds_numbers(cells) or len(set(cells)) <= len(cells) / 2)
        for cells, unspaced in ends
    )


def _is_spaced(lines: _Lines, options: ReadOptions) -> bool:
    """R's `write.table` puts spaces between cells, and quotes names unless it is told not to."""
    first = lines[0][1].strip()
    if len(lines) < 2 or any(mark in first for mark in _DELIMITERS):
        return False
    rows = _split(lines, " ")
    names = rows[0][1]
    ((width, count),) = Counter(len(cells) for _, cells in rows[1:]).most_common(1)
    if count < 0.8 * len(rows[1:]) or width - len(names) not in (0, 1) or width < 2:
        return False
    if _QUOTED_NAMES.fullmatch(first):
        return (len(names) > 1 or lines[1][1].startswith('"1" ')) and not is_sentence(names[0])
    return sum(map(is_usual_name, names)) > 1 and find_header(rows, options) == 0


def _has_row_names(header: list[str], top: list[Row], any_names: bool) -> bool:
    """R writes each row's name first, and nothing above them in the header."""
    longer = sum(_extent(cells) == _extent(header) + 1 for _, cells in top)
    # Under an `id`, such rows more likely have an unquoted comma each.
    is_id = not any_names and IDENTIFIER.fullmatch(column_key(header[0]))
    if is_id or longer <= 0.9 * len(top):
        return False
    names = [cells[0].strip() for _, cells in top]
    return len(set(names)) == len(names) and (
        all(map(str.isdecimal, names)) or (any_names and not any(map(is_sentence, names)))
    )


def _extent(cells: list[str]) -> int:
    """Without the empty cells that a spreadsheet pads a row with."""
    return max((at for at, cell in enumerate(cells, 1) if cell.strip()), default=0)
