"""Excel workbooks."""

import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any
from zipfile import BadZipFile

from pipeline.corpora.cells import Failed
from pipeline.corpora.compression import open_bytes
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.header import find_header, take_header
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.table import read_table
from pipeline.errors import suggest

SUFFIXES = (".xlsx", ".xlsm")
# XML cannot hold control characters, so Excel spells them, and openpyxl leaves them spelled.
_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def recognises(name: str, head: list[str]) -> bool:
    return name.endswith(SUFFIXES)


def read(source: SourceFile) -> Iterator[Sentence]:
    import openpyxl

    with open_bytes(source.path) as stream:
        content = BytesIO(stream.read())
    try:
        book = openpyxl.load_workbook(content, data_only=True)
    except (BadZipFile, KeyError) as error:
        raise source.error(None, f"not an xlsx workbook ({error}).") from None
    sheets = {
        sheet.title: [
            (number, [_value(cell) for cell in row])
            for number, row in enumerate(sheet.iter_rows(), start=1)
            if any(cell.value is not None and str(cell.value).strip() for cell in row)
        ]
        for sheet in book.worksheets
    }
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


def _value(cell: Any) -> Any:
    if cell.data_type == "e":
        return Failed(cell.value)
    if not isinstance(cell.value, str):
        return cell.value
    text = _CONTROL.sub(lambda match: chr(int(match[1], 16)), cell.value)
    return re.sub(r"\r\n?", "\n", text)
