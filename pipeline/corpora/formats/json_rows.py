"""JSON Lines, or a JSON list of objects."""

import json
from collections.abc import Iterator
from typing import Any

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.table import read_table

SUFFIXES = (".json", ".jsonl", ".ndjson")
MAX_DOCUMENT_CHARACTERS = 1_000_000_000


def recognises(name: str, head: list[str]) -> bool:
    return name.endswith(SUFFIXES) or head[0].lstrip().startswith('{"')


def read(source: SourceFile) -> Iterator[Sentence]:
    header = list(dict.fromkeys(key for _, record in records(source) for key in record))
    if header:
        rows = ((line, [record.get(key) for key in header]) for line, record in records(source))
        yield from read_table(source, header, rows)


def records(source: SourceFile) -> Iterator[tuple[int, dict[str, Any]]]:
    """Objects with their line, or in a JSON list with their position."""
    lines = (entry for entry in source.lines(MAX_DOCUMENT_CHARACTERS) if entry[1].strip())
    if next(lines, (0, ""))[1].lstrip().startswith("["):
        values: Any = enumerate(load_document(source), start=1)
    else:
        values = ((n, _parse(source, line, n)) for n, line in source.lines() if line.strip())
    for number, value in values:
        if not isinstance(value, dict):
            raise source.error(number, 'expected an object such as {"text": ...}.')
        yield number, value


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
