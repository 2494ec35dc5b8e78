"""A conversation as one string, so that it is stored, compared and split as any text is.

Each message starts a line with ␞ and its role: `␞system: Be brief.\\n␞user: Hello`. Its other
fields come before it, in the same way: `␞assistant.thinking: Hm.\\n␞assistant: Yes.`
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pipeline.errors import InputError

MARK = "␞"
REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")
# Beside `role` and `content`, these are what chat templates read.
_FIELDS = ("name", *REASONING_FIELDS)
# Its groups are the role and, on the line of a field, that field's name.
_LINE_START = re.compile(rf"(?:\A|\n){MARK}(\w+)(?:\.({'|'.join(_FIELDS)}))?: ")
_STANDARD_ROLES = {
    "system": "system",
    "user": "user",
    "assistant": "assistant",
    # ShareGPT's and Gemini's names.
    "human": "user",
    "gpt": "assistant",
    "model": "assistant",
}
_TEXT_PART_TYPES = (None, "text", "input_text", "output_text")


class Message(NamedTuple):
    """One turn of a conversation.

    Attributes:
        fields: The name and the text of each other field, such as the assistant's reasoning.
    """

    role: str
    content: str
    fields: tuple[tuple[str, str], ...] = ()

    def as_dict(self) -> dict[str, str]:
        """Returns the message as transformers takes it."""
        return {"role": self.role, "content": self.content, **dict(self.fields)}


def is_conversation(text: str) -> bool:
    """Says whether a text is one that `conversation_text` could have made."""
    return text.startswith(MARK) and _LINE_START.match(text) is not None


def is_message(value: Any) -> bool:
    """Says whether a value looks like a message, in OpenAI's form or in ShareGPT's."""
    return isinstance(value, Mapping) and ("role" in value or {"from", "value"} <= value.keys())


def conversation_text(messages: Any) -> str:
    """Joins a user's list of messages into one string.

    Raises:
        InputError: If a message is malformed or more than text, or the last one is empty.
    """
    parsed = [_parse_message(number, message) for number, message in enumerate(messages, start=1)]
    if not parsed[-1].content.strip():
        raise InputError("the last message is empty.")
    lines = []
    for message in parsed:
        for name, text in message.fields:
            lines.append(f"{MARK}{message.role}.{name}: {text}")
        lines.append(f"{MARK}{message.role}: {message.content}")
    return "\n".join(lines)


def messages_of(text: str) -> list[Message]:
    """Splits a conversation into its messages. The last one's content is the end of `text`."""
    # After an empty first part, each line gives a role, a field's name or None, and a content.
    parts = _LINE_START.split(text)
    messages = []
    fields = []
    for role, field, content in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        if field:
            fields.append((field, content))
        else:
            messages.append(Message(role, content, tuple(fields)))
            fields = []
    if fields:
        raise InputError(f"The conversation {text[:60]!r} ends in a field, and not in a message.")
    return messages


def last_message_start(text: str) -> int:
    """Returns where the last message's content starts, or 0 in a text that is no conversation."""
    if not is_conversation(text):
        return 0
    return len(text) - len(messages_of(text)[-1].content)


def _parse_message(number: int, message: Any) -> Message:
    """Checks one message of the user's, whose number counts from 1, and standardises its role."""
    if not is_message(message):
        raise InputError(f"message {number} must have a `role` and a `content`.")
    role = message.get("role", message.get("from"))
    content = _content_of(message)
    if not isinstance(role, str) or not re.fullmatch(r"\w+", role):
        raise InputError(f"message {number} has the role {role!r}, which is not one word.")
    if not isinstance(content, str) or message.get("tool_calls"):
        raise InputError(
            f"message {number} must hold text alone, without images or tool calls. Any reasoning "
            "goes under `reasoning_content`."
        )
    fields = {name: message[name] for name in _FIELDS if message.get(name) is not None}
    for name, text in {"content": content, **fields}.items():
        if not isinstance(text, str):
            raise InputError(f"the `{name}` of message {number} must be text, and is {text!r:.60}.")
        if _LINE_START.search(text):
            raise InputError(
                f"a line of message {number} starts with {MARK}, which marks messages."
            )
    return Message(_STANDARD_ROLES.get(role.lower(), role), content, tuple(fields.items()))


def _content_of(message: Mapping[str, Any]) -> Any:
    """Returns a message's content, which is joined if it is a list of parts that are all text."""
    content = message.get("content")
    if content is None:
        content = message.get("value")
    if isinstance(content, list) and all(_is_text_part(part) for part in content):
        return "".join(part["text"] for part in content)
    return content


def _is_text_part(part: Any) -> bool:
    is_typed_as_text = isinstance(part, Mapping) and part.get("type") in _TEXT_PART_TYPES
    return is_typed_as_text and isinstance(part.get("text"), str)
