"""Builds a sentence from one row of a table, or from several rows that hold a word each."""

import re
from statistics import fmean
from typing import Any

from pipeline.corpora.cells import Row, is_sentence
from pipeline.corpora.column_names import column_key
from pipeline.corpora.columns import Columns
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.joint_columns import JointColumns
from pipeline.corpora.label_column import LabelColumn
from pipeline.corpora.messages import as_conversation, holds_messages
from pipeline.corpora.sentence import PAIR_SEPARATOR, Sentence, Span
from pipeline.corpora.split_names import split_from_flag, split_from_name
from pipeline.corpora.table_cells import CellChecker
from pipeline.corpora.table_rows import TrimmedCell
from pipeline.corpora.targets import TargetColumn
from pipeline.errors import InputError
from pipeline.store.conversation import last_message_start

_CHAT_MARKER = re.compile(r"<\|\w+\|>|<start_of_turn>|\[/INST\]")


class SentenceBuilder:
    """Builds the sentences of one table, from rows that `checker` has checked.

    Args:
        source: The file, for its options, notes and errors.
        header: Each column's name.
        columns: Their roles.
        checker: The table's `CellChecker`.
        sample: The cells of the first rows. The very first shows whether they hold conversations.
        delimiter: The table's delimiter, or "" if its format has none.
    """

    def __init__(
        self,
        source: SourceFile,
        header: list[str],
        columns: Columns,
        checker: CellChecker,
        sample: list[list[Any]],
        delimiter: str,
    ) -> None:
        self._source = source
        self._header = header
        self._columns = columns
        self._checker = checker
        self._content = columns.content()
        self._holds_conversations = bool(sample) and holds_messages(sample[0][self._content])
        self._target_columns = [TargetColumn(source, name) for name in source.options.target_column]
        self._label_columns = {}
        self._joint_columns = {}
        for name, positions in columns.labels.items():
            if name in source.options.joint_labels:
                samples = [checker.sample_values([position]) for position in positions]
                self._joint_columns[name] = JointColumns(source, name, samples, delimiter)
            else:
                values = checker.sample_values(positions)
                self._label_columns[name] = LabelColumn(source, name, values, delimiter)

    def from_row(self, line: int, cells: list[Any]) -> Sentence:
        """Builds the sentence of a row that holds a text, a list of words or a conversation."""
        content = self._checker.require_cell(line, cells, self._content)
        if isinstance(content, list) and not all(content):
            raise self._source.error(line, f"word {content.index('') + 1} is empty.")
        if isinstance(content, list) and self._columns.word is None:
            self._refuse_list_of_texts(line, content)
        if self._holds_conversations or holds_messages(content):
            content = self._read_conversation(line, content)
        sentence = self._new_sentence(content)
        self._add_document_and_split(sentence, line, cells)
        self._add_labels(sentence, line, cells)

        second = None
        if self._columns.second is not None:
            second_content = self._checker.require_cell(line, cells, self._columns.second)
            second = self._new_sentence(second_content)
            sentence.second = second.text
        if self._target_columns:
            sentence.targets = self._find_targets(sentence, second, line, cells)
        return sentence

    def from_word_rows(self, rows: list[Row]) -> Sentence:
        """Builds one sentence from rows of a word each. The first gives its document and split."""
        words = [
            str(self._checker.require_cell(line, cells, self._content)) for line, cells in rows
        ]
        # ZuCo marks the end of a sentence inside its last word.
        words[-1] = words[-1].removesuffix("<EOS>") or words[-1]
        sentence = Sentence.from_words(words)
        for name in self._columns.labels:
            sentence.columns[name] = [self._read_label(line, cells, name) for line, cells in rows]
        first_line, first_cells = rows[0]
        self._add_document_and_split(sentence, first_line, first_cells)
        return sentence

    def _new_sentence(self, content: str | list[str]) -> Sentence:
        """Makes a sentence of a list of words, or of a text that is trimmed as `trim` says."""
        if isinstance(content, list):
            return Sentence.from_words(content)
        if not isinstance(content, TrimmedCell):
            return Sentence.from_text(content)
        if not self._source.options.trim:
            return Sentence.from_text(content.original)
        if content.original[-1].isspace() and _CHAT_MARKER.search(content):
            self._source.doubt(
                "Some texts look like finished prompts, and lose the white space at their ends. "
                "Set `trim: false` to keep it."
            )
        return Sentence.from_text(str(content))

    def _refuse_list_of_texts(self, line: int, items: list[str]) -> None:
        """Refuses a list that holds whole texts, each of which would be taken for a word."""
        if sum(map(is_sentence, items)) > len(items) / 2:
            raise self._source.error(
                line,
                f"'{self._header[self._content]}' holds a list of texts, and not of words. If they "
                "are the turns of a conversation, give each as a `role` and a `content`. Otherwise "
                "join them, or set `word_column`.",
            )

    def _read_conversation(self, line: int, cell: Any) -> str:
        """Returns the text of a conversation, and refuses a column that mixes them with texts."""
        name = self._header[self._content]
        if not (self._holds_conversations and holds_messages(cell)):
            raise self._source.error(line, f"'{name}' holds conversations and other texts, mixed.")
        if self._columns.second is not None:
            raise self._source.error(line, "a conversation takes no `second_text_column`.")
        try:
            text = as_conversation(cell)
        except InputError as error:
            raise self._source.error(line, f"under '{name}', {error}") from None
        self._source.require_characters(line, text)
        return text

    def _add_document_and_split(self, sentence: Sentence, line: int, cells: list[Any]) -> None:
        """Sets the document, which may be empty, and the split, which must be a known one."""
        if self._columns.document is not None:
            sentence.document = str(cells[self._columns.document]) or None
        if self._columns.split is not None:
            name = str(self._checker.require_cell(line, cells, self._columns.split))
            column = column_key(self._header[self._columns.split])
            sentence.split = split_from_name(name) or split_from_flag(column, name)
            if sentence.split is None:
                raise self._source.error(
                    line,
                    f"the split '{name}' is not train, dev or test. True and false are read in a "
                    "column called is_test or is_train.",
                )

    def _add_labels(self, sentence: Sentence, line: int, cells: list[Any]) -> None:
        """Gives a list of labels to the words, and a single label to the sentence."""
        for name, positions in self._columns.labels.items():
            cell = cells[positions[0]]
            if isinstance(cell, list) and name not in self._joint_columns:
                if len(cell) != len(sentence.words):
                    raise self._source.error(
                        line, f"{len(sentence.words)} words but {len(cell)} values of '{name}'."
                    )
                column = self._label_columns[name]
                sentence.columns[name] = [column.value(line, item) for item in cell]
            else:
                label = self._read_label(line, cells, name)
                if label is not None:
                    sentence.labels[name] = label

    def _read_label(self, line: int, cells: list[Any], name: str) -> str | None:
        """Returns one label, which may be made of several columns, or None if it is skipped."""
        values = [cells[position] for position in self._columns.labels[name]]
        if list in map(type, values):
            raise self._source.error(line, f"'{name}' holds a list where one value is needed.")
        if name in self._joint_columns:
            return self._joint_columns[name].value(line, values)
        column = self._label_columns[name]
        if name in self._columns.means:
            numbers = [column.number(line, cell) for cell in values if not column.is_missing(cell)]
            if numbers:
                return repr(fmean(numbers))
        # A mean of no numbers comes here too, to be skipped or refused as any missing label is.
        return column.value(line, values[0])

    def _find_targets(
        self, sentence: Sentence, second: Sentence | None, line: int, cells: list[Any]
    ) -> list[Span]:
        """Returns the targets as characters of `sentence.whole_text`.

        In a conversation, they are looked for in the last message. In a pair of texts, the second
        target is looked for in the second text.
        """
        offset = last_message_start(sentence.text)
        context = Sentence.from_text(sentence.text[offset:]) if offset else sentence
        spans = []
        for index, column in enumerate(self._target_columns):
            if index == 1 and second is not None:
                context = second
                offset = len(sentence.text) + len(PAIR_SEPARATOR)
            cell = self._target_cell(line, cells, self._columns.targets[index])
            start, end = column.find_span(line, cell, context)
            spans.append((start + offset, end + offset))
        return spans

    def _target_cell(self, line: int, cells: list[Any], positions: list[int]) -> str:
        """Returns a target as one string. Columns for its start and its end give `4:9`."""
        parts = []
        for position in positions:
            cell = self._checker.require_cell(line, cells, position)
            parts.append(" ".join(cell) if isinstance(cell, list) else cell)
        return ":".join(parts)
