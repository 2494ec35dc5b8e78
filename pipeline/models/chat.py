"""A model's chat template, rendered so that the place of each message is known.

A conversation is rendered twice: as it is, and with a numbered *slot* in place of each *passage*
of the user's text. The second rendering shows which characters are the template's markup, and
which passages the template leaves out. The prompt is then cut into pieces along those lines.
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

# Some templates tell the model today's date, which would change the vectors daily. They get this
# date, which Llama 3's template gives where it has no clock.
_FIXED_DATE = date(2024, 7, 26)
_CLOCK_CALL = re.compile(r"""strftime_now\(\s*(["'])(?P<format>.*?)\1\s*\)""")
# A slot is a number between two characters that Unicode keeps out of all text.
_SLOT = re.compile("\ufdd0(\\d+)\ufdd1")
# By role, the tags that templates look for inside a message. No slot may hide them.
_CONTROL_TAGS = {
    "assistant": re.compile("(</?think>)"),
    "system": re.compile("(/(?:no_)?think\\b)"),
}
_END_OF_REASONING = "</think>"
_REASONING = "reasoning (`reasoning_content`, `thinking`, or what stands in <think> tags)"
_NAMES = "a speaker's `name`"
_CACHED_SKELETONS = 1024


class Piece(NamedTuple):
    """A part of a prompt.

    Attributes:
        text: Its characters.
        is_markup: Whether it is the template's. Only there are markers read as special tokens.
        start: Where it starts in the text that is pooled. None for a piece that is not pooled.
    """

    text: str
    is_markup: bool = False
    start: int | None = None


class _Passage(NamedTuple):
    """A stretch of the user's text, for which one slot stands.

    Attributes:
        text: Its characters.
        message: The index of its message.
        start: Where it starts in the message's content. None for one of its other fields.
        is_reasoning: Whether it is the assistant's reasoning, and not its answer.
    """

    text: str
    message: int
    start: int | None
    is_reasoning: bool


class _Skeleton(NamedTuple):
    """A prompt that was rendered with slots. One slot lies between each two strings of markup."""

    markup: list[str]
    slots: list[int]


def extract_chat_template(tokenizer: Any) -> Chat | None:
    """Takes the chat template from a transformers tokenizer, with a fixed date for its clock."""
    template = tokenizer.chat_template
    if isinstance(template, dict):
        template = template.get("default")
    if not template:
        return None
    template = _CLOCK_CALL.sub(lambda call: repr(_FIXED_DATE.strftime(call["format"])), template)
    special_tokens = tokenizer.special_tokens_map
    tokens = {name: token for name, token in special_tokens.items() if isinstance(token, str)}
    return Chat(template=template, tokens=tokens)


class ChatTemplate:
    """Renders conversations, and counts what the template leaves out of them.

    Args:
        chat: The model's template.
        arguments: The template's variables, such as `enable_thinking`.

    Attributes:
        left_out: How many conversations so far lost their reasoning, and how many a speaker's name.
    """

    def __init__(self, chat: Chat, arguments: Mapping[str, Any]) -> None:
        for name in arguments:
            if not re.search(rf"\b{re.escape(name)}\b", chat.template):
                raise InputError(
                    f"chat_template_kwargs: this model's chat template does not read '{name}'. "
                    "Check the name, or set it only for the models that do."
                )
        self.chat = chat
        self.arguments = arguments
        self.left_out: Counter[str] = Counter()
        # Conversations with the same roles look the same once they have slots.
        self._cached_skeleton = lru_cache(_CACHED_SKELETONS)(self._render_skeleton)

    def pieces(self, messages: Sequence[Message], start: int, system: str | None) -> list[Piece]:
        """Returns the prompt that `apply_chat_template` gives, cut into markup and text.

        Args:
            messages: The last one is the text that is pooled.
            start: Where its content starts in the text of the whole conversation.
            system: Is put first, unless the conversation opens with a system message.

        Raises:
            InputError: If the template refuses, leaves out, rewrites or repeats a message.
        """
        adds_system = False
        if system and messages[0].role != "system":
            messages = [Message("system", system), *messages]
            adds_system = True
        prompt = self._render(messages)
        slotted_messages, passages = _insert_slots(messages)
        skeleton = self._cached_skeleton(slotted_messages)
        shown = [passages[slot] for slot in skeleton.slots]
        self._check_omissions(messages, adds_system, passages, shown)

        texts = _match_passages(prompt, skeleton.markup, [passage.text for passage in shown])
        last = len(messages) - 1
        pooled = [item for item in shown if item.message == last and item.start is not None]
        is_each_once_in_order = pooled == sorted(set(pooled), key=lambda item: item.start or 0)
        content = messages[-1].content
        if texts is None or not pooled or not is_each_once_in_order:
            raise InputError(
                "The model's chat template rewrites or repeats a message, in the conversation "
                f"that ends {content[:60]!r}. Give finished prompts, with `template: raw`."
            )

        pieces = []
        previous_end = 0
        for markup, passage, text in zip(skeleton.markup[:-1], shown, texts, strict=True):
            if passage.start is None or passage not in pooled:
                pieces.append(Piece(markup, is_markup=True))
                pieces.append(Piece(text))
                continue
            # The template may have trimmed white space from the passage's start.
            text_start = passage.start + passage.text.index(text)
            skipped = content[previous_end:text_start]
            pieces.extend(_split_markup_at_tags(markup, skipped, start + previous_end))
            pieces.append(Piece(text, start=start + text_start))
            previous_end = text_start + len(text)
        pieces.append(Piece(skeleton.markup[-1], is_markup=True))
        return pieces

    def _check_omissions(
        self,
        messages: Sequence[Message],
        adds_system: bool,
        passages: list[_Passage],
        shown: list[_Passage],
    ) -> None:
        """Refuses a conversation if the template leaves out the content of a message.

        Templates leave out names and earlier reasoning by design, so those are only counted.

        Args:
            messages: The conversation, as it was rendered.
            adds_system: Whether its first message came from the option `system`.
            passages: All of its passages.
            shown: Those that the template rendered.
        """
        present = {(passage.message, passage.text) for passage in shown}
        omissions = set()
        for passage in passages:
            if (passage.message, passage.text) in present:
                continue
            if passage.is_reasoning:
                omissions.add(_REASONING)
            elif passage.start is None:
                omissions.add(_NAMES)
            else:
                name = _describe_message(messages, passage.message, adds_system)
                raise InputError(
                    f"The model's chat template leaves out {name} "
                    f"({passage.text.strip()[:60]!r}), in the conversation that ends "
                    f"{messages[-1].content[:60]!r}. The model would never see it. Move its text "
                    "to a message that the template keeps, or give finished prompts with "
                    "`template: raw`."
                )
        self.left_out.update(omissions)

    def _render_skeleton(self, slotted_messages: tuple[Message, ...]) -> _Skeleton:
        """Renders messages that hold slots, and splits the result at the slots."""
        parts = _SLOT.split(self._render(slotted_messages))
        return _Skeleton(markup=parts[::2], slots=[int(slot) for slot in parts[1::2]])

    def _render(self, messages: Sequence[Message]) -> str:
        """Renders a conversation. Unless the assistant spoke last, the prompt opens its turn."""
        # Imported here, so that tokenizing without a chat template starts without transformers.
        from transformers.utils.chat_template_utils import render_jinja_template

        conversation = [message.as_dict() for message in messages]
        variables = {**self.chat.tokens, **self.arguments}
        try:
            prompts, _ = render_jinja_template(
                [conversation],
                chat_template=self.chat.template,
                add_generation_prompt=messages[-1].role != "assistant",
                **variables,
            )
        except (TemplateError, TypeError, ValueError) as error:
            roles = ", ".join(message.role for message in messages)
            raise InputError(f"The model's chat template refuses {roles}: {error}") from None
        return str(prompts[0])


def _describe_message(messages: Sequence[Message], index: int, adds_system: bool) -> str:
    """Names a message for an error. The user's messages count from 1."""
    role = messages[index].role
    if not adds_system:
        return f"message {index + 1}, of the role '{role}'"
    if index == 0:
        return "the system prompt"
    return f"message {index}, of the role '{role}', which follows the prompt given as `system`"


def _insert_slots(messages: Sequence[Message]) -> tuple[tuple[Message, ...], list[_Passage]]:
    """Puts a slot in place of each passage that is more than white space.

    Returns:
        The messages with their slots, and the passages by the number of their slot.
    """
    passages: list[_Passage] = []

    def make_slot(passage: _Passage) -> str:
        if not passage.text.strip():
            return passage.text
        passages.append(passage)
        return f"\ufdd0{len(passages) - 1}\ufdd1"

    slotted_messages = []
    for index, message in enumerate(messages):
        fields = []
        for name, text in message.fields:
            passage = _Passage(text, index, start=None, is_reasoning=name in REASONING_FIELDS)
            fields.append((name, make_slot(passage)))
        content = ""
        for part in _split_content(message, index):
            content += part if isinstance(part, str) else make_slot(part)
        slotted_messages.append(Message(message.role, content, tuple(fields)))
    return tuple(slotted_messages), passages


def _split_content(message: Message, index: int) -> Iterator[_Passage | str]:
    """Yields a message's content in order: passages, and the control tags between them."""
    control_tags = _CONTROL_TAGS.get(message.role)
    parts = control_tags.split(message.content) if control_tags else [message.content]
    start = 0
    for number, text in enumerate(parts):
        is_tag = number % 2 == 1
        if is_tag:
            yield text
        else:
            yield _Passage(text, index, start, is_reasoning=_END_OF_REASONING in parts[number:])
        start += len(text)


def _split_markup_at_tags(markup: str, skipped: str, start: int) -> list[Piece]:
    """Cuts up the markup before a pooled passage, so that the message's tags are pooled too.

    Args:
        markup: All that lies between the slot of this passage and the slot before it.
        skipped: The message's content between the last pooled passage and this one.
        start: Where `skipped` starts in the text of the whole conversation.
    """
    tags = skipped.strip()
    if not tags or tags not in markup:
        return [Piece(markup, is_markup=True)]
    before, _, after = markup.rpartition(tags)
    return [
        Piece(before, is_markup=True),
        Piece(tags, is_markup=True, start=start + skipped.index(tags)),
        Piece(after, is_markup=True),
    ]


def _match_passages(prompt: str, markup: list[str], texts: list[str]) -> list[str] | None:
    """Finds what the prompt holds of each passage.

    Args:
        prompt: The conversation as it was really rendered.
        markup: What the skeleton has before, between and after the passages.
        texts: The passages as the user wrote them.

    Returns:
        The passages, less any white space that the template trimmed from their ends. None if
        the template changed them in any other way.
    """
    untrimmed = markup[0]
    for text, following in zip(texts, markup[1:], strict=True):
        untrimmed += text + following
    if prompt == untrimmed:
        return texts

    pattern = re.escape(markup[0])
    for text, following in zip(texts, markup[1:], strict=True):
        pattern += rf"(\s*{re.escape(text.strip())}\s*){re.escape(following)}"
    match = re.fullmatch(pattern, prompt)
    if match is None:
        return None
    trimmed = list(match.groups())
    # The pattern would also match white space that the template added.
    if all(part in text for part, text in zip(trimmed, texts, strict=True)):
        return trimmed
    return None
