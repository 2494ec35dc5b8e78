"""Checks on what callers pass in."""

from typing import Any

from pipeline.errors import InputError, half_character


def listed(values: Any, name: str) -> list[Any]:
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        raise InputError(f"{name} must be a list, not one {type(values).__name__}.")
    return list(values)


def text_of(sentence: Any, index: int) -> str:
    if not isinstance(sentence, str) or not sentence.strip():
        raise InputError(
            f"Sentence {index} must be a string that is not empty, and is {sentence!r}."
        )
    if cause := half_character(sentence):
        raise InputError(f"Sentence {index}: {cause}")
    return str(sentence)


def words_of(sentence: Any, index: int) -> list[str]:
    words = listed(sentence, f"Sentence {index}")
    if not words or not all(isinstance(word, str) and word.strip() for word in words):
        raise InputError(
            f"Sentence {index} must be a list of words, none of them empty: {words!r:.80}."
        )
    return [text_of(word, index) for word in words]
