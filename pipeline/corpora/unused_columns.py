"""A table's unused columns: the note on them, and those that would tell conflicting rows apart."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pipeline.corpora.column_names import IDENTIFIER, column_key
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import NUMBERED

_POINTS_AT_WORD = re.compile(r"(word|token|target|span)_id")
_MOST = 0.8
_ENOUGH_TEXTS = 50_000
_NOTE = re.compile(r"Not used: (.*)\. See `label_columns`\.", re.DOTALL)


def unused_note(names: Iterable[str]) -> str:
    return f"Not used: {', '.join(names)}. See `label_columns`."


def without_unused(notes: Iterable[str], column: str | None) -> Iterator[str]:
    """The notes, which no longer say that this column is unused."""
    for note in notes:
        match = _NOTE.fullmatch(note)
        if not match or column is None:
            yield note
            continue
        listed = f", {match[1]}, "
        name = column if f", {column}, " in listed else column.removeprefix(NUMBERED)
        others = listed.replace(f", {name}, ", ", ")[2:-2]
        if others:
            yield unused_note([others])


class UnusedColumns:
    """Compares each row with the first that had its text, until enough texts are seen to tell."""

    def __init__(self, source: SourceFile, header: Sequence[str], used: Sequence[int]) -> None:
        self._source = source
        # A row's id tells any rows apart.
        self._names = {
            at: name
            for at, name in enumerate(header)
            if at not in used
            and (not IDENTIFIER.fullmatch(key := column_key(name)) or _POINTS_AT_WORD.match(key))
        }
        self._first: dict[int, tuple[int, ...]] = {}
        self._conflicts = 0
        self._differing: Counter[str] = Counter()

    def add(self, sentence: Sentence, cells: Sequence[Any]) -> None:
        if not self._names or not sentence.labels or len(self._first) == _ENOUGH_TEXTS:
            return
        covariates = self._source.options.covariate_columns
        labels = [label for label in sentence.labels.items() if label[0] not in covariates]
        row = tuple(hash(str(value)) for value in (labels, *(cells[at] for at in self._names)))
        first = self._first.setdefault(hash((sentence.whole_text, *sentence.targets)), row)
        if row[0] != first[0]:
            self._conflicts += 1
            changes = zip(self._names.values(), row[1:], first[1:], strict=True)
            self._differing.update(name for name, now, before in changes if now != before)

    def report(self) -> None:
        most = _MOST * self._conflicts
        if telling := [f"'{name}'" for name, count in self._differing.items() if count >= most]:
            self._source.doubt(
                f"Rows with one text and different labels differ in {', '.join(telling)}, which is "
                "not used. If that is the word that the label is about, set `target_column`; if "
                "it is the text's partner, `second_text_column`."
            )
