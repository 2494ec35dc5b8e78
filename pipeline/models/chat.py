"""A model's chat template, rendered so that the place of each message is known.

A conversation is rendered twice: as it is, and with a numbered slot in place of each passage of
the user's text. The second shows what is the template's own, and which passages it leaves out.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

from jinja2 import TemplateError

from pipeline.errors import InputError
from pipeline.models.stored import Chat
from pipeline.store.conversation import REASONING_FIELDS, Message

# Some templates tell the model today's date, which would change the vectors daily. This is the
# one that Llama 3's gives where it has no clock.
_DATE = date(2024, 7, 26)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_SLOT = re.compile("\ufdd0(\\d+)\ufdd1")
# By role, what templates look for inside a message. No slot may hide it from them.
_CONTROLS = {"assistant": re.compile("(</?think>)"), "system": re.compile("(/(?:no_)?think\\b)")}
_END_OF_THOUGHT = "</think>"
_REASONING = "reasoning (`reasoning_content`, `thinking`, or what stands in <think> tags)"
_NAMES = "a speaker's `name`"
_SKELETONS_KEPT = 1024
_ADVICE = "Give finished prompts, with `template: raw`."


class Piece(NamedTuple):
    text: str
    is_markup: bool = False
    """Only in the template's own pieces are markers special tokens."""
    start: int | None = None
    """For the text that is pooled, where this piece starts in it."""


class _Passage(NamedTuple):
    """A stretch of the user's text, for which one slot stands."""

    text: str
    message: int
    start: int | None
    """In the message's content. None for one of its other fields."""
    is_reasoning: bool


def chat_of(tokenizer: Any) -> Chat | None:
    template = tokenizer.chat_template
    template = template.get("default") if isinstance(template, dict) else template
    if not template:
        return None
    tokens = {k: v for k, v in tokenizer.special_tokens_map.items() if isinstance(v, str)}
    return Chat(template=_TODAY.sub(lambda m: repr(_DATE.strftime(m[2])), template), tokens=tokens)


class ChatTemplate:
    def __init__(self, chat: Chat, arguments: Mapping[str, Any]) -> None:
        """`arguments` are the template's own, such as `enable_thinking`."""
        for name in arguments:
            if not re.search(rf"\b{re.escape(name)}\b", chat.template):
                raise InputError(
                    f"chat_template_kwargs: this model's chat template does not read '{name}'. "
                    "Check the name, or set it only for the models that do."
                )
        self.chat, self.arguments = chat, arguments
        self.left_out: Counter[str] = Counter()
        """How many conversations so far lost their reasoning, and how many a speaker's name."""
        self._skeleton = lru_cache(_SKELETONS_KEPT)(
            lambda slotted: _SLOT.split(self._render(slotted))
        )

    def pieces(self, messages: Sequence[Message], start: int, system: str | None) -> list[Piece]:
        """The prompt that `apply_chat_template` gives, cut into markup and text.

        Args:
            messages: The last one is the text that is pooled.
            start: Where its content starts in the text of the whole conversation.
            system: Is put first, unless the conversation opens with a system message.
        """
        added = [Message("system", system)] if system and messages[0].role != "system" else []
        messages = [*added, *messages]
        prompt = self._render(messages)
        slotted, passages = _with_slots(messages)
        skeleton = self._skeleton(slotted)
        markup = skeleton[::2]
        shown = [passages[int(slot)] for slot in skeleton[1::2]]
        self._require_every_message(messages, len(added), passages, shown)

        kept = _as_rendered(prompt, markup, [passage.text for passage in shown])
        pooled = [p for p in shown if p.message == len(messages) - 1 and p.start is not None]
        if kept is None or not pooled or pooled != sorted(set(pooled), key=lambda p: p.start or 0):
            raise InputError(
                "The model's chat template rewrites or repeats a message, in the conversation "
                f"that ends {messages[-1].content[:60]!r}. {_ADVICE}"
            )
        pieces = []
        end = 0
        for before, passage, text in zip(markup, shown, kept, strict=False):
            if passage.start is None or passage not in pooled:
                pieces += [Piece(before, is_markup=True), Piece(text)]
                continue
            place = passage.start + passage.text.index(text)
            pieces += _around_tags(before, messages[-1].content[end:place], start + end)
            pieces.append(Piece(text, start=start + place))
            end = place + len(text)
        return [*pieces, Piece(markup[-1], is_markup=True)]

    def _require_every_message(
        self,
        messages: Sequence[Message],
        added: int,
        passages: list[_Passage],
        shown: list[_Passage],
    ) -> None:
        """Templates leave out names and earlier reasoning by design, so those are only counted."""
        present = {(passage.message, passage.text) for passage in shown}
        lost = [passage for passage in passages if (passage.message, passage.text) not in present]
        for passage in lost:
            if passage.start is None or passage.is_reasoning:
                continue
            role = messages[passage.message].role
            name = f"message {passage.message + 1 - added}, of the role '{role}'"
            if added and passage.message >= added:
                name += ", which follows the prompt given as `system`"
            raise InputError(
                "The model's chat template leaves out "
                f"{'the system prompt' if passage.message < added else name} "
                f"({passage.text.strip()[:60]!r}), in the conversation that ends "
                f"{messages[-1].content[:60]!r}. The model would never see it. Move its text to "
                "a message that the template keeps, or give finished prompts with `template: raw`."
            )
        self.left_out.update({_REASONING if passage.is_reasoning else _NAMES for passage in lost})

    def _render(self, messages: Sequence[Message]) -> str:
        # Here, so that tokenizing without a chat template starts without transformers.
        from transformers.utils.chat_template_utils import render_jinja_template

        try:
            (prompt,), _ = render_jinja_template(
                [[message.as_dict() for message in messages]],
                chat_template=self.chat.template,
                add_generation_prompt=messages[-1].role != "assistant",
                **{**self.chat.tokens, **self.arguments},
            )
        except (TemplateError, TypeError, ValueError) as error:
            roles = ", ".join(message.role for message in messages)
            raise InputError(f"The model's chat template refuses {roles}: {error}") from None
        return str(prompt)


def _with_slots(messages: Sequence[Message]) -> tuple[tuple[Message, ...], list[_Passage]]:
    """The messages with a slot in place of each passage, and the passages by their slot."""
    passages: list[_Passage] = []

    def slot(passage: _Passage) -> str:
        if not passage.text.strip():
            return passage.text
        passages.append(passage)
        return f"\ufdd0{len(passages) - 1}\ufdd1"

    slotted = []
    for index, message in enumerate(messages):
        fields = tuple(
            (name, slot(_Passage(text, index, None, name in REASONING_FIELDS)))
            for name, text in message.fields
        )
        content = (part if isinstance(part, str) else slot(part) for part in _parts(message, index))
        slotted.append(Message(message.role, "".join(content), fields))
    return tuple(slotted), passages


def _parts(message: Message, index: int) -> Iterator[_Passage | str]:
    """Its content in order: passages, and the controls between them."""
    controls = _CONTROLS.get(message.role)
    parts = controls.split(message.content) if controls else [message.content]
    start = 0
    for number, text in enumerate(parts):
        is_reasoning = _END_OF_THOUGHT in parts[number:]
        yield text if number % 2 else _Passage(text, index, start, is_reasoning)
        start += len(text)


def _around_tags(markup: str, skipped: str, start: int) -> list[Piece]:
    """The markup before a pooled passage. Tags in it that the message holds are pooled too.

    `skipped` is the message's content since the last pooled passage, and begins at `start`.
    """
    tags = skipped.strip()
    if not tags or tags not in markup:
        return [Piece(markup, is_markup=True)]
    before, _, after = markup.rpartition(tags)
    pooled = Piece(tags, is_markup=True, start=start + skipped.index(tags))
    return [Piece(before, is_markup=True), pooled, Piece(after, is_markup=True)]


def _as_rendered(prompt: str, markup: list[str], texts: list[str]) -> list[str] | None:
    """What the prompt holds of each passage, if that is all but some white space at its ends."""
    pairs = list(zip(texts, markup[1:], strict=True))
    if prompt == markup[0] + "".join(text + after for text, after in pairs):
        return texts
    pattern = "".join(
        rf"(\s*{re.escape(text.strip())}\s*){re.escape(after)}" for text, after in pairs
    )
    match = re.fullmatch(re.escape(markup[0]) + pattern, prompt)
    kept = match.groups() if match else ()
    return list(kept) if kept and all(map(str.__contains__, texts, kept)) else None
