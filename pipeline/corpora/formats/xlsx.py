"""Excel workbooks."""

import re
from collections.abc import Iterator
from contextlib import closing
from io import BytesIO
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from pipeline.corpora import limits
from pipeline.corpora.cells import Failed, Row
from pipeline.corpora.compression import check_packing, open_bytes
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.header import find_header, take_header
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.table import read_table
from pipeline.errors import InputError, suggest

SUFFIXES = (".xlsx", ".xlsm")
_XML_SUFFIXES = (".xml", ".rels")
_USE_CSV = "save it as CSV"
# XML cannot hold control characters, so Excel spells them, and openpyxl leaves them spelled.
_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def recognises(name: str, head: list[str]) -> bool:
    return name.endswith(SUFFIXES)


def read(source: SourceFile) -> Iterator[Sentence]:
    sheets = _sheets(source)
    name = source.options.sheet
    if name is None:
        filled = [title for title, rows in sheets.items() if rows]
        tables = [t for t in filled if find_header(sheets[t], source.options) is not None] or filled
        if len(tables) > 1:
            raise source.error(
                None, f"several sheets hold data ({', '.join(tables)}). Set `sheet`."
            )
        if not tables:
            return
        name = tables[0]
    if name not in sheets:
        raise source.error(None, f"no sheet '{name}'. {suggest(name, sheets)}")
    at = find_header(sheets[name], source.options) if source.options.header else None
    header, rows = take_header(source, sheets[name][at:])
    if header:
        yield from read_table(source, header, rows)


def _sheets(source: SourceFile) -> dict[str, list[Row]]:
    """The rows that hold something, by the title of their sheet."""
    import openpyxl

    _limit_size(source, source.size)
    with open_bytes(source.path) as stream:
        content = BytesIO(stream.read())
    try:
        with ZipFile(content) as archive:
            # Pictures and the like are never unpacked.
            parts = [part for part in archive.infolist() if part.filename.endswith(_XML_SUFFIXES)]
        size = sum(part.file_size for part in parts)
        check_packing(source.path, sum(part.compress_size for part in parts), size, _USE_CSV)
        _limit_size(source, size)
        # Otherwise openpyxl builds every cell up to the farthest one that has a style.
        book = openpyxl.load_workbook(content, data_only=True, read_only=True)
        with closing(book):
            return {sheet.title: _filled_rows(source, sheet) for sheet in book.worksheets}
    except (BadZipFile, KeyError, ParseError) as error:
        raise source.error(None, f"not an xlsx workbook ({error}).") from None


def _limit_size(source: SourceFile, size: int) -> None:
    if size > limits.MAX_WORKBOOK_BYTES:
        raise _over_limit(
            source, f"the workbook unpacks to over {limits.MAX_WORKBOOK_BYTES:,} bytes"
        )


def _over_limit(source: SourceFile, cause: str) -> InputError:
    return source.error(None, f"{cause}, which is the limit. Make it smaller, or {_USE_CSV}.")


def _filled_rows(source: SourceFile, sheet: Any) -> list[Row]:
    """The numbered rows of a read-only sheet that hold something, padded to one width."""
    # Some programs declare a wrong size, at which openpyxl would stop reading.
    sheet.reset_dimensions()
    rows: list[Row] = []
    width = cells_seen = 0
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        cells_seen += len(cells)
        if any(cell.value is not None and str(cell.value).strip() for cell in cells):
            values = [_value(cell) for cell in cells]
            while values[-1] is None:
                values.pop()
            width = max(width, len(values))
            rows.append((number, values))
        if number > limits.SHEET_ROWS:
            raise _over_limit(source, f"'{sheet.title}' has over {limits.SHEET_ROWS:,} rows")
        if max(cells_seen, width * len(rows)) > limits.MAX_SHEET_CELLS:
            raise _over_limit(
                source, f"'{sheet.title}' spans over {limits.MAX_SHEET_CELLS:,} cells"
            )
    for _, values in rows:
        values.extend([None] * (width - len(values)))
    return rows


def _value(cell: Any) -> Any:
    if cell.data_type == "e":
        return Failed(cell.value)
    if not isinstance(cell.value, str):
        return cell.value
    text = _CONTROL.sub(lambda match: chr(int(match[1], 16)), cell.value)
    return re.sub(r"\r\n?", "\n", text)
