"""Batches bounded by the text that they hold, since a row may be a phrase or a whole book."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
# A tokenizer's output, and a sentence's lists of words, are many times the size of the text.
MAX_CHARACTERS = 250_000


def batches(
    items: Iterable[T], characters: Callable[[T], int], rows: int = 8192
) -> Iterator[list[T]]:
    """Groups consecutive items into batches of at most `MAX_CHARACTERS`.

    Args:
        items: One that is over the bound makes a batch of its own.
        characters: Gives the length of an item's text.
        rows: The most items in a batch.
    """
    batch: list[T] = []
    batch_characters = 0
    for item in items:
        size = characters(item)
        if batch and (batch_characters + size > MAX_CHARACTERS or len(batch) == rows):
            yield batch
            batch = []
            batch_characters = 0
        batch.append(item)
        batch_characters += size
    if batch:
        yield batch
