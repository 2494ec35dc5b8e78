"""A conversation as one string, so that it is stored, compared and split as any text is.

Each message starts a line with ␞ and its role: `␞system: Be brief.\\n␞user: Hello`.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pipeline.errors import InputError

MARK = "␞"
_START = re.compile(rf"(?:\A|\n){MARK}(\w+): ")
_ROLES = {role: role for role in ("system", "user", "assistant")}
# ShareGPT's and Gemini's names.
_ROLES |= {"human": "user", "gpt": "assistant", "model": "assistant"}


class Message(NamedTuple):
    role: str
    content: str


def is_conversation(text: str) -> bool:
    return text.startswith(MARK) and _START.match(text) is not None


def is_message(value: Any) -> bool:
    return isinstance(value, Mapping) and ("role" in value or {"from", "value"} <= value.keys())


def conversation_text(messages: Any) -> str:
    found = [_message(number, message) for number, message in enumerate(messages, start=1)]
    if not found[-1].content.strip():
        raise InputError("the last message is empty.")
    return "\n".join(f"{MARK}{role}: {content}" for role, content in found)


def messages_of(text: str) -> list[Message]:
    """The last one's content is the end of `text`."""
    parts = _START.split(text)
    return [*map(Message, parts[1::2], parts[2::2])]


def last_message_start(text: str) -> int:
    """0 for a text that is no conversation."""
    return len(text) - len(messages_of(text)[-1].content) if is_conversation(text) else 0


def _message(number: int, message: Any) -> Message:
    if not is_message(message):
        raise InputError(f"message {number} must have a `role` and a `content`.")
    role, content = message.get("role", message.get("from")), message.get("content")
    content = message.get("value") if content is None else content
    if isinstance(content, list) and all(isinstance(part, Mapping) for part in content):
        texts = [part.get("text") for part in content]
        content = "".join(texts) if all(isinstance(text, str) for text in texts) else None
    if not isinstance(role, str) or not re.fullmatch(r"\w+", role):
        raise InputError(f"message {number} has the role {role!r}, which is not one word.")
    if not isinstance(content, str) or message.get("tool_calls"):
        raise InputError(f"message {number} must hold text alone, without images or tool calls.")
    if _START.search(content):
        raise InputError(f"a line of message {number} starts with {MARK}, which marks messages.")
    return Message(_ROLES.get(role.lower(), role), content)
