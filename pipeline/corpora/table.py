"""Rows of any table to sentences: a row a sentence, or a row a word."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from statistics import fmean
from typing import Any, Self

from pipeline.corpora import limits
from pipeline.corpora.cells import Failed, Row, by_column, cell_text, holds_numbers
from pipeline.corpora.column_names import column_key
from pipeline.corpora.columns import choose_columns
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.label_column import LabelColumn
from pipeline.corpora.labels import is_gap
from pipeline.corpora.messages import as_conversation, holds_messages
from pipeline.corpora.minimal_pairs import PairedRows
from pipeline.corpora.printed_lists import holds_word_lists, printed_list
from pipeline.corpora.sentence import PAIR_SEPARATOR, Sentence
from pipeline.corpora.settings import NUMBERED
from pipeline.corpora.split_names import split_named
from pipeline.corpora.targets import TargetColumn
from pipeline.corpora.unused_columns import UnusedColumns, unused_note
from pipeline.corpora.word_rows import sentence_rows
from pipeline.errors import InputError, half_character
from pipeline.store.conversation import last_message_start

_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 1000, 1_000_000
# A key is looked for among so many of the unused columns.
_MOST_KEY_COLUMNS = 50
_SUMMARIES = ("total", "grand total", "sum", "average", "mean")
_CHAT_MARKER = re.compile(r"<\|\w+\|>|<start_of_turn>|\[/INST\]")


class _Trimmed(str):
    """A cell that was not as it is read: without space at its ends, and in NFC."""

    original: str

    def __new__(cls, text: str, original: str) -> Self:
        cell = super().__new__(cls, text)
        cell.original = original
        return cell


def read_table(
    source: SourceFile, header: Sequence[Any], rows: Iterable[Row], delimiter: str = ""
) -> Iterator[Sentence]:
    if len(header) > limits.MAX_COLUMNS:
        raise source.error(
            None, f"the table has over {limits.MAX_COLUMNS:,} columns, which is the limit."
        )
    names = [cell_text(name) for name in header]
    source.require_characters(None, "".join(names))
    paired = PairedRows(source, names, rows)
    names, rows = paired.header, paired.rows
    data = _data_rows(source, names, rows)
    top = _top(data)
    table = _Table(source, names, [cells for _, cells in top], delimiter)
    table.describe(paired.file_names)
    columns, unused = table.columns, UnusedColumns(source, names, table.used)
    word_rows: list[Row] = []
    sentence = None
    for line, raw in chain(top, data):
        cells = table.checked(line, raw)
        if columns.word is None or isinstance(cells[columns.word], list):
            sentence = table.sentence_of_row(line, cells)
            sentence.pair = paired.pairs.popleft() if paired.pairs else None
            sentence.unused_cells = table.unused_cells(cells)
            unused.add(sentence, cells)
            yield sentence
        elif columns.targets or columns.second is not None:
            raise source.error(line, "a target or a second text needs a row for each sentence.")
        elif columns.sentence is None:
            raise source.error(
                line, "each row is one word, so set `sentence_column` to group them."
            )
        else:
            table.required(line, cells, columns.sentence)
            word_rows.append((line, cells))
    unused.report()
    if sentence and _is_summary(sentence):
        source.doubt(f"{source.name}: the last row, {sentence.text!r}, is read as a sentence.")
    yield from map(table.sentence_of_words, sentence_rows(source, names, columns, word_rows))


def _is_summary(sentence: Sentence) -> bool:
    """The total that a spreadsheet has under its rows."""
    is_named = sentence.text.casefold().rstrip(":") in _SUMMARIES
    return is_named and holds_numbers(list(sentence.labels.values()))


def _data_rows(source: SourceFile, header: list[str], rows: Iterable[Row]) -> Iterator[Row]:
    """With their cells as text, and without blank rows and repeats of the header."""
    keys = [column_key(name) for name in header]
    blanks = 0
    for line, raw in rows:
        cells = [_as_text(cell) for cell in raw]
        is_header = cells[:1] == header[:1] and list(map(column_key, cells)) == keys
        if not any(cells):
            blanks += 1
            source.limit_blanks(line, blanks)
        elif not is_header:
            yield line, cells + [""] * (len(header) - len(cells))


def _as_text(cell: Any) -> Any:
    if isinstance(cell, str):
        if len(cell) > limits.MAX_TEXT_CHARACTERS:
            # Still too long, and so refused if its column is used, but now cheap to copy.
            return cell[: limits.MAX_TEXT_CHARACTERS + 1]
        text = cell_text(cell)
        return cell if text == cell or holds_messages(cell) else _Trimmed(text, cell)
    if holds_messages(cell):
        # As text until it is known to be used: a column that is not must refuse nothing.
        return json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, list):
        return [cell_text(item) for item in cell]
    return cell if isinstance(cell, (Failed, dict)) else cell_text(cell)


def _length(cell: Any) -> int:
    """The characters of a text, or of the text that a list of words makes."""
    return len(" ".join(cell)) if isinstance(cell, list) else len(cell)


def _top(rows: Iterator[Row]) -> list[Row]:
    top, characters = [], 0
    for row in islice(rows, _SAMPLE_ROWS):
        top.append(row)
        if (characters := characters + len(str(row))) > _SAMPLE_CHARACTERS:
            break
    return top


class _Table:
    def __init__(
        self, source: SourceFile, header: list[str], top: list[list[Any]], delimiter: str
    ) -> None:
        self.source, self.header, self.delimiter = source, header, delimiter
        try:
            self.columns = choose_columns(header, by_column(top, len(header)), source.options)
        except InputError as error:
            raise source.error(None, str(error)) from None
        self._labelling = list(chain.from_iterable(self.columns.labels.values()))
        self.used = [*self._roles().values(), *self._labelling, *chain(*self.columns.targets)]
        self._width = max(at for at, name in enumerate(header) if name) + 1
        self._content = (self.columns.text if self.columns.word is None else self.columns.word) or 0
        self._conversations = bool(top) and holds_messages(top[0][self._content])
        self._printed = self._printed_lists(top)
        self._targets = [TargetColumn(source, name) for name in source.options.target_column]
        self._labels = {
            name: LabelColumn(source, name, self._values(top, positions), delimiter)
            for name, positions in self.columns.labels.items()
        }
        unused = [at for at, name in enumerate(header) if name and at not in self.used]
        self._key_columns = unused[:_MOST_KEY_COLUMNS]

    def _roles(self) -> dict[str, int]:
        parts = ("text", "second", "word", "sentence", "order", "split", "document")
        return {part: at for part in parts if (at := getattr(self.columns, part)) is not None}

    def describe(self, file_names: Mapping[str, str | None]) -> None:
        """Notes how the columns are read, naming only those that the file has.

        Args:
            file_names: What the file calls a column of the header, if that differs, or None.
        """
        columns, options = self.columns, self.source.options

        def listed(names: Iterable[str]) -> str:
            in_file = (file_names.get(name, name) for name in names)
            shown = [name for name in in_file if name is not None]
            if not options.header:
                shown = [name.removeprefix(NUMBERED) for name in shown]
            return ", ".join(name or "the one without a name" for name in shown)

        def at_positions(positions: Iterable[int]) -> str:
            return listed(self.header[position] for position in positions)

        roles = {part: at_positions([position]) for part, position in self._roles().items()}
        roles["target"] = at_positions(chain(*columns.targets))
        covariates: list[str] = []
        labels: list[str] = []
        for name, positions in columns.labels.items():
            shown = at_positions(positions)
            if name in columns.means:
                shown = f"the mean of {shown} (as {name})"
            (covariates if name in options.covariate_columns else labels).append(shown)
        roles["covariates"] = ", ".join(covariates)
        roles["labels"] = ", ".join(filter(None, labels)) if labels else "none"
        parts = [f"{part}: {shown}" for part, shown in roles.items() if shown]
        if parts:
            counted = "" if options.header else ", counted from 0,"
            self.source.note(f"Columns{counted} read as {'; '.join(parts)}.")
        if listed(columns.unused):
            self.source.note(unused_note([listed(columns.unused)]))
        for doubt in columns.doubts:
            self.source.doubt(doubt)

    def unused_cells(self, cells: list[Any]) -> dict[str, str] | None:
        """By column, the cells that may group the rows. None if the grouping is settled."""
        if self.columns.document is not None or self.source.options.document_column:
            return None
        unused = {}
        for position in self._key_columns:
            cell = cells[position]
            # A damaged cell of an unused column must refuse nothing.
            is_usable = isinstance(cell, str) and not half_character(cell) and not is_gap(cell)
            unused[self.header[position]] = str(cell) if is_usable else ""
        return unused

    def _printed_lists(self, top: list[list[Any]]) -> list[int]:
        """The columns whose text stands for lists: of words, or of a value for each word."""

        def printed(at: int) -> list[str]:
            return [cells[at] for cells in top if cells[at] and isinstance(cells[at], str)]

        def fits(cells: list[Any], at: int) -> bool:
            values, words = printed_list(str(cells[at])), cells[self._content]
            if values is None or isinstance(words, list) or self._content in texts:
                return values is not None
            return len(values) == len(str(words).split()) > 1

        candidates = (self._content, self.columns.second)
        texts = [at for at in candidates if at is not None and holds_word_lists(printed(at))]
        return texts + [
            at
            for at in self._labelling
            if printed(at) and sum(fits(cells, at) for cells in top) > len(printed(at)) / 2
        ]

    def _values(self, top: list[list[Any]], positions: list[int]) -> Iterator[str]:
        for at in positions:
            for cell in (cells[at] for cells in top):
                if at in self._printed and isinstance(cell, str):
                    cell = printed_list(cell) or []
                yield from cell if isinstance(cell, list) else [cell_text(cell)]

    def checked(self, line: int, cells: list[Any]) -> list[Any]:
        """The row, in which each cell that is used is now a string or a list of them."""
        if any(cells[self._width if self.delimiter else len(self.header) :]):
            rule = "the header's" if self.source.options.header else "the usual"
            raise self.source.error(
                line, f"the row has more cells than {rule} {self._width}. Is a cell unquoted?"
            )
        for at in self.used:
            if _length(cells[at]) > limits.MAX_TEXT_CHARACTERS:
                cause = limits.too_long(f"the cell under '{self.header[at]}'")
                raise self.source.error(line, cause)
            cell = cells[at] = self._usable(line, cells[at], at)
            self.source.require_characters(line, cell if isinstance(cell, str) else " ".join(cell))
        return cells

    def _usable(self, line: int, cell: Any, at: int) -> str | list[str]:
        if isinstance(cell, str) and not (cell and at in self._printed):
            return cell if at in (self._content, self.columns.second) else str(cell)
        name = self.header[at]
        if isinstance(cell, Failed):
            if at in self._labelling and self.source.options.empty_labels == "skip":
                self.source.note(f"{cell.code} under '{name}' is read as a missing label.")
                return ""
            advice = ", or set `empty_labels: skip`" if at in self._labelling else ""
            raise self.source.error(
                line, f"the cell under '{name}' holds the error {cell.code}. Mend it{advice}."
            )
        if isinstance(cell, dict) and at in (self._content, self.columns.second):
            raise self.source.error(line, f"'{name}' holds an object, not text or words.")
        if not isinstance(cell, str):
            return cell if isinstance(cell, list) else cell_text(cell)
        if (items := printed_list(cell)) is None:
            raise self.source.error(
                line, f"the cell under '{name}' is not a whole list, as the others are."
            )
        return items

    def required(self, line: int, cells: list[Any], at: int) -> Any:
        if not cells[at]:
            raise self.source.error(line, f"the cell under '{self.header[at]}' is empty.")
        return cells[at]

    def sentence_of_row(self, line: int, cells: list[Any]) -> Sentence:
        content = self.required(line, cells, self._content)
        if isinstance(content, list) and not all(content):
            raise self.source.error(line, f"word {content.index('') + 1} is empty.")
        make: Any = Sentence.from_words if isinstance(content, list) else Sentence.from_text
        if self._conversations or holds_messages(content):
            content = self._conversation(line, content)
        sentence: Sentence = make(self._as_asked(content), **self._placement(line, cells))
        for name, positions in self.columns.labels.items():
            value = cells[positions[0]]
            if isinstance(value, list):
                if len(value) != len(sentence.words):
                    raise self.source.error(
                        line, f"{len(sentence.words)} words but {len(value)} values of '{name}'."
                    )
                sentence.columns[name] = [self._labels[name].value(line, item) for item in value]
            elif (label := self._label(line, cells, name)) is not None:
                sentence.labels[name] = label
        self._point(line, cells, sentence)
        return sentence

    def _as_asked(self, cell: Any) -> Any:
        """A text, trimmed or not by `trim`."""
        if not isinstance(cell, _Trimmed):
            return cell
        if not self.source.options.trim:
            return cell.original
        if cell.original[-1].isspace() and _CHAT_MARKER.search(cell):
            self.source.doubt(
                "Some texts look like finished prompts, and lose the white space at their ends. "
                "Set `trim: false` to keep it."
            )
        return str(cell)

    def _conversation(self, line: int, cell: Any) -> str:
        name = self.header[self._content]
        if not (self._conversations and holds_messages(cell)):
            raise self.source.error(line, f"'{name}' holds conversations and other texts, mixed.")
        if self.columns.second is not None:
            raise self.source.error(line, "a conversation takes no `second_text_column`.")
        try:
            text = as_conversation(cell)
        except InputError as error:
            raise self.source.error(line, f"under '{name}', {error}") from None
        self.source.require_characters(line, text)
        return text

    def _point(self, line: int, cells: list[Any], sentence: Sentence) -> None:
        """Adds the partner and the targets. Of a pair's two targets, each is in its own text."""
        start = last_message_start(sentence.text) if self._targets else 0
        homes = [(Sentence.from_text(sentence.text[start:]) if start else sentence, start)] * 2
        if self.columns.second is not None:
            content = self.required(line, cells, self.columns.second)
            make: Any = Sentence.from_words if isinstance(content, list) else Sentence.from_text
            homes[1] = (make(self._as_asked(content)), len(sentence.text) + len(PAIR_SEPARATOR))
            sentence.second = homes[1][0].text
        for column, positions, (home, shift) in zip(
            self._targets, self.columns.targets, homes, strict=False
        ):
            parts = (self.required(line, cells, at) for at in positions)
            cell = ":".join(" ".join(part) if isinstance(part, list) else part for part in parts)
            start, end = column.find(line, cell, home)
            sentence.targets.append((start + shift, end + shift))

    def sentence_of_words(self, rows: list[Row]) -> Sentence:
        words = [str(self.required(line, cells, self._content)) for line, cells in rows]
        # ZuCo marks the end of a sentence inside its last word.
        words[-1] = words[-1].removesuffix("<EOS>") or words[-1]
        columns = {
            name: [self._label(line, cells, name) for line, cells in rows]
            for name in self.columns.labels
        }
        return Sentence.from_words(words, columns=columns, **self._placement(*rows[0]))

    def _placement(self, line: int, cells: list[Any]) -> dict[str, Any]:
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
        column, values = self._labels[name], [cells[at] for at in self.columns.labels[name]]
        if list in map(type, values):
            raise self.source.error(line, f"'{name}' holds a list where one value is needed.")
        if name in self.columns.means:
            given = [column.number(line, value) for value in values if not column.is_missing(value)]
            if given:
                return repr(fmean(given))
        return column.value(line, values[0])
