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
_START = re.compile(rf"(?:\A|\n){MARK}(\w+)(?:\.({'|'.join(_FIELDS)}))?: ")
_ROLES = {role: role for role in ("system", "user", "assistant")}
# ShareGPT's and Gemini's names.
_ROLES |= {"human": "user", "gpt": "assistant", "model": "assistant"}
_TEXT_PARTS = (None, "text", "input_text", "output_text")


class Message(NamedTuple):
    role: str
    content: str
    fields: tuple[tuple[str, str], ...] = ()
    """The name and the text of each other field, such as the assistant's reasoning."""

    def as_dict(self) -> dict[str, str]:
        """As transformers takes it."""
        return {"role": self.role, "content": self.content, **dict(self.fields)}


def is_conversation(text: str) -> bool:
    return text.startswith(MARK) and _START.match(text) is not None


def is_message(value: Any) -> bool:
    return isinstance(value, Mapping) and ("role" in value or {"from", "value"} <= value.keys())


def conversation_text(messages: Any) -> str:
    found = [_message(number, message) for number, message in enumerate(messages, start=1)]
    if not found[-1].content.strip():
        raise InputError("the last message is empty.")
    lines = []
    for message in found:
        lines += [f"{MARK}{message.role}.{name}: {text}" for name, text in message.fields]
        lines.append(f"{MARK}{message.role}: {message.content}")
    return "\n".join(lines)


def messages_of(text: str) -> list[Message]:
    """The last one's content is the end of `text`."""
    parts = _START.split(text)
    messages, fields = [], []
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
    """0 for a text that is no conversation."""
    return len(text) - len(messages_of(text)[-1].content) if is_conversation(text) else 0


def _message(number: int, message: Any) -> Message:
    if not is_message(message):
        raise InputError(f"message {number} must have a `role` and a `content`.")
    role, content = message.get("role", message.get("from")), message.get("content")
    content = message.get("value") if content is None else content
    if isinstance(content, list) and all(map(_is_text_part, content)):
        content = "".join(part["text"] for part in content)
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
        if _START.search(text):
            raise InputError(
                f"a line of message {number} starts with {MARK}, which marks messages."
            )
    return Message(_ROLES.get(role.lower(), role), content, tuple(fields.items()))


def _is_text_part(part: Any) -> bool:
    is_typed_as_text = isinstance(part, Mapping) and part.get("type") in _TEXT_PARTS
    return is_typed_as_text and isinstance(part.get("text"), str)
