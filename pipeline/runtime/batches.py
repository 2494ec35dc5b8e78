"""Batches bounded by the text that they hold, since a row may be a phrase or a whole book."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
# A tokenizer's output, and a sentence's lists of words, are many times the size of the text.
MAX_CHARACTERS = 250_000


def batches(
    items: Iterable[T], characters: Callable[[T], int], rows: int = 8192
) -> Iterator[list[T]]:
    """Consecutive items, at most `rows` of them. One that is over the bound comes alone."""
    batch: list[T] = []
    held = 0
    for item in items:
        size = characters(item)
        if batch and (held + size > MAX_CHARACTERS or len(batch) == rows):
            yield batch
            batch, held = [], 0
        batch.append(item)
        held += size
    if batch:
        yield batch
