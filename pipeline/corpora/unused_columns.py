"""Makes sure that a column which is not read is not dropped in silence.

A note lists the unused columns, and a warning names any that looks like part of the model's input.
`KeyColumns` hands on their cells, since one of them may group the rows. `ConflictFinder` warns if
one of them explains why a text has different labels.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from pipeline.corpora.cells import cell_text, is_sentence
from pipeline.corpora.column_names import (
    IDENTIFIER,
    PROMPT_COLUMN,
    PROMPT_NAMES,
    SYSTEM_NAMES,
    column_key,
)
from pipeline.corpora.columns import Columns
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.labels import is_gap
from pipeline.corpora.messages import holds_messages
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import NUMBERED_PREFIX
from pipeline.errors import describe_lone_surrogate

_UNUSED_NOTE = re.compile(r"Not used: (?P<names>.*)\. See `label_columns`\.", re.DOTALL)
_MAX_KEY_COLUMNS = 50
_INPUT_NAMES = (*SYSTEM_NAMES, *PROMPT_NAMES, "context", "history", "tools")
_DEV_FLAG = re.compile("is_(dev|val|valid|validation)")
_ID_OF_A_WORD = re.compile(r"(word|token|target|span)_id")
# A column explains the conflicts if it differs in this share of them.
_MIN_EXPLAINED_SHARE = 0.8
_MAX_COMPARED_TEXTS = 50_000


def unused_note(names: str) -> str:
    """Words the note on the unused columns. `names` lists them, with commas between."""
    return f"Not used: {names}. See `label_columns`."


def is_unused_note(note: str) -> bool:
    """Tells whether `unused_note` made this note."""
    return _UNUSED_NOTE.fullmatch(note) is not None


def remove_from_unused_notes(notes: Iterable[str], column: str) -> list[str]:
    """Returns the notes, changed so that none says that this column is unused."""
    new_notes = []
    for note in notes:
        match = _UNUSED_NOTE.fullmatch(note)
        if not match:
            new_notes.append(note)
            continue
        # The list is padded rather than split, because a name may itself contain a comma.
        padded = f", {match['names']}, "
        name = column if f", {column}, " in padded else column.removeprefix(NUMBERED_PREFIX)
        other_names = padded.replace(f", {name}, ", ", ")[2:-2]
        if other_names:
            new_notes.append(unused_note(other_names))
    return new_notes


def warn_of_lost_input(
    source: SourceFile, header: Sequence[str], columns: Columns, sample: Sequence[Sequence[Any]]
) -> None:
    """Warns of each unused column that would change what the model reads, or the splits.

    Args:
        source: It gets the warnings.
        header: Each column's name.
        columns: Their roles.
        sample: The cells of the first rows.
    """
    used = set(columns.used_positions())
    # Beside a prompt or a conversation, even a single word may be part of the input.
    has_prompts = PROMPT_COLUMN in header
    has_prompts |= any(holds_messages(row[columns.content()]) for row in sample[:1])
    for position, name in enumerate(header):
        key = column_key(name)
        if position in used:
            continue
        if _DEV_FLAG.fullmatch(key):
            source.doubt(
                f"'{name}' is not used for the splits. To keep them, give one column that holds "
                "train, dev or test."
            )
        if key not in _INPUT_NAMES or source.options.prompt_column is not None:
            continue
        cells = [(cell_text(row[position]), cell_text(row[columns.content()])) for row in sample]
        lost = [cell for cell, text in cells if not _is_contained(cell, text)]
        if (has_prompts or any(map(is_sentence, lost))) and len(lost) > len(cells) / 10:
            option = "system_column" if key in SYSTEM_NAMES else "prompt_column"
            source.doubt(
                f"'{name}' is not used, so the model never sees it. To join it to the text, see "
                f"`{option}` and `response_column`. If this is meant, set `prompt_column`."
            )


def _is_contained(cell: str, text: str) -> bool:
    """Tells whether a text repeats a cell. Messages are JSON by now, with escapes of their own."""
    escaped = json.dumps(cell, ensure_ascii=False)[1:-1]
    return cell.strip("[]") in text or escaped in text


class KeyColumns:
    """The first unused columns of a table, among which `shared_keys.py` looks for a key."""

    def __init__(self, header: Sequence[str], columns: Columns, is_settled: bool) -> None:
        self._header = header
        self._is_settled = is_settled
        used = set(columns.used_positions())
        unused = [position for position, name in enumerate(header) if name and position not in used]
        self._positions = unused[:_MAX_KEY_COLUMNS]

    def cells_by_name(self, cells: Sequence[Any]) -> dict[str, str] | None:
        """Returns a row's cells in these columns, or None if the table's grouping is settled."""
        if self._is_settled:
            return None
        values = {}
        for position in self._positions:
            cell = cells[position]
            # A damaged cell counts as empty, because an unused column must refuse nothing.
            is_usable = (
                isinstance(cell, str) and not describe_lone_surrogate(cell) and not is_gap(cell)
            )
            values[self._header[position]] = str(cell) if is_usable else ""
        return values


class ConflictFinder:
    """Finds the unused columns that differ between rows with one text and different labels.

    Each row is compared with the first that had its text, until enough texts have been seen. Only
    hashes are kept, to save memory.
    """

    def __init__(self, source: SourceFile, header: Sequence[str], columns: Columns) -> None:
        self._source = source
        self._names: dict[int, str] = {}
        used = set(columns.used_positions())
        for position, name in enumerate(header):
            key = column_key(name)
            # A row's id differs between any two rows, so it explains nothing.
            is_row_id = IDENTIFIER.fullmatch(key) and not _ID_OF_A_WORD.match(key)
            if position not in used and not is_row_id:
                self._names[position] = name
        self._first_rows: dict[int, tuple[int, ...]] = {}
        """By the hash of a text, the hashes of its first row: the labels, then each unused cell."""
        self._conflict_count = 0
        self._difference_counts: Counter[str] = Counter()

    def add(self, sentence: Sentence, cells: Sequence[Any]) -> None:
        """Compares a row with the first one that had the same text and targets."""
        if not self._names or not sentence.labels or len(self._first_rows) == _MAX_COMPARED_TEXTS:
            return
        covariates = self._source.options.covariate_columns
        labels = [item for item in sentence.labels.items() if item[0] not in covariates]
        cell_hashes = [hash(str(cells[position])) for position in self._names]
        row = (hash(str(labels)), *cell_hashes)
        text_hash = hash((sentence.whole_text, *sentence.targets))
        first_row = self._first_rows.setdefault(text_hash, row)
        if row[0] == first_row[0]:
            return
        self._conflict_count += 1
        for name, cell, first_cell in zip(
            self._names.values(), row[1:], first_row[1:], strict=True
        ):
            if cell != first_cell:
                self._difference_counts[name] += 1

    def warn(self) -> None:
        """Adds a warning if any column differs in nearly all conflicts."""
        min_count = _MIN_EXPLAINED_SHARE * self._conflict_count
        counts = self._difference_counts
        names = [f"'{name}'" for name, count in counts.items() if count >= min_count]
        if names:
            self._source.doubt(
                f"Rows with one text and different labels differ in {', '.join(names)}, which is "
                "not used. If that is the word that the label is about, set `target_column`; if "
                "it is the text's partner, `second_text_column`."
            )
