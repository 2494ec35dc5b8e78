"""Checks the paths, sentences and conversations that callers pass to the API.

Each function returns its argument in the form that the pipeline works with, or raises an
`InputError` that names the cause. `index` is the position of a sentence in the caller's list, and
`name` is what a message calls the argument.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.corpora.limits import MAX_TEXT_CHARACTERS, too_long
from pipeline.corpora.message_forms import conversation_text, is_message
from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError, describe_lone_surrogate
from pipeline.store.conversation import is_conversation, last_message_start


class MessageWords(list[str]):
    """The words of a conversation's last message, as a list that remembers the conversation.

    `read_corpus` puts these in its column `words`. When that column is passed on to another call,
    the model still reads the earlier messages.
    """

    def __init__(self, words: Iterable[str] = (), conversation: str = "") -> None:
        super().__init__(words)
        self.conversation = conversation


def as_path(value: Any, name: str = "path") -> Path:
    """Accept a string or a path-like object as the path of a file or folder."""
    return Path(as_source(value, name, "the path of a file or folder"))


def as_source(value: Any, name: str = "model", wanted: str = "a hub id or a folder") -> str:
    """Accept a string or a path-like object. The message calls for `wanted` instead of others."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be {wanted}, and is a {type(value).__name__}.")
    return os.fspath(value)


def as_list(values: Any, name: str) -> list[Any]:
    """Accept any iterable but a string, which would fall apart into characters."""
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        raise InputError(f"{name} must be a list, not one {type(values).__name__}.")
    return list(values)


def as_text(sentence: Any, index: int) -> str:
    """Accept a string that is not blank, is not too long, and holds only whole characters."""
    if not isinstance(sentence, str) or not sentence.strip():
        raise InputError(
            f"Sentence {index} must be a string that is not empty, and is {sentence!r}."
        )
    if len(sentence) > MAX_TEXT_CHARACTERS:
        raise InputError(too_long(f"Sentence {index}"))
    cause = describe_lone_surrogate(sentence)
    if cause:
        raise InputError(f"Sentence {index}: {cause}")
    return str(sentence)


def as_words(sentence: Any, index: int) -> list[str]:
    """Accept a list of words that are not blank, and that make a text which is not too long."""
    words = as_list(sentence, f"Sentence {index}")
    if not words or not all(isinstance(word, str) and word.strip() for word in words):
        raise InputError(
            f"Sentence {index} must be a list of words, none of them empty: {words!r:.80}."
        )
    spaces = len(words) - 1
    if sum(map(len, words)) + spaces > MAX_TEXT_CHARACTERS:
        raise InputError(too_long(f"Sentence {index}"))
    return [as_text(word, index) for word in words]


def prompt_text(sentence: Any, index: int) -> str:
    """Accept a string, or a list of messages, which becomes the stored text of a conversation."""
    if is_message(sentence):
        raise InputError(
            f"Sentence {index} is one message. A conversation is a list of them, so one "
            "conversation is [messages]."
        )
    if not _holds_messages(sentence):
        return as_text(sentence, index)
    try:
        return as_text(conversation_text(sentence), index)
    except InputError as error:
        raise InputError(f"In conversation {index}, {error}") from None


def sentence_with_words(given: Any, index: int) -> Sentence:
    """Accept a list of words, or a conversation, whose words are those of its last message.

    A conversation may be a list of messages, its stored text, or `MessageWords`.
    """
    if isinstance(given, MessageWords):
        return _sentence_from_message_words(given, index)
    if _holds_messages(given):
        return _sentence_from_messages(given, index)
    # A single message is passed on too, because `prompt_text` explains what is wrong with it.
    if is_message(given) or (isinstance(given, str) and is_conversation(given)):
        return Sentence.from_text(prompt_text(given, index))
    return Sentence.from_words(as_words(given, index))


def _sentence_from_message_words(words: MessageWords, index: int) -> Sentence:
    """Put words back into their conversation. Edited words replace its last message."""
    conversation = words.conversation
    sentence = Sentence.from_text(conversation)
    if sentence.words == words:
        return sentence
    before_last_message = conversation[: last_message_start(conversation)]
    return Sentence.from_words(as_words(words, index), before_last_message)


def _sentence_from_messages(messages: Any, index: int) -> Sentence:
    """Read a conversation whose last message holds either a text or a list of words."""
    last_message = messages[-1]
    content = last_message.get("content") if is_message(last_message) else None
    if not (isinstance(content, list) and all(isinstance(word, str) for word in content)):
        return Sentence.from_text(prompt_text(messages, index))

    last_text = " ".join(as_words(content, index))
    messages_with_texts = [*messages[:-1], {**last_message, "content": last_text}]
    conversation = prompt_text(messages_with_texts, index)
    return Sentence.from_words(content, before=conversation.removesuffix(last_text))


def _holds_messages(sentence: Any) -> bool:
    """Tell whether this is a sequence with at least one message in it."""
    return isinstance(sentence, list | tuple | np.ndarray) and any(map(is_message, sentence))
