"""Which messages of a conversation are probed."""

from collections.abc import Sequence

from pipeline.errors import InputError
from pipeline.models.tool_calls import calling_messages
from pipeline.store.conversation import Message


def chosen_turns(messages: Sequence[Message], turns: str | None) -> list[int]:
    """Returns the indices of the messages of the role `turns`, or else that of the last."""
    if turns is None:
        return [len(messages) - 1]
    callers = calling_messages(messages)
    chosen = []
    for index, message in enumerate(messages):
        if message.role == turns and (message.content.strip() or index in callers):
            chosen.append(index)
    if not chosen:
        roles = ", ".join(message.role for message in messages)
        raise InputError(
            f"`turns` is {turns}, and the conversation that ends {messages[-1].content[:60]!r} has "
            f"no {turns} turn. Its roles are: {roles}. Remove it, or choose other `turns`."
        )
    return chosen
