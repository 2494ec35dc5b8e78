"""Finding a conversation's tool calls in the prompt that a chat template makes of it.

Each template writes a call in its own way, so the call cannot be searched for. The conversation is
rendered once more with a placeholder for each call. The calls lie where the two renderings differ.
"""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from pipeline.store.conversation import TOOL_CALLS, Message

# A placeholder's name is its message's index, between two characters that no text has.
_PLACEHOLDER = re.compile("\ufdd4(\\d+)\ufdd5")


class RenderedCalls(NamedTuple):
    """Where a message's calls lie in a stretch of markup: from the first name to the last value."""

    message: int
    start: int
    end: int


def calling_messages(messages: Sequence[Message]) -> list[int]:
    """Returns the indices of the messages that call a tool."""
    return [index for index, message in enumerate(messages) if TOOL_CALLS in dict(message.fields)]


def with_placeholders(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Gives each call a placeholder as its name, and no arguments."""
    replaced = list(messages)
    for index in calling_messages(messages):
        function = {"name": f"\ufdd4{index}\ufdd5", "arguments": {}}
        calls = [call | {"function": function} for call in messages[index].parsed(TOOL_CALLS)]
        fields = dict(messages[index].fields) | {TOOL_CALLS: json.dumps(calls)}
        replaced[index] = messages[index]._replace(fields=tuple(fields.items()))
    return tuple(replaced)


def shown_messages(placeholder_markup: Sequence[str]) -> set[int]:
    """Returns the indices of the messages whose calls the template shows."""
    return {int(index) for index in _PLACEHOLDER.findall("".join(placeholder_markup))}


def find_calls(
    markup: Sequence[str], placeholder_markup: Sequence[str]
) -> dict[int, RenderedCalls]:
    """Finds the calls in the stretches of markup that lie between a prompt's passages.

    Args:
        markup: The stretches, with the real calls.
        placeholder_markup: The same stretches, with the placeholders.

    Returns:
        The calls, by the index of their stretch.
    """
    calls = {}
    seen: set[int] = set()
    for stretch, (real, replaced) in enumerate(zip(markup, placeholder_markup, strict=False)):
        # A template may name the function again above its result, which is not the call.
        messages = shown_messages([replaced]) - seen
        if not messages:
            continue
        seen |= messages
        start = _common_length(real, replaced)
        end = len(real) - _common_length(real[start:][::-1], replaced[start:][::-1])
        calls[stretch] = RenderedCalls(max(messages), start, end)
    return calls


def _common_length(first: str, second: str) -> int:
    """Counts the characters with which both texts start."""
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
