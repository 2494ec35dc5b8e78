"""Excel workbooks.

openpyxl reads all sheets into memory, within limits on their size. One sheet is then read as a
table: the one that `sheet` names, or else the only one that holds a table.
"""

import re
from collections.abc import Iterator
from contextlib import closing
from io import BytesIO
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from pipeline.corpora import limits
from pipeline.corpora.cells import ErrorCell, Row
from pipeline.corpora.compression import check_compression_ratio, open_bytes
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.header import find_header, take_header
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.table import read_table
from pipeline.errors import InputError, suggest

SUFFIXES = (".xlsx", ".xlsm")
_XML_SUFFIXES = (".xml", ".rels")
_USE_CSV = "save it as CSV"
# XML cannot hold control characters, so Excel escapes them, and openpyxl does not undo that.
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def recognises(name: str, head: list[str]) -> bool:
    """Accept a file with a workbook's suffix."""
    return name.endswith(SUFFIXES)


def read(source: SourceFile) -> Iterator[Sentence]:
    """Yield the sentences of one sheet, and skip any title rows above its header."""
    sheet_rows = _choose_sheet(source, _read_sheets(source))
    if source.options.header:
        header_index = find_header(sheet_rows, source.options)
        sheet_rows = sheet_rows[header_index or 0 :]
    header, rows = take_header(source, sheet_rows)
    if header:
        yield from read_table(source, header, rows)


def _choose_sheet(source: SourceFile, sheets: dict[str, list[Row]]) -> list[Row]:
    """Return the rows of the sheet to read. There are none if the workbook is empty."""
    options = source.options
    if options.sheet is not None:
        if options.sheet not in sheets:
            suggestion = suggest(options.sheet, sheets)
            raise source.error(None, f"no sheet '{options.sheet}'. {suggestion}")
        return sheets[options.sheet]

    filled = [title for title, rows in sheets.items() if rows]
    with_header = [title for title in filled if find_header(sheets[title], options) is not None]
    titles = with_header or filled
    if len(titles) > 1:
        raise source.error(None, f"several sheets hold data ({', '.join(titles)}). Set `sheet`.")
    return sheets[titles[0]] if titles else []


def _read_sheets(source: SourceFile) -> dict[str, list[Row]]:
    """Read the rows that hold something, by the title of their sheet."""
    import openpyxl

    _check_size(source, source.size)
    with open_bytes(source.path) as stream:
        content = BytesIO(stream.read())
    try:
        _check_archive(source, content)
        # Without `read_only`, openpyxl builds every cell up to the farthest one that has a style.
        book = openpyxl.load_workbook(content, data_only=True, read_only=True)
        with closing(book):
            return {sheet.title: _filled_rows(source, sheet) for sheet in book.worksheets}
    except (BadZipFile, KeyError, ParseError) as error:
        raise source.error(None, f"not an xlsx workbook ({error}).") from None


def _check_archive(source: SourceFile, content: BytesIO) -> None:
    """Refuse a workbook whose XML would unpack to too much. Pictures are never unpacked."""
    with ZipFile(content) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith(_XML_SUFFIXES)]
    packed_size = sum(part.compress_size for part in parts)
    unpacked_size = sum(part.file_size for part in parts)
    check_compression_ratio(source.path, packed_size, unpacked_size, _USE_CSV)
    _check_size(source, unpacked_size)


def _check_size(source: SourceFile, size: int) -> None:
    """Refuse a workbook of too many bytes."""
    if size > limits.MAX_WORKBOOK_BYTES:
        raise _limit_error(
            source, f"the workbook unpacks to over {limits.MAX_WORKBOOK_BYTES:,} bytes"
        )


def _limit_error(source: SourceFile, cause: str) -> InputError:
    return source.error(None, f"{cause}, which is the limit. Make it smaller, or {_USE_CSV}.")


def _filled_rows(source: SourceFile, sheet: Any) -> list[Row]:
    """Read the rows of a read-only sheet that hold something, and pad them to one width."""
    # Some programs declare a wrong size, at which openpyxl would stop reading.
    sheet.reset_dimensions()
    rows: list[Row] = []
    width = 0
    cells_read = 0
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        cells_read += len(cells)
        if any(cell.value is not None and str(cell.value).strip() for cell in cells):
            values = [_cell_value(cell) for cell in cells]
            while values[-1] is None:
                values.pop()
            width = max(width, len(values))
            rows.append((number, values))
        if number > limits.SHEET_ROWS:
            raise _limit_error(source, f"'{sheet.title}' has over {limits.SHEET_ROWS:,} rows")
        if max(cells_read, width * len(rows)) > limits.MAX_SHEET_CELLS:
            raise _limit_error(
                source, f"'{sheet.title}' spans over {limits.MAX_SHEET_CELLS:,} cells"
            )
    for _, values in rows:
        values.extend([None] * (width - len(values)))
    return rows


def _cell_value(cell: Any) -> Any:
    """Return a cell's value, with its text unescaped and its line breaks made uniform."""
    if cell.data_type == "e":
        return ErrorCell(cell.value)
    if not isinstance(cell.value, str):
        return cell.value
    text = _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), cell.value)
    return re.sub(r"\r\n?", "\n", text)
