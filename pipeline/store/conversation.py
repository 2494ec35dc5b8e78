"""A conversation as one string, so that it is stored, compared and split as any text is.

Each message starts a line with ␞ and its role: `␞system: Be brief.\\n␞user: Hello`. Its other
fields come before it, in the same way: `␞assistant.thinking: Hm.\\n␞assistant: Yes.`
"""

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from pipeline.errors import InputError

MARK = "␞"
REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")
# These two hold JSON. The tools are those of the whole conversation, whichever message has them.
TOOL_CALLS = "tool_calls"
TOOLS = "tools"
# Beside `role` and `content`, these are what chat templates read.
FIELDS = ("name", *REASONING_FIELDS, TOOL_CALLS, "tool_call_id", TOOLS)
# Its groups are the role and, on the line of a field, that field's name. A last message without
# content may have lost its space to trimming.
LINE_START = re.compile(rf"(?:\A|\n){MARK}(\w+)(?:\.({'|'.join(FIELDS)}))?:(?: |\Z)")


class Message(NamedTuple):
    """One turn of a conversation.

    Attributes:
        fields: The name and the text of each other field, such as the assistant's reasoning.
    """

    role: str
    content: str
    fields: tuple[tuple[str, str], ...] = ()

    def parsed(self, name: str) -> list[Any]:
        """Returns the items of `TOOL_CALLS` or `TOOLS`, of which there may be none."""
        try:
            return list(json.loads(dict(self.fields).get(name, "[]")))
        except (ValueError, TypeError):
            raise InputError(f"The `{name}` of a message are not a list in JSON.") from None

    def as_dict(self) -> dict[str, Any]:
        """Returns the message as transformers takes it."""
        message: dict[str, Any] = {"role": self.role, "content": self.content, **dict(self.fields)}
        message.pop(TOOLS, None)
        if TOOL_CALLS in message:
            message[TOOL_CALLS] = self.parsed(TOOL_CALLS)
        return message


def is_conversation(text: str) -> bool:
    """Says whether a text is one that `join_messages` could have made."""
    return text.startswith(MARK) and LINE_START.match(text) is not None


def join_messages(messages: Iterable[Message]) -> str:
    """Returns the one string in which these messages are stored."""
    lines = []
    for message in messages:
        for name, text in message.fields:
            lines.append(f"{MARK}{message.role}.{name}: {text}")
        lines.append(f"{MARK}{message.role}: {message.content}")
    return "\n".join(lines)


def messages_of(text: str) -> list[Message]:
    """Splits a conversation into its messages. Any other text is one message, the user's."""
    if not is_conversation(text):
        return [Message("user", text)]
    # After an empty first part, each line gives a role, a field's name or None, and a content.
    parts = LINE_START.split(text)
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


def speaker_of(line: re.Match[str]) -> str:
    """Words a match of `LINE_START` for a reader, as in "user:" or "assistant (tool calls):"."""
    role, field = line.groups()
    return f"{role} ({field.replace('_', ' ')}):" if field else f"{role}:"


def message_starts(text: str) -> list[int]:
    """Returns where the content of each of `messages_of(text)` starts."""
    if not is_conversation(text):
        return [0]
    return [line.end() for line in LINE_START.finditer(text) if not line[2]]


def last_message_start(text: str) -> int:
    """Returns where the last message's content starts. That content is the end of `text`."""
    return len(text) - len(messages_of(text)[-1].content)
