"""Checks on what callers pass in."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.corpora.limits import MAX_TEXT_CHARACTERS, too_long
from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError, half_character
from pipeline.store.conversation import (
    conversation_text,
    is_conversation,
    is_message,
    last_message_start,
)


class MessageWords(list[str]):
    """The words of a conversation's last message, which remember the conversation."""

    def __init__(self, words: Iterable[str] = (), conversation: str = "") -> None:
        super().__init__(words)
        self.conversation = conversation


def path_of(value: Any, name: str = "path") -> Path:
    return Path(source_of(value, name, "the path of a file or folder"))


def source_of(value: Any, name: str = "model", wanted: str = "a hub id or a folder") -> str:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be {wanted}, and is a {type(value).__name__}.")
    return os.fspath(value)


def listed(values: Any, name: str) -> list[Any]:
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        raise InputError(f"{name} must be a list, not one {type(values).__name__}.")
    return list(values)


def text_of(sentence: Any, index: int) -> str:
    if not isinstance(sentence, str) or not sentence.strip():
        raise InputError(
            f"Sentence {index} must be a string that is not empty, and is {sentence!r}."
        )
    if len(sentence) > MAX_TEXT_CHARACTERS:
        raise InputError(too_long(f"Sentence {index}"))
    if cause := half_character(sentence):
        raise InputError(f"Sentence {index}: {cause}")
    return str(sentence)


def words_of(sentence: Any, index: int) -> list[str]:
    words = listed(sentence, f"Sentence {index}")
    if not words or not all(isinstance(word, str) and word.strip() for word in words):
        raise InputError(
            f"Sentence {index} must be a list of words, none of them empty: {words!r:.80}."
        )
    if sum(map(len, words)) + len(words) - 1 > MAX_TEXT_CHARACTERS:
        raise InputError(too_long(f"Sentence {index}"))
    return [text_of(word, index) for word in words]


def prompt_text(sentence: Any, index: int) -> str:
    """Of a string, or of a list of messages."""
    if is_message(sentence):
        raise InputError(
            f"Sentence {index} is one message. A conversation is a list of them, so one "
            "conversation is [messages]."
        )
    if not _holds_messages(sentence):
        return text_of(sentence, index)
    try:
        return text_of(conversation_text(sentence), index)
    except InputError as error:
        raise InputError(f"In conversation {index}, {error}") from None


def sentence_with_words(given: Any, index: int) -> Sentence:
    """From a list of words, or from a conversation, whose words are those of its last message."""
    if isinstance(given, MessageWords):
        sentence = Sentence.from_text(given.conversation)
        if sentence.words == given:
            return sentence
        before = given.conversation[: last_message_start(given.conversation)]
        return Sentence.from_words(words_of(given, index), before)
    is_stored_form = isinstance(given, str) and is_conversation(given)
    if not (is_stored_form or is_message(given) or _holds_messages(given)):
        return Sentence.from_words(words_of(given, index))
    content = given[-1].get("content") if _holds_messages(given) and is_message(given[-1]) else None
    if not (isinstance(content, list) and all(isinstance(word, str) for word in content)):
        return Sentence.from_text(prompt_text(given, index))
    joined = " ".join(words_of(content, index))
    text = prompt_text([*given[:-1], {**given[-1], "content": joined}], index)
    return Sentence.from_words(content, before=text.removesuffix(joined))


def _holds_messages(sentence: Any) -> bool:
    return isinstance(sentence, list | tuple | np.ndarray) and any(map(is_message, sentence))
