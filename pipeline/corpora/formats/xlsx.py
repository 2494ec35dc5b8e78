"""Excel workbooks."""

from collections.abc import Iterator
from zipfile import BadZipFile

from pipeline.corpora.columns import find_header
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.table import read_table
from pipeline.errors import suggest

SUFFIXES = (".xlsx", ".xlsm")


def recognises(name: str, head: list[str]) -> bool:
    return name.endswith(SUFFIXES)


def read(source: SourceFile) -> Iterator[Sentence]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(source.path, data_only=True)
    except (BadZipFile, KeyError) as error:
        raise source.error(None, f"not an xlsx workbook ({error}).") from None
    sheets = {
        sheet.title: [
            (number, list(row))
            for number, row in enumerate(sheet.iter_rows(values_only=True), start=1)
            if any(cell is not None and str(cell).strip() for cell in row)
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
    if rows := sheets[name]:
        at = find_header(rows, source.options) or 0
        yield from read_table(source, rows[at][1], rows[at + 1 :])
