"""CSV and TSV files, as spreadsheets, scripts and R write them.

The top lines decide which delimiter the file has, and which line is its header. `quoting` then
splits the lines into cells, and `read_table` turns the rows into sentences.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from pipeline.corpora.cells import Row, holds_numbers, is_sentence
from pipeline.corpora.column_names import IDENTIFIER, column_key, is_usual_name
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.formats.head import Head
from pipeline.corpora.formats.quoting import NumberedLine, line_cells, read_rows
from pipeline.corpora.header import TOP_ROWS, find_header, take_header
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.table import read_table

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
SUFFIXES = (*_TABLE_SUFFIXES, ".txt")
_DELIMITERS = "\t,;|"
# In a file without a table's suffix, the header must be among this many top lines.
_HEADER_LINES = 5
_QUOTED_NAMES = re.compile(r'"[^"]*"( +"[^"]*")*')


def recognises(name: str, head: Head) -> bool:
    """Accept a file with a table's suffix, or one whose lines divide into columns."""
    if name.endswith(_TABLE_SUFFIXES):
        return True
    tabbed_lines = sum("\t" in line.strip() for line in head)
    if tabbed_lines > 0.9 * len(head):
        return True
    options = head.source.options
    if options.delimiter and all(options.delimiter in line for line in head[-2:]):
        return True
    lines = list(enumerate(head[:TOP_ROWS]))
    if _is_space_delimited(lines, options):
        return True
    for delimiter in _DELIMITERS:
        if _has_header(lines, delimiter, options) or _has_label_column(head, delimiter):
            return True
    return False


def read(source: SourceFile) -> Iterator[Sentence]:
    """Yield the sentences of the table, and skip any title lines above its header."""
    filled_lines = ((number, line) for number, line in source.lines() if line.strip())
    top_lines = list(islice(filled_lines, TOP_ROWS))
    if not top_lines:
        return
    options = source.options
    delimiter = _choose_delimiter(source, top_lines)
    start_number, start_line = _table_start(top_lines, delimiter, options)
    header, rows = take_header(source, read_rows(source, delimiter, start_number))
    if not header:
        return

    top_rows = list(islice(rows, TOP_ROWS))
    looks_like_r = start_line.startswith('"') or delimiter in "\t "
    if options.header and _has_row_names(header, top_rows, looks_like_r):
        header = ["", *header]
    yield from read_table(source, header, chain(top_rows, rows), delimiter)


def _table_start(lines: list[NumberedLine], delimiter: str, options: ReadOptions) -> NumberedLine:
    """Find the line of the header, or of the first row if the table has no header."""
    if options.header:
        header_index = find_header(_split_lines(lines, delimiter), options)
        return lines[header_index or 0]
    # Excel lets a first line such as `sep=;` name the delimiter.
    if re.fullmatch("sep=.", lines[0][1]) and len(lines) > 1:
        return lines[1]
    return lines[0]


def _choose_delimiter(source: SourceFile, lines: list[NumberedLine]) -> str:
    """Choose the delimiter that fits the top lines best. The earlier candidate wins a tie."""
    options = source.options
    if options.delimiter:
        candidates = options.delimiter.replace("\\t", "\t")
    elif not options.header:
        # The comma comes last, because text and decimal numbers have commas too.
        candidates = "\t;|,"
    elif _is_space_delimited(lines, options):
        return " "
    elif source.suffix == ".csv":
        candidates = ",;\t|"
    else:
        candidates = _DELIMITERS
    if '"' in candidates:
        raise source.error(None, "`delimiter` cannot be a quote.")

    if options.header:
        return max(candidates, key=lambda delimiter: _header_fit(lines, delimiter, options))
    return max(candidates, key=lambda delimiter: _count_regular_rows(lines, delimiter))


def _header_fit(lines: list[NumberedLine], delimiter: str, options: ReadOptions) -> tuple[int, int]:
    """Rank a delimiter by the width of the header it gives, then by its count in the first line."""
    rows = _split_lines(lines, delimiter)
    header_index = find_header(rows, options)
    header_width = 0 if header_index is None else len(rows[header_index][1])
    return header_width, lines[0][1].count(delimiter)


def _count_regular_rows(lines: list[NumberedLine], delimiter: str) -> int:
    """Count the rows of the commonest width, or return 0 if that width is a single cell."""
    width, count = _commonest_width(_split_lines(lines, delimiter))
    return count if width > 1 else 0


def _commonest_width(rows: list[Row]) -> tuple[int, int]:
    """Return the commonest number of cells, and how many rows have it."""
    return Counter(len(cells) for _, cells in rows).most_common(1)[0]


def _split_lines(lines: list[NumberedLine], delimiter: str) -> list[Row]:
    return [(number, line_cells(line, delimiter)) for number, line in lines]


def _has_header(lines: list[NumberedLine], delimiter: str, options: ReadOptions) -> bool:
    """Tell whether a file without a table's suffix starts with a header.

    One known column name is not enough, because a line of prose may contain `, review,`.
    """
    rows = _split_lines(lines, delimiter)
    header_index = find_header(rows, options)
    if header_index is None or header_index >= _HEADER_LINES:
        return False
    names = rows[header_index][1]
    if len(names) < 2:
        return False

    line = lines[header_index][1].strip()
    widths_below = [len(cells) for _, cells in rows[header_index + 1 :]]
    has_usual_names = sum(map(is_usual_name, names)) >= len(names) / 2
    is_spaced_like_prose = line.count(delimiter) == line.count(f"{delimiter} ")
    if is_spaced_like_prose and (line.endswith((".", "!", "?")) or any(map(is_sentence, names))):
        return has_usual_names and header_index == 0 and set(widths_below) == {len(names)}
    if has_usual_names and not is_spaced_like_prose:
        return True
    wide_rows = sum(width >= len(names) for width in widths_below)
    return wide_rows > len(widths_below) / 2


def _has_label_column(lines: list[str], delimiter: str) -> bool:
    """Tell whether the first or last column holds labels, whatever its name is.

    Prose has a space after each comma, so the delimiter beside the labels must have none.
    """
    rows = [line_cells(line, delimiter) for line in lines]
    if len(rows) < 4 or any(len(cells) < 2 for cells in rows):
        return False
    first_is_unspaced = all(line.partition(delimiter)[2][:1].strip() for line in lines)
    if first_is_unspaced and _look_like_labels([cells[0] for cells in rows[1:]]):
        return True
    last_is_unspaced = all(line.rpartition(delimiter)[2][:1].strip() for line in lines)
    return last_is_unspaced and _look_like_labels([cells[-1] for cells in rows[1:]])


def _look_like_labels(cells: list[str]) -> bool:
    """Tell whether the cells are numbers, or single ASCII words that recur."""
    if not all(cell.isascii() and len(cell.split()) == 1 for cell in cells):
        return False
    return holds_numbers(cells) or len(set(cells)) <= len(cells) / 2


def _is_space_delimited(lines: list[NumberedLine], options: ReadOptions) -> bool:
    """Tell whether the lines come from R's `write.table`, which puts spaces between cells."""
    first_line = lines[0][1].strip()
    if len(lines) < 2 or any(delimiter in first_line for delimiter in _DELIMITERS):
        return False
    rows = _split_lines(lines, " ")
    names = rows[0][1]
    body = rows[1:]
    width, count = _commonest_width(body)
    # Row names make each row one cell wider than the header.
    if count < 0.8 * len(body) or width - len(names) not in (0, 1) or width < 2:
        return False
    # R quotes the column names unless it is told not to.
    if _QUOTED_NAMES.fullmatch(first_line):
        has_row_numbers = lines[1][1].startswith('"1" ')
        return (len(names) > 1 or has_row_numbers) and not is_sentence(names[0])
    return sum(map(is_usual_name, names)) > 1 and find_header(rows, options) == 0


def _has_row_names(header: list[str], top_rows: list[Row], looks_like_r: bool) -> bool:
    """Tell whether each row starts with a name that has no cell in the header, as R writes it.

    Args:
        header: The column names.
        top_rows: The first rows under the header.
        looks_like_r: Whether the file has R's quotes or delimiters. If it has not, only whole
            numbers count as row names.
    """
    # Under an `id` column, it is likelier that each row has an unquoted comma.
    if not looks_like_r and IDENTIFIER.fullmatch(column_key(header[0])):
        return False
    header_width = _filled_width(header)
    wider_rows = sum(_filled_width(cells) == header_width + 1 for _, cells in top_rows)
    if wider_rows <= 0.9 * len(top_rows):
        return False
    names = [cells[0].strip() for _, cells in top_rows]
    if len(set(names)) != len(names):
        return False
    if all(map(str.isdecimal, names)):
        return True
    return looks_like_r and not any(map(is_sentence, names))


def _filled_width(cells: list[str]) -> int:
    """Count a row's cells, without the empty ones that a spreadsheet adds at the end."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width
