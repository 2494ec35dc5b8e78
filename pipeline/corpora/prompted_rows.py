"""Joins the columns that `prompt_layout.py` finds into one text or conversation for each answer.

The table is rewritten as an ordinary one, whose column of texts holds what was joined. With a good
and a bad answer there are two such columns, which `minimal_pairs.py` then reads.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import Any

from pipeline.corpora.cells import ErrorCell, Row, cell_text
from pipeline.corpora.column_names import PROMPT_COLUMN, column_key
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.header import filled_rows
from pipeline.corpora.message_forms import conversation_text, standard_messages
from pipeline.corpora.messages import as_message_list, parse_items
from pipeline.corpora.minimal_pairs import PairOptions
from pipeline.corpora.prompt_layout import find_layout, may_have_layout
from pipeline.errors import InputError
from pipeline.store.conversation import TOOLS

_SAMPLE_ROWS = 200
_SENTENCE_END = re.compile(r"""[.?!。？！]["'”’)]*$""")
# Anthropic's HH-RLHF (Bai et al. 2022) writes a conversation as one text with these before turns.
_SPEAKER = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant):")

_Messages = list[dict[str, Any]]


class PromptedRows:
    """Joins each row's prompt and answer. A table without such columns is unchanged.

    Attributes:
        header: The names of the columns of `rows`.
        rows: The rows, which can be read once.
        has_prompts: Whether the texts were joined, so that several may share their prompt.
    """

    def __init__(self, source: SourceFile, header: list[str], rows: Iterable[Row]) -> None:
        self.header = header
        self.rows = rows
        self.has_prompts = False
        if not may_have_layout(header, source.options):
            return
        self._source = source
        self._names = header
        whole_rows = self._whole_rows(rows)
        first_rows = list(islice(whole_rows, _SAMPLE_ROWS))
        self.rows = chain(first_rows, whole_rows)
        sample = [cells for _, cells in first_rows]
        try:
            layout = find_layout(header, sample, source.options) if sample else None
        except InputError as error:
            raise source.error(None, str(error)) from None
        if layout is None:
            return

        self._layout = layout
        self._as_messages = self._makes_conversations(sample)
        self._others = [index for index in range(len(header)) if index not in layout.positions]
        self.has_prompts = bool(layout.prompts) or self._as_messages
        self._rewrite_header()
        self.rows = map(self._join_row, self.rows)

    def _whole_rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yields the rows of data, each at least as wide as the header."""
        keys = [column_key(name) for name in self._names]
        for line, cells in filled_rows(self._source, rows):
            repeats_header = cells[:1] == self._names[:1] and list(map(column_key, cells)) == keys
            if not repeats_header:
                yield line, cells + [""] * (len(keys) - len(cells))

    def _makes_conversations(self, sample: Sequence[Sequence[Any]]) -> bool:
        """Decides between conversations and plain texts, for the whole table."""
        layout = self._layout
        options = self._source.options
        for position in (*layout.prompts, *layout.answers):
            if any(_is_structured(cells[position]) for cells in sample):
                return True
        if options.prompt_as != "auto":
            return options.prompt_as == "message"
        if isinstance(options, PairOptions):
            # Pairs are scored without a chat template.
            return False
        opening = cell_text(sample[0][[*layout.prompts, *layout.answers][0]])
        has_system = layout.system is not None and any(cells[layout.system] for cells in sample)
        if _is_transcript(opening) or has_system or layout.tools is not None:
            return True
        if not (layout.prompts and layout.answers):
            return False
        continued = [_continues(self._prompt(cells), cells[layout.answers[0]]) for cells in sample]
        return sum(continued) <= len(sample) / 2

    def _rewrite_header(self) -> None:
        """Names the joined columns, makes the options point at them, and says what was joined."""
        layout = self._layout
        names = [self._names[position] for position in layout.positions]
        changes: dict[str, str | None] = {"text_column": " + ".join(names)}
        joined_names = [" + ".join(names)]
        if len(layout.answers) == 2:
            joined_names = names[-2:]
            changes = {"text_column": None, "good_column": names[-2], "bad_column": names[-1]}
            names = [*names[:-2], "each answer"]
        self._source.options = self._source.options.model_copy(update=changes)
        self.header = [*joined_names, PROMPT_COLUMN, *(self._names[i] for i in self._others)]
        if len(names) > 1:
            result = "conversation" if self._as_messages else "text"
            self._source.note(f"Joined into one {result}: {', '.join(names)}. See `prompt_as`.")

    def _join_row(self, row: Row) -> Row:
        """Replaces the layout's cells by what they make, followed by the prompt alone."""
        line, cells = row
        try:
            for position in self._layout.positions:
                if isinstance(cells[position], ErrorCell):
                    code = cells[position].code
                    raise InputError(f"the cell under '{self._names[position]}' is {code}.")
            join = self._conversation if self._as_messages else self._text
            answers: list[int | None] = [*self._layout.answers] or [None]
            joined = [join(cells, answer) for answer in answers]
            prompt = "" if self._as_messages else self._prompt(cells).strip()
        except InputError as error:
            raise self._source.error(line, str(error)) from None
        # Cells beyond the header are passed on, so that the row is refused as any other is.
        others = [cells[position] for position in self._others] + cells[len(self._names) :]
        return line, [*joined, prompt, *others]

    def _cell(self, cells: Sequence[Any], position: int) -> str:
        """Returns a cell's text with the white space at its ends."""
        cell = cells[position]
        if cell == []:
            return ""
        if isinstance(cell, list | dict):
            raise InputError(f"'{self._names[position]}' holds neither text nor messages.")
        return cell if isinstance(cell, str) else cell_text(cell)

    def _trimmed(self, text: str) -> str:
        return cell_text(text) if self._source.options.trim else text

    def _prompt(self, cells: Sequence[Any], positions: Iterable[int] | None = None) -> str:
        """Joins the prompt's cells by blank lines. The last keeps the white space at its end."""
        parts = [self._cell(cells, position) for position in positions or self._layout.prompts]
        *earlier, last = [part for part in parts if part.strip()] or [""]
        return "\n\n".join([*map(self._trimmed, earlier), last])

    def _require_filled(self, cells: Sequence[Any], positions: Sequence[int]) -> None:
        """Refuses a row in which all of these cells are empty."""
        if positions and not any(cell_text(cells[position]) for position in positions):
            raise InputError(f"the cell under '{self._names[positions[0]]}' is empty.")

    def _text(self, cells: Sequence[Any], answer: int | None) -> str:
        """Joins a row into a plain text, in which the answer goes on from the prompt."""
        self._require_filled(cells, self._layout.prompts)
        text = self._prompt(cells)
        if answer is not None:
            self._require_filled(cells, [answer])
            text = _with_continuation(text, self._cell(cells, answer))
        system = self._layout.system
        if system is not None and cell_text(cells[system]):
            text = f"{self._trimmed(self._cell(cells, system))}\n\n{text}"
        return text

    def _conversation(self, cells: Sequence[Any], answer: int | None) -> str:
        """Joins a row into a conversation."""
        layout = self._layout
        messages: _Messages = []
        if layout.prompts:
            self._require_filled(cells, layout.prompts)
            runs = groupby(layout.prompts, lambda position: _is_structured(cells[position]))
            for is_structured, positions in runs:
                if is_structured:
                    for position in positions:
                        messages += self._messages(cells, position, "user")
                else:
                    messages += self._text_as_messages(self._prompt(cells, positions), "user")
        if answer is not None:
            self._require_filled(cells, [answer])
            messages = _with_answer(messages, self._messages(cells, answer, "assistant"))
        if layout.system is not None:
            messages = _with_answer(self._messages(cells, layout.system, "system"), messages)
        try:
            if layout.tools is not None and cell_text(cells[layout.tools]):
                messages[0][TOOLS] = parse_items(cells[layout.tools])
            return conversation_text(messages)
        except InputError as error:
            names = " and ".join(f"'{self._names[position]}'" for position in layout.positions)
            raise InputError(f"under {names}, {error}") from None

    def _messages(self, cells: Sequence[Any], position: int, role: str) -> _Messages:
        """Reads a cell's messages. Plain text or typed parts are one message of this role."""
        cell = cells[position]
        if not _is_structured(cell):
            return self._text_as_messages(self._cell(cells, position), role)
        messages = as_message_list(cell) or [{"role": role, "content": cell}]
        try:
            parsed = standard_messages(parse_items(messages))
        except InputError as error:
            raise InputError(f"under '{self._names[position]}', {error}") from None
        return [{"role": m.role, "content": m.content, **dict(m.fields)} for m in parsed]

    def _text_as_messages(self, text: str, role: str) -> _Messages:
        """Makes a message of a text, or several of a transcript. An empty text gives none."""
        if not _is_transcript(text):
            return [{"role": role, "content": self._trimmed(text)}] if text.strip() else []
        _, *parts = _SPEAKER.split(text)
        messages = []
        for speaker, content in zip(parts[::2], parts[1::2], strict=True):
            speaker_role = "user" if speaker == "Human" else "assistant"
            messages.append({"role": speaker_role, "content": cell_text(content)})
        # A prompt in this form ends by opening the assistant's turn.
        is_open = role == "user" and not messages[-1]["content"]
        return messages[:-1] if is_open else messages


def _is_structured(cell: Any) -> bool:
    """Tells whether a cell holds messages, or the typed parts of one."""
    has_parts = isinstance(cell, list) and bool(cell) and isinstance(cell[0], dict)
    return has_parts or bool(as_message_list(cell))


def _is_transcript(text: str) -> bool:
    return text.lstrip().startswith("Human:") and "\n\nAssistant:" in text


def _continues(prompt: str, answer: Any) -> bool:
    """Tells whether an answer seems to finish the prompt's sentence, and not to reply to it."""
    if _SENTENCE_END.search(prompt.rstrip()[-8:]) or not isinstance(answer, str):
        return False
    return prompt[-1:].isspace() or answer[:1].isspace() or answer[:1].islower()


def _with_continuation(prompt: str, answer: str) -> str:
    """Puts the prompt before an answer, unless that already begins with it."""
    start = prompt.strip()
    rest = answer.lstrip().removeprefix(start)
    if not start or (rest != answer.lstrip() and not rest[:1].isalnum()):
        return answer
    needs_space = not (prompt[-1].isspace() or answer[0].isspace() or answer[0] in ".,;:!?")
    return f"{prompt} {answer}" if needs_space else prompt + answer


def _with_answer(earlier: _Messages, later: _Messages) -> _Messages:
    """Puts messages before others. Those may be the whole conversation, and so repeat them."""
    repeated = {(message["role"], message["content"].strip()) for message in later[:-1]}
    new = [m for m in earlier if (m["role"], m["content"].strip()) not in repeated]
    if len(new) == len(earlier) or any(message["role"] == "user" for message in new):
        return earlier + later
    return [message for message in new if message["role"] != "assistant"] + later
