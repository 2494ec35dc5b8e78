"""A model's chat template, rendered so that the place of each message is known."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

from jinja2 import TemplateError

from pipeline.errors import InputError
from pipeline.models.stored import Chat
from pipeline.store.conversation import Message

# Some templates tell the model today's date, which would change the vectors daily. This is the
# one that Llama 3's gives where it has no clock.
_DATE = date(2024, 7, 26)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_SLOT = re.compile("\ufdd0(\\d+)\ufdd1")


class Piece(NamedTuple):
    text: str
    is_markup: bool = False
    """Only in the template's own pieces are markers special tokens."""
    start: int | None = None
    """For the text that is pooled, where this piece starts in it."""


def chat_of(tokenizer: Any) -> Chat | None:
    template = tokenizer.chat_template
    template = template.get("default") if isinstance(template, dict) else template
    if not template:
        return None
    tokens = {k: v for k, v in tokenizer.special_tokens_map.items() if isinstance(v, str)}
    return Chat(template=_TODAY.sub(lambda m: repr(_DATE.strftime(m[2])), template), tokens=tokens)


class ChatTemplate:
    def __init__(self, chat: Chat) -> None:
        self.chat = chat
        self._skeletons: dict[tuple[str, ...], list[str]] = {}

    def pieces(self, messages: Sequence[Message], start: int) -> list[Piece]:
        """The last message is the pooled one, and its content starts at `start`."""
        prompt, roles = self._render(messages), tuple(role for role, _ in messages)
        if roles not in self._skeletons:
            empty = [Message(role, f"\ufdd0{at}\ufdd1") for at, role in enumerate(roles)]
            self._skeletons[roles] = _SLOT.split(self._render(empty))
        parts = self._skeletons[roles]
        slots = [int(slot) for slot in parts[1::2]]
        contents = _as_rendered(prompt, parts[::2], [messages[at].content for at in slots])
        if contents is None or slots.count(last := len(messages) - 1) != 1:
            raise InputError(
                f"The model's chat template rewrites or leaves out a message, in the conversation "
                f"that ends {messages[-1].content[:60]!r}. Give finished prompts, with "
                "`template: raw`."
            )
        pieces = [Piece(parts[0], is_markup=True)]
        for slot, kept, markup in zip(slots, contents, parts[2::2], strict=True):
            place = start + messages[last].content.index(kept) if slot == last else None
            pieces += [Piece(kept, start=place), Piece(markup, is_markup=True)]
        return pieces

    def _render(self, messages: Sequence[Message]) -> str:
        # Here, so that tokenizing without a chat template starts without transformers.
        from transformers.utils.chat_template_utils import render_jinja_template

        try:
            (prompt,), _ = render_jinja_template(
                [[message._asdict() for message in messages]],
                chat_template=self.chat.template,
                add_generation_prompt=messages[-1].role != "assistant",
                **self.chat.tokens,
            )
        except TemplateError as error:
            roles = ", ".join(role for role, _ in messages)
            raise InputError(f"The model's chat template refuses {roles}: {error}") from None
        return str(prompt)


def _as_rendered(prompt: str, markup: list[str], contents: list[str]) -> list[str] | None:
    """What the prompt holds of each message, if that is all but some white space at its ends."""
    pairs = list(zip(contents, markup[1:], strict=True))
    if prompt == markup[0] + "".join(content + after for content, after in pairs):
        return contents
    pattern = "".join(
        rf"(\s*{re.escape(own.strip())}\s*){re.escape(after)}" for own, after in pairs
    )
    match = re.fullmatch(re.escape(markup[0]) + pattern, prompt)
    kept = match.groups() if match else ()
    return list(kept) if kept and all(map(str.__contains__, contents, kept)) else None
