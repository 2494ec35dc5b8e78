"""A model's chat template, rendered so that the place of each message is known.

A conversation is rendered twice: as it is, and with a numbered *slot* in place of each *passage*
of the user's text. The second rendering shows which characters are the template's markup, and
which passages the template leaves out. The prompt is then cut into pieces along those lines.
Tool calls get no slot, and `tool_calls.py` finds them in the markup.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

from jinja2 import TemplateError

from pipeline.errors import InputError
from pipeline.models.stored import Chat
from pipeline.models.text_in_prompt import Piece
from pipeline.models.tool_calls import (
    RenderedCalls,
    calling_messages,
    find_calls,
    shown_messages,
    with_placeholders,
)
from pipeline.models.turns import chosen_turns
from pipeline.store.conversation import REASONING_FIELDS, TOOLS, Message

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
_TOOLS = "the list of `tools`"
_CACHED_SKELETONS = 1024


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
        left_out: How many conversations so far lost their reasoning, a name or their tools.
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

    def pieces(
        self,
        messages: Sequence[Message],
        starts: Sequence[int],
        system: str | None,
        turns: str | None = None,
    ) -> list[Piece]:
        """Returns the prompt that `apply_chat_template` gives, cut into markup and text.

        Args:
            messages: The conversation.
            starts: Where each one's content starts in the text of the whole conversation.
            system: Is put first, unless the conversation opens with a system message.
            turns: The role whose messages are pooled, or None for the last message.

        Raises:
            InputError: If the template refuses, leaves out, rewrites or repeats a message, or the
                conversation has no turn of that role.
        """
        adds_system = False
        if system and messages[0].role != "system":
            messages = [Message("system", system), *messages]
            starts = [0, *starts]
            adds_system = True
        pooled_starts = {index: starts[index] for index in chosen_turns(messages, turns)}
        prompt = self._render(messages)
        slotted_messages, passages = _insert_slots(messages)
        skeleton = self._cached_skeleton(slotted_messages)
        shown = [passages[slot] for slot in skeleton.slots]
        self._check_omissions(messages, adds_system, passages, shown)
        calls = self._find_calls(messages, adds_system, slotted_messages, skeleton)

        texts = _match_passages(prompt, skeleton.markup, shown, messages)
        pooled = [item for item in shown if item.message in pooled_starts]
        places = [(item.message, item.start) for item in pooled if item.start is not None]
        has_pooled_calls = any(call.message in pooled_starts for call in calls.values())
        if texts is None or places != sorted(set(places)) or not (places or has_pooled_calls):
            raise InputError(
                "The model's chat template rewrites or repeats a message, in the conversation "
                f"that ends {messages[-1].content[:60]!r}. Give finished prompts, with "
                "`template: raw`."
            )

        cutter = _Cutter(messages, pooled_starts)
        for index, (passage, text) in enumerate(zip(shown, texts, strict=True)):
            markup = cutter.add_calls(skeleton.markup[index], calls.get(index))
            cutter.add_passage(markup, passage, text)
        markup = cutter.add_calls(skeleton.markup[-1], calls.get(len(shown)))
        return [*cutter.pieces, Piece(markup, is_markup=True)]

    def _find_calls(
        self,
        messages: Sequence[Message],
        adds_system: bool,
        slotted_messages: tuple[Message, ...],
        skeleton: _Skeleton,
    ) -> dict[int, RenderedCalls]:
        """Finds the tool calls in the skeleton's markup, and refuses a template that drops any."""
        callers = calling_messages(messages)
        if not callers:
            return {}
        placeholder_markup = self._cached_skeleton(with_placeholders(slotted_messages)).markup
        missing = set(callers) - shown_messages(placeholder_markup)
        if missing:
            name = _describe_message(messages, min(missing), adds_system)
            raise InputError(
                f"The model's chat template leaves out the tool calls of {name}, in the "
                f"conversation that ends {messages[-1].content[:60]!r}. The model would never see "
                "them. Use a model that was trained for tools, or write the calls into the text."
            )
        return find_calls(skeleton.markup, placeholder_markup)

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
        if _tools_of(messages) and not re.search(rf"\b{TOOLS}\b", self.chat.template):
            omissions.add(_TOOLS)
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
        variables[TOOLS] = _tools_of(messages) or variables.get(TOOLS)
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


class _Cutter:
    """Cuts a prompt into pieces, from its start on.

    Args:
        messages: The conversation.
        pooled_starts: By the index of each message that is pooled, where its content starts in the
            text of the whole conversation.
    """

    def __init__(self, messages: Sequence[Message], pooled_starts: Mapping[int, int]) -> None:
        self.pieces: list[Piece] = []
        self._messages = messages
        self._pooled_starts = pooled_starts
        self._content_used: Counter[int] = Counter()

    def add_calls(self, markup: str, calls: RenderedCalls | None) -> str:
        """Adds the markup up to the end of any calls in it that are pooled. Returns the rest."""
        if calls is None or calls.message not in self._pooled_starts:
            return markup
        place = self._pooled_starts[calls.message] + self._content_used[calls.message]
        text = markup[calls.start : calls.end]
        self.pieces.append(Piece(markup[: calls.start], is_markup=True))
        self.pieces.append(Piece(text, True, place, calls.message, is_verbatim=False))
        return markup[calls.end :]

    def add_passage(self, markup: str, passage: _Passage, text: str) -> None:
        """Adds the markup before a passage, and `text`, which is what the prompt holds of it."""
        message = passage.message
        if passage.start is None or message not in self._pooled_starts:
            self.pieces += [Piece(markup, is_markup=True), Piece(text)]
            return
        start = self._pooled_starts[message]
        if text not in passage.text:
            escaped = Piece(text, start=start, part=message, is_verbatim=False)
            self.pieces += [Piece(markup, is_markup=True), escaped]
            return
        # The template may have trimmed white space from the passage's start.
        text_start = passage.start + passage.text.index(text)
        used = self._content_used[message]
        skipped = self._messages[message].content[used:text_start]
        self.pieces += _split_markup_at_tags(markup, skipped, start + used, message)
        self.pieces.append(Piece(text, start=start + text_start, part=message))
        self._content_used[message] = text_start + len(text)


def _tools_of(messages: Sequence[Message]) -> list[Any]:
    """Returns the definitions of the tools that the conversation offers to the model."""
    tools = []
    for message in messages:
        tools += message.parsed(TOOLS) if message.fields else []
    return tools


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
            is_reasoning = name in REASONING_FIELDS
            # The other fields are about tools, and a template may read or check them.
            if is_reasoning or (name == "name" and message.role != "tool"):
                text = make_slot(_Passage(text, index, start=None, is_reasoning=is_reasoning))
            fields.append((name, text))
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


def _split_markup_at_tags(markup: str, skipped: str, start: int, message: int) -> list[Piece]:
    """Cuts up the markup before a pooled passage, so that the message's tags are pooled too.

    Args:
        markup: All that lies between the slot of this passage and the slot before it.
        skipped: The message's content between the last pooled passage and this one.
        start: Where `skipped` starts in the text of the whole conversation.
        message: The index of the message.
    """
    tags = skipped.strip()
    if not tags or tags not in markup:
        return [Piece(markup, is_markup=True)]
    before, _, after = markup.rpartition(tags)
    return [
        Piece(before, is_markup=True),
        Piece(tags, is_markup=True, start=start + skipped.index(tags), part=message),
        Piece(after, is_markup=True),
    ]


def _match_passages(
    prompt: str, markup: list[str], passages: list[_Passage], messages: Sequence[Message]
) -> list[str] | None:
    """Finds what the prompt holds of each passage.

    Args:
        prompt: The conversation as it was really rendered.
        markup: What the skeleton has before, between and after the passages.
        passages: As the user wrote them.
        messages: Those that the passages belong to.

    Returns:
        The passages, less any white space that the template trimmed from their ends. A tool's
        result may also be escaped as in JSON. None if the template changed them in any other way.
    """
    untrimmed = markup[0]
    for passage, following in zip(passages, markup[1:], strict=True):
        untrimmed += passage.text + following
    if prompt == untrimmed:
        return [passage.text for passage in passages]

    forms_by_passage = []
    pattern = re.escape(markup[0])
    for passage, following in zip(passages, markup[1:], strict=True):
        forms = [passage.text]
        if messages[passage.message].role == "tool":
            forms.append(json.dumps(passage.text, ensure_ascii=False)[1:-1])
        forms_by_passage.append(forms)
        any_form = "|".join(re.escape(form.strip()) for form in forms)
        pattern += rf"(\s*(?:{any_form})\s*){re.escape(following)}"
    match = re.fullmatch(pattern, prompt)
    if match is None:
        return None
    # The pattern would also match white space that the template added.
    for text, forms in zip(match.groups(), forms_by_passage, strict=True):
        if not any(text in form for form in forms):
            return None
    return list(match.groups())
