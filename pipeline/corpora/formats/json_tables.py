"""A whole table in one JSON object, in any of the layouts that pandas and `datasets` write."""

from collections.abc import Iterable
from typing import Any

from pipeline.corpora.cells import holds_sentences
from pipeline.corpora.column_names import column_key, is_usual_name
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.messages import holds_messages


def table_records(source: SourceFile, whole: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Its rows, or None if the object is itself one row."""
    values = list(whole.values())
    if _are(values, dict):
        return _of_nested(whole)
    if isinstance(names := whole.get("columns"), list) and _are(whole.get("data"), list):
        if any(len(row) != len(names) for row in whole["data"]):
            raise source.error(None, f"a row of `data` does not have the {len(names)} `columns`.")
        return [dict(zip(map(str, names), row, strict=True)) for row in whole["data"]]
    wrapped = [value for value in values if _are(value, dict)]
    is_row = any(
        isinstance(value, str) and (is_usual_name(key) or key == source.options.text_column)
        for key, value in whole.items()
    ) or any(column_key(key) in ("words", "tokens") for key in whole)
    if len(wrapped) == 1 and not is_row and not holds_messages(wrapped[0]):
        return wrapped[0]
    if _are(values, list) and any(_holds_rows(key, cells) for key, cells in whole.items()):
        if len(lengths := {len(cells) for cells in values}) > 1:
            raise source.error(None, f"its columns have {min(lengths)} to {max(lengths)} cells.")
        return [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
    return None


def _are(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(v, kind) for v in values)


def _holds_rows(key: str, cells: list[Any]) -> bool:
    """As against the words of one sentence, and their tags."""
    if column_key(key) in ("words", "tokens"):
        return _are(cells, list)
    is_word_table = column_key(key) in ("sentence_id", "sent_id")
    return is_word_table or (_are(cells, str) and holds_sentences(cells))


def _of_nested(whole: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """`{column: {row: cell}}`, which is pandas' default, or `{row: {column: cell}}`."""
    inner = list(dict.fromkeys(key for cells in whole.values() for key in cells))
    if _likeness_to_names(whole, len(inner)) < _likeness_to_names(inner, len(whole)):
        return list(whole.values())
    return [{name: cells.get(row) for name, cells in whole.items()} for row in inner]


def _likeness_to_names(keys: Iterable[str], others: int) -> tuple[bool, float, int]:
    names = list(keys)
    usual = sum(map(is_usual_name, names)) / max(len(names), 1)
    return not all(map(str.isdecimal, names)), usual, others
