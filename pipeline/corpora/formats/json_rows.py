"""JSON Lines, a JSON list of rows, or a table in one JSON object."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.formats.json_tables import table_records
from pipeline.corpora.header import take_header
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.table import read_table

SUFFIXES = (".json", ".jsonl", ".ndjson")
MAX_DOCUMENT_CHARACTERS = 1_000_000_000


def recognises(name: str, head: list[str]) -> bool:
    return name.endswith(SUFFIXES) or re.match(r'\s*(\[\s*)?{\s*"', "".join(head[:3])) is not None


def read(source: SourceFile) -> Iterator[Sentence]:
    if isinstance(next(_values(source), (0, None))[1], list):
        header, rows = take_header(source, _only(source, list))
    else:
        header = list(dict.fromkeys(key for _, record in records(source) for key in record))
        rows = ((line, [record.get(key) for key in header]) for line, record in records(source))
    if header:
        yield from read_table(source, header, rows)


def records(source: SourceFile) -> Iterator[tuple[int, dict[str, Any]]]:
    """Objects with their line, or in one document with their position."""
    return _only(source, dict)


def _only(source: SourceFile, kind: type) -> Iterator[tuple[int, Any]]:
    for number, value in _values(source):
        if not isinstance(value, kind):
            wanted = (
                'an object such as {"text": ...}' if kind is dict else "a list, as the first is"
            )
            raise source.error(number, f"expected {wanted}.")
        yield number, value


def _values(source: SourceFile) -> Iterator[tuple[int, Any]]:
    filled = (line.strip() for _, line in source.lines(MAX_DOCUMENT_CHARACTERS) if line.strip())
    top = list(islice(filled, 2))
    if not top:
        return iter(())
    # In JSON Lines the first line is a whole value, and the second starts another.
    if len(top) == 2 and top[0][0] + top[0][-1] in ("{}", "[]") and top[1][0] != ",":
        return ((n, _parse(source, line, n)) for n, line in source.lines() if line.strip())
    whole = load_document(source)
    if isinstance(whole, dict):
        whole = table_records(source, whole) or [whole]
    return enumerate(whole if isinstance(whole, list) else [whole], start=1)


def load_document(source: SourceFile) -> Any:
    return _parse(source, "\n".join(line for _, line in source.lines(MAX_DOCUMENT_CHARACTERS)), 1)


def _parse(source: SourceFile, text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise source.error(first_line + error.lineno - 1, f"not JSON: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise source.error(
            first_line, "the JSON is nested too deeply, or a number is too long."
        ) from None
