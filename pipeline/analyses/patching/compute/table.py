"""Reads a file of prompt pairs, with the readers that every corpus has."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.analyses.patching.compute.minimal_pairs import from_minimal_pairs
from pipeline.analyses.patching.compute.pairs import MarkedText, PromptPair
from pipeline.analyses.patching.settings import READING_KEYS, PatchOptions
from pipeline.corpora.column_names import SYSTEM_NAMES, column_key
from pipeline.corpora.decoding import Guess
from pipeline.corpora.limits import MAX_TEXT_CHARACTERS, too_long
from pipeline.corpora.messages import as_conversation, holds_messages
from pipeline.corpora.prompt_files import Prompt, read_prompts
from pipeline.corpora.settings import NUMBERED_PREFIX, PromptOptions
from pipeline.corpora.stored import CorpusInfo
from pipeline.corpora.table_rows import TrimmedCell
from pipeline.errors import InputError, suggest

MAX_PAIRS = 100_000
_COLUMN_KEYS = ("corrupt_column", "right_column", "wrong_column", "class_column")
_NAME_BY_KEYS = (
    "Name the columns with `clean_column`, `corrupt_column`, `right_column` and `wrong_column`. "
    "For a good and a bad sentence in each row, set `minimal_pairs` to context or answer."
)


def read_pairs(
    path: Path, options: PatchOptions, remedy: str = _NAME_BY_KEYS
) -> tuple[list[PromptPair], CorpusInfo]:
    """Return the pairs in the order of the file, and how it was read.

    Args:
        path: The table.
        options: How to read it.
        remedy: What an error advises where the four columns are not found.
    """
    reading = options.model_dump(include=set(READING_KEYS), exclude_defaults=True)
    # No column is joined to the prompts.
    reading["prompt_column"] = ()
    if not options.minimal_pairs:
        reading["text_column"] = options.clean_column
    try:
        rows, info = read_prompts(path, PromptOptions.parse(reading))
    except InputError as error:
        if "`text_column`" not in str(error):
            raise
        cause = str(error).replace("`text_column` names no", "there is no")
        raise InputError(f"{cause.replace('`text_column`', '`clean_column`')} {remedy}") from None

    if options.minimal_pairs:
        pairs = from_minimal_pairs(rows, options, info)
    elif not rows[0].cells:
        raise InputError(f"{path} is not a table. {remedy}")
    else:
        _require_columns(path, rows[0].cells, options, remedy)
        pairs = [_read_row(row, number, options) for number, row in enumerate(rows, start=1)]
        # That note knows of one column of texts, and would say that the others are not read.
        info.notes[:] = [note for note in info.notes if not note.startswith("Columns")]
        info.sentences = 0
    if len(pairs) > MAX_PAIRS:
        raise InputError(f"{path} has {len(pairs):,} pairs, and the limit is {MAX_PAIRS:,}.")
    for name in rows[0].cells:
        if column_key(name) in SYSTEM_NAMES:
            info.notes.append(
                Guess(f"'{name}' is not used. To give one to all, set `embed.system`.")
            )
    return pairs, info


def _require_columns(
    path: Path, cells: Mapping[str, Any], options: PatchOptions, remedy: str
) -> None:
    """Refuse a table that lacks a column. The reader has already found that of the clean prompt."""
    for key in _COLUMN_KEYS:
        column = getattr(options, key)
        if column and _column_name(cells, key, options) is None:
            advice = "Correct `class_column`." if key == "class_column" else remedy
            raise InputError(
                f"{path}: there is no column '{column}'. {suggest(column, cells)} {advice}"
            )


def _read_row(row: Prompt, number: int, options: PatchOptions) -> PromptPair:
    """Make the pair of one row. `number` counts the rows of data from 1."""
    name = f"Row {number}"
    try:
        corrupt = _cell(row.cells, "corrupt_column", options, keeps_spaces=not options.trim)
        if holds_messages(corrupt):
            corrupt = as_conversation(corrupt)
        return PromptPair(
            row=name,
            clean=MarkedText.parse(row.text),
            corrupt=MarkedText.parse(corrupt),
            right=_cell(row.cells, "right_column", options, keeps_spaces=not options.add_space),
            wrong=_cell(row.cells, "wrong_column", options, keeps_spaces=not options.add_space),
            document=row.document,
            label=_cell(row.cells, "class_column", options) if options.class_column else None,
        )
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _column_name(cells: Mapping[str, Any], key: str, options: PatchOptions) -> str | None:
    """Find the column that the option `key` names."""
    column = getattr(options, key)
    if not options.header and column.isdecimal():
        column = NUMBERED_PREFIX + column
    return next((name for name in cells if column_key(name) == column_key(column)), None)


def _cell(
    cells: Mapping[str, Any], key: str, options: PatchOptions, keeps_spaces: bool = False
) -> str:
    """Return the text in the column that the option `key` names."""
    column = _column_name(cells, key, options) or getattr(options, key)
    cell = cells.get(column)
    if not cell or not isinstance(cell, str):
        raise InputError(f"the cell under '{column}' holds no text.")
    if len(cell) > MAX_TEXT_CHARACTERS:
        raise InputError(too_long(f"the cell under '{column}'"))
    return cell.original if keeps_spaces and isinstance(cell, TrimmedCell) else str(cell)
