"""Turns a list of messages, in any of the forms in which people keep them, into `Message`s.

The forms are transformers' and OpenAI's (`role` and `content`), ShareGPT's (`from` and `value`),
and those whose content is a list of typed parts, as Anthropic's and Gemini's is.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pipeline.errors import InputError
from pipeline.store.conversation import (
    FIELDS,
    LINE_START,
    MARK,
    TOOL_CALLS,
    TOOLS,
    Message,
    join_messages,
)

_STANDARD_ROLES = {
    "system": "system",
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "function_response"), "tool"),
}
# In ShareGPT's form, a call is a message of its own, whose content is the call as JSON.
_CALLING_ROLE = "function_call"
_TEXT_PARTS = (None, "text", "input_text", "output_text", "refusal")
_REASONING_PARTS = ("thinking", "reasoning")


def is_message(value: Any) -> bool:
    """Says whether a value looks like a message, in OpenAI's form or in ShareGPT's."""
    return isinstance(value, Mapping) and ("role" in value or {"from", "value"} <= value.keys())


def conversation_text(messages: Any) -> str:
    """Joins a user's list of messages into the one string in which it is stored.

    Raises:
        InputError: If a message is malformed or more than text, or the last one is empty.
    """
    parsed = standard_messages(messages)
    if not parsed[-1].content.strip() and not parsed[-1].parsed(TOOL_CALLS):
        raise InputError("the last message is empty.")
    return join_messages(parsed)


def standard_messages(messages: Any) -> list[Message]:
    """Checks a user's messages. One that holds the results of tools becomes several."""
    parsed: list[Message] = []
    for number, message in enumerate(messages, start=1):
        try:
            parsed += _read_message(message)
        except InputError as error:
            raise InputError(f"message {number} {error}") from None
    return parsed


def _read_message(message: Any) -> Iterator[Message]:
    """Yields any tools' results that a message holds, and then the message itself."""
    if not is_message(message):
        raise InputError("must have a `role` and a `content`.")
    role = _first_of(message, "role", "from")
    if not isinstance(role, str) or not re.fullmatch(r"\w+", role):
        raise InputError(f"has the role {role!r}, which is not one word.")
    role = _STANDARD_ROLES.get(role.lower(), role)
    content = _first_of(message, "content", "value", "parts")
    # OpenAI's form keeps what the model said in another field, if that was a refusal.
    if not content and isinstance(message.get("refusal"), str):
        content = message["refusal"] or content
    fields = {name: message[name] for name in FIELDS if message.get(name) is not None}
    calls = _as_items(fields.pop(TOOL_CALLS, [])) + _as_items(message.get(_CALLING_ROLE) or [])

    results: list[Message] = []
    if role == _CALLING_ROLE:
        role = "assistant"
        calls += _as_items(content)
        content = ""
    elif role == "tool":
        content = _result_text(content)
    elif isinstance(content, list):
        content = _read_parts(content, fields, calls, results)
    elif content is None and calls:
        content = ""

    if calls:
        fields[TOOL_CALLS] = _as_json([_standard_call(call) for call in calls])
    tools = _as_items(fields.pop(TOOLS, []))
    if tools:
        fields[TOOLS] = _as_json(tools)
    yield from results
    if content or fields or not results:
        yield _checked_message(role, content, fields)


def _read_parts(
    parts: Sequence[Any], fields: dict[str, Any], calls: list[Any], results: list[Message]
) -> str:
    """Returns the joined text of typed parts, and adds the other parts to the last arguments."""
    text = ""
    for part in parts:
        kind = part.get("type") if isinstance(part, Mapping) else type(part).__name__
        if kind in _TEXT_PARTS and isinstance(_part_text(part), str):
            text += _part_text(part)
        elif kind in _REASONING_PARTS and isinstance(_part_text(part), str):
            fields["reasoning_content"] = fields.get("reasoning_content", "") + _part_text(part)
        elif kind == "tool_use":
            calls.append(part)
        elif kind == "tool_result":
            call_id = {"tool_call_id": part["tool_use_id"]} if part.get("tool_use_id") else {}
            results.append(_checked_message("tool", _result_text(part.get("content")), call_id))
        else:
            description = f"of the type '{kind}'" if kind else "without text"
            raise InputError(
                f"has a part {description}. Only text, reasoning and tools' calls and results "
                "are read."
            )
    return text


def _part_text(part: Mapping[str, Any]) -> Any:
    return _first_of(part, "text", "value", "content", "refusal", *_REASONING_PARTS)


def _result_text(content: Any) -> str:
    """Returns what a tool answered. Data that is no text becomes JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    is_list = isinstance(content, list) and bool(content)
    first_type = content[0].get("type") if is_list and isinstance(content[0], Mapping) else None
    if first_type in ("text", "image"):
        return _read_parts(content, {}, [], [])
    return _as_json(content)


def _standard_call(call: Any) -> dict[str, Any]:
    """Writes a call as transformers takes it, with the arguments as an object and not as JSON."""
    function = call.get("function") if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping):
        function = call
    name = _first_of(function, "name", "function") if isinstance(function, Mapping) else None
    if not isinstance(name, str):
        raise InputError(f"has a tool call without a `name`: {call!r:.60}.")
    arguments = _first_of(function, "arguments", "input", "parameters") or {}
    if isinstance(arguments, str):
        arguments = _parse_json(arguments)
    call_id = {"id": call["id"]} if call.get("id") else {}
    return {**call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _as_items(value: Any) -> list[Any]:
    """Returns calls or tools as a list. They may come as JSON, and one may come without a list."""
    if isinstance(value, str):
        value = _parse_json(value) if value.strip() else []
    if isinstance(value, Mapping):
        return [value]
    if isinstance(value, str) or not hasattr(value, "__iter__"):
        raise InputError(f"has tools or tool calls that are no list: {value!r:.60}.")
    return list(value)


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"has tools or a tool call that is not JSON: {text[:60]!r}.") from None


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _first_of(mapping: Mapping[str, Any], *keys: str) -> Any:
    """Returns the first of these keys' values that is set. Arrow gives None for a missing one."""
    return next((mapping[key] for key in keys if mapping.get(key) is not None), None)


def _checked_message(role: str, content: Any, fields: Mapping[str, Any]) -> Message:
    """Makes a message, unless it could not be read back from the stored string."""
    for name, text in {"content": content, **fields}.items():
        if not isinstance(text, str):
            raise InputError(f"must have text as its `{name}`, and has {text!r:.60}.")
        if LINE_START.search(text):
            raise InputError(f"has a line that starts with {MARK}, which marks messages.")
    return Message(role, content, tuple(fields.items()))
