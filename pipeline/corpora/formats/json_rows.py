"""JSON Lines, a JSON list of rows, or a table in one JSON object."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from pipeline.corpora import limits
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.formats.json_tables import table_records
from pipeline.corpora.header import take_header
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.table import read_table

SUFFIXES = (".json", ".jsonl", ".ndjson", ".txt")
_USE_LINES = "Save it as JSON Lines, a row on each line."
_OBJECT = re.compile(r'\s*(\[\s*)?{\s*"[^"]*"\s*:')


def recognises(name: str, head: list[str]) -> bool:
    return name.endswith(SUFFIXES[:3]) or _OBJECT.match("".join(head[:3])) is not None


def read(source: SourceFile) -> Iterator[Sentence]:
    document = _document_rows(source)
    if isinstance(next(_values(source, document, object), (0, None))[1], list):
        header, rows = take_header(source, _values(source, document, list))
    else:
        keys = (key for _, record in _values(source, document, dict) for key in record)
        header = list(dict.fromkeys(keys))
        rows = (
            (line, [record.get(key) for key in header])
            for line, record in _values(source, document, dict)
        )
    if header:
        yield from read_table(source, header, rows)


def records(source: SourceFile) -> Iterator[tuple[int, dict[str, Any]]]:
    """Objects with their line, or in one document with their position."""
    return _values(source, _document_rows(source), dict)


def _values(
    source: SourceFile, document: list[Any] | None, kind: type
) -> Iterator[tuple[int, Any]]:
    values: Iterable[tuple[int, Any]] = enumerate(document or (), start=1)
    if document is None:
        values = ((n, _parse(source, line, n)) for n, line in source.lines() if line.strip())
    blanks = 0
    for number, value in values:
        if not isinstance(value, kind):
            wanted = "a list like the first" if kind is list else 'an object such as {"text": ...}'
            raise source.error(number, f"expected {wanted}.")
        # Counted here too, because the keys of all rows are gathered before the table is read.
        if isinstance(value, dict) and not any(value.values()) and 0 not in value.values():
            blanks += 1
            source.limit_blanks(number, blanks)
        yield number, value


def _document_rows(source: SourceFile) -> list[Any] | None:
    """None for JSON Lines, whose second line starts a value that the first does not lead to."""
    top = list(islice((line for _, line in source.lines(cut=True) if line.strip()), 2))
    if not top:
        return None
    if len(top) == 2 and top[1].lstrip()[0] in "{[" and top[0].rstrip()[-1] not in "[,:":
        return None
    whole = load_document(source)
    if isinstance(whole, dict):
        return table_records(source, whole) or [whole]
    return whole if isinstance(whole, list) else [whole]


def load_document(source: SourceFile) -> Any:
    """The value of a file that holds one JSON document, which has to fit in memory."""
    if source.size > limits.MAX_DOCUMENT_BYTES:
        raise source.error(
            None,
            f"the JSON document is over {limits.MAX_DOCUMENT_BYTES:,} bytes, which is the limit. "
            f"{_USE_LINES}",
        )
    text = source.text()
    could_be_over = len(text) > limits.MAX_DOCUMENT_MARKS
    if could_be_over and sum(map(text.count, ",[{")) > limits.MAX_DOCUMENT_MARKS:
        raise source.error(
            None,
            f"the JSON document has over {limits.MAX_DOCUMENT_MARKS:,} commas and opening "
            f"brackets, which is the limit. {_USE_LINES}",
        )
    return _parse(source, text, 1)


def _parse(source: SourceFile, text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        # JSON Lines is taken for one document if its first line is too long to look past.
        is_second_row = error.msg == "Extra data" and error.lineno == 2
        if is_second_row and text.index("\n") > limits.MAX_TEXT_CHARACTERS:
            raise source.error(first_line, limits.too_long("the line")) from None
        raise source.error(first_line + error.lineno - 1, f"not JSON: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise source.error(
            first_line, "the JSON is nested too deeply, or a number is too long."
        ) from None
