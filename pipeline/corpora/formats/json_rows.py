"""JSON Lines, a JSON list of rows, or a table in one JSON object.

JSON Lines is read a line at a time, so it may be of any size. The other two are single documents,
which have to fit in memory. A row is an object, a list of cells under a header row, or just a text
or its messages.
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from pipeline.corpora import limits
from pipeline.corpora.cells import Row
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.formats.json_tables import Record, table_records
from pipeline.corpora.header import take_header
from pipeline.corpora.messages import holds_messages
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.table import read_table

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SUFFIXES = (*_JSON_SUFFIXES, ".txt")
_USE_LINES = "Save it as JSON Lines, a row on each line."
_OBJECT_START = re.compile(r'\s*(\[\s*)?{\s*"[^"]*"\s*:')


def recognises(name: str, head: list[str]) -> bool:
    """Accept a file with a JSON suffix, or one that starts with an object or a list of objects."""
    return name.endswith(_JSON_SUFFIXES) or _OBJECT_START.match("".join(head[:3])) is not None


def read(source: SourceFile) -> Iterator[Sentence]:
    """Yield the sentences of the table. If its rows are objects, all their keys are its columns."""
    document_rows = _document_rows(source)
    _, first_row = next(_numbered_rows(source, document_rows, object), (0, None))
    rows: Iterator[Row]
    if isinstance(first_row, str) or holds_messages(first_row):
        header = ["text"]
        texts = _numbered_rows(source, document_rows, type(first_row))
        rows = ((number, [text]) for number, text in texts)
    elif isinstance(first_row, list):
        header, rows = take_header(source, _numbered_rows(source, document_rows, list))
    else:
        header = _all_keys(_numbered_rows(source, document_rows, dict))
        rows = _cells_of_records(_numbered_rows(source, document_rows, dict), header)
    if header:
        yield from read_table(source, header, rows)


def read_records(source: SourceFile) -> Iterator[tuple[int, Record]]:
    """Yield each object with its line number, or with its position in a single document."""
    return _numbered_rows(source, _document_rows(source), dict)


def load_document(source: SourceFile) -> Any:
    """Parse a file that holds one JSON document.

    Raises:
        InputError: If it is not JSON, or if it might not fit in memory.
    """
    if source.size > limits.MAX_DOCUMENT_BYTES:
        raise source.error(
            None,
            f"the JSON document is over {limits.MAX_DOCUMENT_BYTES:,} bytes, which is the limit. "
            f"{_USE_LINES}",
        )
    text = source.text()
    # Each comma or opening bracket may become a Python object, which is far larger than it is.
    could_be_over = len(text) > limits.MAX_DOCUMENT_MARKS
    if could_be_over and sum(text.count(mark) for mark in ",[{") > limits.MAX_DOCUMENT_MARKS:
        raise source.error(
            None,
            f"the JSON document has over {limits.MAX_DOCUMENT_MARKS:,} commas and opening "
            f"brackets, which is the limit. {_USE_LINES}",
        )
    return _parse(source, text, first_line=1)


def _all_keys(records: Iterable[tuple[int, Record]]) -> list[str]:
    """List the keys of all records, in the order in which they first appear."""
    keys: dict[str, None] = {}
    for _, record in records:
        for key in record:
            keys[key] = None
    return list(keys)


def _cells_of_records(records: Iterable[tuple[int, Record]], header: list[str]) -> Iterator[Row]:
    """Yield each record as a row under the header, with None for a key that it lacks."""
    for number, record in records:
        yield number, [record.get(key) for key in header]


def _numbered_rows(
    source: SourceFile, document_rows: list[Any] | None, row_type: type
) -> Iterator[tuple[int, Any]]:
    """Make one pass over the file's rows, and yield each with its number.

    Args:
        source: The JSON file.
        document_rows: The rows of a single document, or None to read the file as JSON Lines.
        row_type: The type that every row must have.
    """
    rows = _parse_lines(source) if document_rows is None else enumerate(document_rows, start=1)
    blank_count = 0
    for number, row in rows:
        if not isinstance(row, row_type):
            if row_type is not dict:
                kind = "list" if row_type is list else "text"
                raise source.error(number, f"expected a {kind} like the first.")
            raise source.error(number, 'expected an object such as {"text": ...}.')
        # `read_table` limits blank rows too, but the pass that gathers the keys comes before it.
        if isinstance(row, dict) and not any(row.values()) and 0 not in row.values():
            blank_count += 1
            source.limit_blanks(number, blank_count)
        yield number, row


def _parse_lines(source: SourceFile) -> Iterator[tuple[int, Any]]:
    """Yield the number and the value of each line of JSON Lines."""
    for number, line in source.lines():
        if line.strip():
            yield number, _parse(source, line, number)


def _document_rows(source: SourceFile) -> list[Any] | None:
    """Return the rows of a single JSON document, or None if the file is JSON Lines or empty."""
    filled_lines = (line.strip() for _, line in source.lines(cut=True) if line.strip())
    top_lines = list(islice(filled_lines, 2))
    if not top_lines:
        return None
    if len(top_lines) == 2:
        # In JSON Lines the second line opens a value, though the first line asks for none.
        first_line, second_line = top_lines
        are_texts = first_line[0] == second_line[0] == '"'
        if are_texts or (second_line[0] in "{[" and first_line[-1] not in "[,:"):
            return None

    document = load_document(source)
    if isinstance(document, dict):
        return table_records(source, document) or [document]
    return document if isinstance(document, list) else [document]


def _parse(source: SourceFile, text: str, first_line: int) -> Any:
    """Parse JSON text that starts at the file's line `first_line`, and locate any error."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        # JSON Lines is mistaken for one document if its first line is too long to look past.
        is_second_row = error.msg == "Extra data" and error.lineno == 2
        if is_second_row and text.index("\n") > limits.MAX_TEXT_CHARACTERS:
            raise source.error(first_line, limits.too_long("the line")) from None
        raise source.error(first_line + error.lineno - 1, f"not JSON: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise source.error(
            first_line, "the JSON is nested too deeply, or a number is too long."
        ) from None
