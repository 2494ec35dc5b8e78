"""Text to token ids, and words to their subwords. Nothing here imports torch."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tokenizers import Tokenizer

from pipeline.errors import InputError
from pipeline.models.card import ModelCard
from pipeline.models.settings import TokenizeSettings
from pipeline.runtime.batches import batches

Span = tuple[int, int]


class Tokens(NamedTuple):
    ids: list[int]
    """The sentence's own tokens, without special ones. Empty if it was dropped."""
    words: list[Span] | None = None
    """Each word's range in `ids`. Empty for a word that the tokenizer swallows."""


@dataclass(frozen=True)
class Frame:
    """The special tokens around a sentence, and how many of its own fit between them."""

    prefix: list[int]
    suffix: list[int]
    room: int

    @classmethod
    def of(cls, card: ModelCard, bos: bool) -> "Frame":
        prefix = card.opening(bos)
        return cls(prefix, card.suffix, card.max_tokens - len(prefix) - len(card.suffix))

    def windows(self, length: int) -> list[Span]:
        """The fewest even, consecutive ranges that each fit."""
        count = -(-length // self.room)
        return [(length * n // count, length * (n + 1) // count) for n in range(count)]


def encode(tokenizer: Tokenizer, texts: Iterable[str]) -> Iterator[tuple[list[int], list[Span]]]:
    """Ids and character offsets. A literal `[SEP]` in the text is text."""
    tokenizer.encode_special_tokens = True
    for batch in batches(texts, len):
        for encoding in tokenizer.encode_batch(batch, add_special_tokens=False):
            yield encoding.ids, encoding.offsets


def align(offsets: Sequence[Span], spans: Sequence[Sequence[int]]) -> list[Span]:
    """For each word, the range of tokens whose characters overlap it."""
    starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
    ranges = []
    for start, end in spans:
        first = bisect_right(ends, start)
        ranges.append((first, max(first, bisect_left(starts, end))))
    return ranges


def tokenize(
    tokenizer: Tokenizer,
    frame: Frame,
    settings: TokenizeSettings,
    texts: Sequence[str],
    spans: Sequence[Sequence[Sequence[int]]] | None = None,
) -> list[Tokens]:
    found = []
    for index, (ids, offsets) in enumerate(encode(tokenizer, texts)):
        if len(ids) > frame.room and settings.too_long != "window":
            if settings.too_long == "refuse":
                raise InputError(
                    f"The sentence {texts[index][:60]!r}... has {len(ids):,} tokens, and the model "
                    f"takes {frame.room:,}. Set `tokenize.too_long` to window or drop."
                )
            ids, offsets = [], []
        found.append(Tokens(ids, None if spans is None else align(offsets, spans[index])))
    return found
