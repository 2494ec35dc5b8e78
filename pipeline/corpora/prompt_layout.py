"""Finds the columns of a table that together make one text: a system prompt, a prompt, an answer.

The standard layouts need no option: prompt and completion, chosen and rejected, Alpaca's
instruction, input and output, and messages beside a column of system prompts or of tools.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from pipeline.corpora.cells import by_column, holds_numbers, holds_sentences
from pipeline.corpora.column_lookup import ColumnLookup
from pipeline.corpora.column_names import (
    CONVERSATION_NAMES,
    LABEL,
    LOOSE_PAIRS,
    MINIMAL_PAIRS,
    PREFERENCE_PAIR,
    PROMPT_NAMES,
    RESPONSE_NAMES,
    SYSTEM_NAMES,
    USUAL_NAMES,
    column_key,
    names_words_or_text,
)
from pipeline.corpora.labels import MAX_INTEGER_CLASSES
from pipeline.corpora.message_forms import standard_messages
from pipeline.corpora.messages import as_message_list, parse_items
from pipeline.corpora.settings import PromptOptions, ReadOptions
from pipeline.errors import InputError
from pipeline.store.conversation import TOOLS

# In Alpaca's and Dolly's layouts, one of these goes on from the instruction. It may be empty.
_INSTRUCTION_INPUTS = ("input", "context")
# A column called `system` may hold the names of systems, such as "baseline" or "GPT-4 Turbo".
_NAME_OF_SYSTEM = re.compile(r"[\w./:+-]*\w|(?=.*\d)([\w./:+-]+ ){1,2}[\w.+-]*\w", re.ASCII)
_ALL_NAMES = {*PROMPT_NAMES, *SYSTEM_NAMES, *PREFERENCE_PAIR, *CONVERSATION_NAMES, TOOLS}


class PromptLayout(NamedTuple):
    """The positions of the columns that make a text, in the order in which the model reads them."""

    system: int | None
    tools: int | None
    prompts: list[int]
    answers: list[int]
    """None of them, one, or a good and a bad one."""

    @property
    def positions(self) -> list[int]:
        """All of them."""
        optional = [position for position in (self.system, self.tools) if position is not None]
        return [*optional, *self.prompts, *self.answers]


def may_have_layout(header: Sequence[str], options: ReadOptions) -> bool:
    """Tells from the names alone whether a table is worth a closer look."""
    if options.prompt_column is not None:
        return bool(options.prompt_column or options.system_column)
    if options.response_column or options.system_column:
        return True
    if options.good_column and options.text_column:
        return True
    return not _ALL_NAMES.isdisjoint(map(column_key, header))


def find_layout(
    header: Sequence[str], sample: Sequence[Sequence[Any]], options: ReadOptions
) -> PromptLayout | None:
    """Finds the columns by the options, or else by their names and their first cells.

    Args:
        header: Each column's name.
        sample: The first rows, as the file has them and as wide as the header.
        options: The user's options for reading.

    Returns:
        None if the table's texts are whole as they stand.

    Raises:
        InputError: If an option names no column, or there is no prompt for an answer.
    """
    finder = _Finder(header, sample, options)
    is_unanswered = isinstance(options, PromptOptions)
    answers = [] if is_unanswered else finder.named_answers()
    prompts = finder.prompts(has_answers=bool(answers))
    if not prompts and (options.response_column or (options.system_column and not answers)):
        raise InputError(
            f"no column is clearly the prompt. {finder.lookup.listing} Set `prompt_column`."
        )
    if not prompts and not answers:
        return None
    if is_unanswered:
        return PromptLayout(finder.system(), finder.tools(), prompts, [])
    answers = answers or finder.response(prompts)
    layout = PromptLayout(finder.system(), finder.tools(), prompts, answers)
    is_one_column = len(layout.positions) == 1
    return None if is_one_column and not options.prompt_column else layout


class _Finder:
    """Looks for each part of a layout. A column that any option names is never found by name."""

    def __init__(
        self, header: Sequence[str], sample: Sequence[Sequence[Any]], options: ReadOptions
    ) -> None:
        self.lookup = ColumnLookup(header, by_column(sample, len(header)), options)
        self._rows = sample
        self._options = options
        self._named_keys = {column_key(name) for name in options.named_columns()}
        self._has_text = bool(options.text_column or options.word_column)
        self._has_text |= names_words_or_text(header)

    def named_answers(self) -> list[int]:
        """Returns the answer that an option names, or a good and a bad one, or none."""
        options = self._options
        if options.response_column:
            return [self.lookup.position(options.response_column, "response_column")]
        if options.good_column and options.bad_column:
            good = self.lookup.position(options.good_column, "good_column")
            return [good, self.lookup.position(options.bad_column, "bad_column")]
        if self._has_text and not options.prompt_column:
            return []
        for names in (*MINIMAL_PAIRS, *LOOSE_PAIRS):
            positions = self._by_name(names)
            if len(positions) == 2 and not holds_numbers(self.lookup.sample[positions[0]]):
                return positions
        return []

    def prompts(self, has_answers: bool) -> list[int]:
        """Returns the columns that make the prompt, or none."""
        options = self._options
        if options.prompt_column:
            return [self.lookup.position(name, "prompt_column") for name in options.prompt_column]
        if options.word_column or options.second_text_column:
            return []
        is_asked_for = bool(options.system_column or options.response_column)
        if options.text_column:
            texts = [self.lookup.position(options.text_column, "text_column")]
            is_asked_for |= has_answers
        else:
            texts = self._by_name(USUAL_NAMES["text"])[:1]
        if texts and (is_asked_for or self._holds_messages(texts[0])):
            return texts
        if self._has_text and not has_answers:
            return []

        conversations = filter(self._holds_messages, self._by_name(CONVERSATION_NAMES))
        candidates = [*self._by_name(PROMPT_NAMES), *conversations]
        # Beside whole conversations, a column of prompts only repeats their first message.
        if not has_answers and not self._by_name(RESPONSE_NAMES):
            candidates.sort(key=lambda position: not self._holds_messages(position))
        prompts = candidates[:1]
        if prompts and self.lookup.keys[prompts[0]] == "instruction":
            prompts += self._by_name(_INSTRUCTION_INPUTS)[:1]
        if prompts and not self._holds_messages(prompts[0]):
            prompts[:0] = filter(self._holds_messages, self._by_name(["history"]))
        return prompts

    def response(self, prompts: list[int]) -> list[int]:
        """Returns the column that has a usual name and holds answers and not labels, or none."""
        if self._options.text_column or self._ends_in_an_answer(prompts[-1]):
            return []
        has_other_label = bool(self._options.label_columns or self._options.joint_labels)
        has_other_label |= any(map(LABEL.fullmatch, self.lookup.keys))
        for position in self._by_name(RESPONSE_NAMES):
            cells = self.lookup.sample[position]
            if self._holds_messages(position):
                return [position]
            if not cells or any(isinstance(row[position], list | dict) for row in self._rows):
                continue
            # Beside messages, or with few values, an `answer` is the right one or the label.
            is_called_answer = self.lookup.keys[position] == "answer"
            if is_called_answer and self._holds_messages(prompts[-1]):
                continue
            is_varied = len(set(cells)) > min(MAX_INTEGER_CLASSES, len(cells) - 1)
            is_text = is_varied and not is_called_answer and not holds_numbers(cells)
            if is_text or has_other_label or holds_sentences(cells):
                return [position]
        return []

    def system(self) -> int | None:
        """Returns the column of system prompts. `system` may also hold the names of systems."""
        if self._options.system_column:
            return self.lookup.position(self._options.system_column, "system_column")
        for position in self._by_name(SYSTEM_NAMES):
            cells = self.lookup.sample[position]
            is_ambiguous = self.lookup.keys[position] == "system"
            if not (is_ambiguous and cells and all(map(_NAME_OF_SYSTEM.fullmatch, cells))):
                return position
        return None

    def tools(self) -> int | None:
        """Returns the column of tools, unless it holds only their names."""
        for position in self._by_name([TOOLS, "functions"]):
            if all(cell == "[]" or "{" in cell for cell in self.lookup.sample[position]):
                return position
        return None

    def _by_name(self, names: Sequence[str]) -> list[int]:
        """Returns the columns that have these names, in that order."""
        keys = self.lookup.keys
        return [keys.index(name) for name in names if name in keys and name not in self._named_keys]

    def _holds_messages(self, position: int) -> bool:
        return any(as_message_list(row[position]) for row in self._rows)

    def _ends_in_an_answer(self, position: int) -> bool:
        """Tells whether the first row has messages there, of which the assistant's is the last."""
        messages = as_message_list(self._rows[0][position])
        try:
            parsed = standard_messages(parse_items(messages or []))
        except InputError:
            # Reading the row will refuse it, and name its line.
            return False
        return bool(parsed) and parsed[-1].role == "assistant"
