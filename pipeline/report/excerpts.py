"""Cuts a long text or conversation down to what a cell of a table can show."""

from pipeline.store.conversation import Message, is_conversation, join_messages, messages_of

# In characters.
_LONGEST_TEXT = 400
_MOST_EARLIER_MESSAGES = 4


def shorten_text(text: str) -> str:
    """Cuts a text, or each of a conversation's last messages, so that its end is shown too."""
    if not is_conversation(text):
        return _cut(text, _LONGEST_TEXT)
    *earlier, last = messages_of(text)
    messages = [Message("earlier", "…")] if len(earlier) > _MOST_EARLIER_MESSAGES else []
    for message in (*earlier[-_MOST_EARLIER_MESSAGES:], last):
        length = _LONGEST_TEXT if message is last else _LONGEST_TEXT // 2
        fields = tuple((name, _cut(field, length)) for name, field in message.fields)
        messages.append(Message(message.role, _cut(message.content, length), fields))
    return join_messages(messages)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"
