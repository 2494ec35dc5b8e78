"""Rows of any table to sentences: a row a sentence, or a row a word."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import fmean
from typing import Any

from pipeline.corpora.columns import Columns, choose_columns, column_key
from pipeline.corpora.decoding import Guess, SourceFile
from pipeline.corpora.labels import MAX_MAGNITUDE, is_number, plain_number
from pipeline.corpora.sentence import PAIR_SEPARATOR, Sentence
from pipeline.corpora.split_names import split_named
from pipeline.corpora.targets import TargetColumn
from pipeline.errors import InputError

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_Row = tuple[int, list[Any]]


def read_table(
    source: SourceFile, header: Sequence[Any], rows: Iterable[_Row], delimiter: str = ""
) -> Iterator[Sentence]:
    names = [_text(name) for name in header]
    source.require_characters(None, "".join(names))
    try:
        columns = choose_columns(names, source.options)
    except InputError as error:
        raise source.error(None, str(error)) from None
    table = _Table(source, names, columns, delimiter)
    source.notes.append(table.describe())
    if columns.unused:
        source.notes.append(f"Not used: {', '.join(columns.unused)}. See `label_columns`.")
    word_rows: dict[str, list[_Row]] = {}
    for line, cells in table.clean(rows):
        if columns.word is None or isinstance(cells[columns.word], list):
            yield table.sentence_of_row(line, cells)
        elif columns.targets or columns.second is not None:
            raise source.error(line, "a target or a second text needs a row for each sentence.")
        elif columns.sentence is None:
            raise source.error(
                line, "each row is one word, so set `sentence_column` to group them."
            )
        else:
            word_rows.setdefault(table.required(line, cells, columns.sentence), []).append(
                (line, cells)
            )
    for group in word_rows.values():
        yield table.sentence_of_words(group)


def _text(cell: Any) -> str:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return unicodedata.normalize("NFC", str(cell)).strip()


@dataclass
class _Table:
    source: SourceFile
    header: list[str]
    columns: Columns
    delimiter: str

    def __post_init__(self) -> None:
        self._targets = [TargetColumn(self.source, n) for n in self.source.options.target_column]

    def _roles(self) -> dict[str, int]:
        parts = ("text", "second", "word", "sentence", "order", "split", "document")
        return {part: at for part in parts if (at := getattr(self.columns, part)) is not None}

    def describe(self) -> str:
        roles = [f"{part}: {self.header[at]}" for part, at in self._roles().items()]
        if targets := self.source.options.target_column:
            roles.append(f"target: {', '.join(targets)}")
        if covariates := self.source.options.covariate_columns:
            roles.append(f"covariates: {', '.join(covariates)}")
        labels = ", ".join(name for name in self.columns.labels if name not in covariates) or "none"
        return f"Columns read as {'; '.join(roles)}; labels: {labels}."

    def clean(self, rows: Iterable[_Row]) -> Iterator[_Row]:
        width = len(self.header)
        named = max(at for at, name in enumerate(self.header) if name) + 1
        keys = [column_key(name) for name in self.header]
        used = [*self._roles().values(), *chain.from_iterable(self.columns.labels.values())]
        for line, raw in rows:
            cells = [[_text(item) for item in c] if isinstance(c, list) else _text(c) for c in raw]
            if not any(cells) or (
                cells[0] == self.header[0] and list(map(column_key, cells)) == keys
            ):
                continue
            if any(cells[width:]) or (self.delimiter and any(cells[named:])):
                raise self.source.error(
                    line, f"the row has more cells than the header's {named}. Is a cell unquoted?"
                )
            cells += [""] * (width - len(cells))
            for cell in (cells[at] for at in used):
                self.source.require_characters(
                    line, cell if isinstance(cell, str) else " ".join(cell)
                )
            yield line, cells

    def required(self, line: int, cells: list[Any], at: int) -> Any:
        if not cells[at]:
            raise self.source.error(line, f"the cell under '{self.header[at]}' is empty.")
        return cells[at]

    def sentence_of_row(self, line: int, cells: list[Any]) -> Sentence:
        at = self.columns.text if self.columns.word is None else self.columns.word
        content = self.required(line, cells, at or 0)
        if isinstance(content, list) and not all(content):
            raise self.source.error(line, f"word {content.index('') + 1} is empty.")
        make: Any = Sentence.from_words if isinstance(content, list) else Sentence.from_text
        sentence: Sentence = make(content, **self._placement(line, cells))
        for name, positions in self.columns.labels.items():
            value = cells[positions[0]]
            if isinstance(value, list):
                if len(value) != len(sentence.words):
                    raise self.source.error(
                        line, f"{len(sentence.words)} words but {len(value)} values of '{name}'."
                    )
                sentence.columns[name] = [self._value(line, name, item) for item in value]
            elif (label := self._label(line, cells, name)) is not None:
                sentence.labels[name] = label
        self._point(line, cells, sentence)
        return sentence

    def _point(self, line: int, cells: list[Any], sentence: Sentence) -> None:
        """Adds the partner and the targets. Of a pair's two targets, each is in its own text."""
        homes = [(sentence, 0), (sentence, 0)]
        if self.columns.second is not None:
            content = self.required(line, cells, self.columns.second)
            make: Any = Sentence.from_words if isinstance(content, list) else Sentence.from_text
            homes[1] = (make(content), len(sentence.text) + len(PAIR_SEPARATOR))
            sentence.second = homes[1][0].text
        for column, positions, (home, shift) in zip(
            self._targets, self.columns.targets, homes, strict=False
        ):
            parts = (self.required(line, cells, at) for at in positions)
            cell = ":".join(" ".join(part) if isinstance(part, list) else part for part in parts)
            start, end = column.find(line, cell, home)
            sentence.targets.append((start + shift, end + shift))

    def sentence_of_words(self, rows: list[_Row]) -> Sentence:
        if (order := self.columns.order) is not None:
            placed: dict[float, _Row] = {}
            for line, cells in rows:
                place = self._number(line, self.header[order], self.required(line, cells, order))
                if place in placed:
                    raise self.source.error(
                        line, f"line {placed[place][0]} has the same sentence and word position."
                    )
                placed[place] = (line, cells)
            rows = [placed[place] for place in sorted(placed)]
        if (at := self.columns.document) is not None and len({row[at] for _, row in rows}) > 1:
            note = Guess(
                f"'{self.header[at]}' varies within a sentence, and a sentence is never divided: "
                "each goes by its first word's."
            )
            if note not in self.source.notes:
                self.source.notes.append(note)
        words = [self.required(line, cells, self.columns.word or 0) for line, cells in rows]
        # ZuCo marks the end of a sentence inside its last word.
        words[-1] = words[-1].removesuffix("<EOS>") or words[-1]
        columns = {
            name: [self._label(line, cells, name) for line, cells in rows]
            for name in self.columns.labels
        }
        return Sentence.from_words(words, columns=columns, **self._placement(*rows[0]))

    def _placement(self, line: int, cells: list[Any]) -> dict[str, str | None]:
        placement: dict[str, str | None] = {}
        if self.columns.document is not None:
            placement["document"] = str(cells[self.columns.document]) or None
        if self.columns.split is not None:
            name = str(self.required(line, cells, self.columns.split))
            placement["split"] = split_named(name)
            if placement["split"] is None:
                raise self.source.error(line, f"the split '{name}' is not train, dev or test.")
        return placement

    def _label(self, line: int, cells: list[Any], name: str) -> str | None:
        values = [cells[at] for at in self.columns.labels[name]]
        if name in self.columns.means and any(values):
            return repr(fmean(self._number(line, name, value) for value in values if value))
        return self._value(line, name, values[0])

    def _value(self, line: int, name: str, value: str) -> str | None:
        if not value:
            if self.source.options.empty_labels == "skip":
                return None
            raise self.source.error(
                line, f"the label '{name}' is empty. Fill it in, or set `empty_labels: skip`."
            )
        if name in self.source.options.classification:
            return value
        if self.delimiter != ";" and _THOUSANDS.fullmatch(value):
            raise self.source.error(
                line,
                f"'{value}' under '{name}' may hold a decimal or a thousands comma. Use a point.",
            )
        return plain_number(value)

    def _number(self, line: int, name: str, value: str) -> float:
        number = re.sub(r"^0+(?=\d)", "", self._value(line, name, value) or "")
        if not is_number(number):
            raise self.source.error(line, f"'{value}' under '{name}' is not a number.")
        if abs(float(number)) > MAX_MAGNITUDE:
            raise self.source.error(line, f"'{value}' under '{name}' is beyond ±{MAX_MAGNITUDE:g}.")
        return float(number)
