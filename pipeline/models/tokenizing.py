"""Text to token ids, and words to their subwords. Nothing here imports torch."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tokenizers import Tokenizer
from tokenizers.models import Unigram

from pipeline.errors import InputError
from pipeline.models.card import ModelCard
from pipeline.models.settings import TokenizeSettings
from pipeline.runtime.batches import batches
from pipeline.store.conversation import is_conversation

Span = tuple[int, int]


class Tokens(NamedTuple):
    ids: list[int]
    """The sentence's own tokens, without special ones. Empty if it was dropped."""
    words: list[Span] | None = None
    """Each word's range in `ids`. Empty for a word that the tokenizer swallows."""
    second: int | None = None
    """Where in `ids` a pair's second text starts, after the frame's `joint`."""
    around: list[list[int]] | None = None
    """In a template, this sentence's own prefix, joint and suffix."""

    @property
    def units(self) -> list[Span]:
        """A range for each row of vectors."""
        return [(0, len(self.ids))] if self.words is None else self.words


class Encoded(NamedTuple):
    ids: list[int]
    offsets: list[Span]
    second: int | None = None
    around: list[list[int]] | None = None


class TypedIds(list[int]):
    """A sequence for the model, whose tokens are not all of type 0."""

    def __init__(self, ids: Iterable[int], types: list[int]) -> None:
        super().__init__(ids)
        self.types = types


@dataclass(frozen=True)
class Frame:
    """The special tokens around a sentence, and how many of its own fit between them."""

    prefix: list[int]
    suffix: list[int]
    room: int
    joint: list[int] | None = None
    """Those between the texts of a pair. None where texts come singly."""
    second_type: int = 0

    @classmethod
    def of(cls, card: ModelCard, bos: bool) -> "Frame":
        prefix = card.opening(bos)
        return cls(prefix, card.suffix, card.max_tokens - len(prefix) - len(card.suffix))

    def for_pairs(self, tokenizer: Tokenizer) -> "Frame":
        single, pair = tokenizer.encode("one two"), tokenizer.encode("one two", "one two")
        own, first, second = (
            [at for at, found in enumerate(encoding.sequence_ids) if found == sequence]
            for encoding, sequence in ((single, 0), (pair, 0), (pair, 1))
        )
        around = single.ids[: own[0]], single.ids[own[-1] + 1 :]
        if not second or (pair.ids[: first[0]], pair.ids[second[-1] + 1 :]) != around:
            raise InputError(
                "This tokenizer has no way to join a pair that matches its single sentences. "
                "Join the two texts in one column."
            )
        joint = pair.ids[first[-1] + 1 : second[0]]
        return replace(self, joint=joint, second_type=pair.type_ids[second[0]])

    def of_text(self, around: list[list[int]] | None) -> "Frame":
        if around is None:
            return self
        prefix, joint, suffix = around
        room = self.room + len(self.prefix + self.suffix) - len(prefix + suffix)
        return Frame(prefix, suffix, room, joint)

    def windows(self, length: int) -> list[Span]:
        """The fewest even, consecutive ranges that each fit."""
        count = -(-length // max(1, self.room))
        return [(length * n // count, length * (n + 1) // count) for n in range(count)]


def encode(tokenizer: Tokenizer, texts: Iterable[str]) -> Iterator[tuple[list[int], list[Span]]]:
    """Ids and character offsets. A literal `[SEP]` in the text is text."""
    tokenizer.encode_special_tokens = True
    for batch in batches(texts, len):
        if any(map(is_conversation, batch)):
            raise InputError("Conversations can be embedded and probed, but not used here.")
        for encoding in tokenizer.encode_batch(batch, add_special_tokens=False):
            yield encoding.ids, encoding.offsets


def plainly(tokenizer: Tokenizer, frame: Frame, texts: Sequence[str]) -> Iterator[Encoded]:
    """Without a template."""
    if frame.joint is None:
        return (Encoded(*found) for found in encode(tokenizer, texts))
    return _encode_pairs(tokenizer, frame.joint, texts)


def _encode_pairs(
    tokenizer: Tokenizer, joint: list[int], pairs: Sequence[str]
) -> Iterator[Encoded]:
    """As `encode`, and where the second text starts. The joint stands for the tab between them."""
    halves = encode(tokenizer, (text for pair in pairs for text in pair.split("\t")))
    for pair, (ids, offsets), (more, later) in zip(pairs, halves, halves, strict=True):
        shift = pair.index("\t") + 1
        offsets += [(shift - 1, shift)] * len(joint) + [(a + shift, b + shift) for a, b in later]
        whole = Encoded(ids + joint + more, offsets, len(ids + joint))
        yield whole if ids and more else Encoded([], [])


def unknown_id(tokenizer: Tokenizer) -> int | None:
    """A unigram model does not say what it calls that token, but all call it one of these."""
    names = [getattr(tokenizer.model, "unk_token", None)]
    if isinstance(tokenizer.model, Unigram):
        names = ["<unk>", "[UNK]"]
    ids = (tokenizer.token_to_id(name) for name in names if name)
    return next((found for found in ids if found is not None), None)


def align(offsets: Sequence[Span], spans: Sequence[Sequence[int]]) -> list[Span]:
    """For each word, the range of tokens whose characters overlap it."""
    starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
    ranges = []
    for start, end in spans:
        first = bisect_right(ends, start)
        ranges.append((first, max(first, bisect_left(starts, end))))
    return ranges


def fitted(
    encoded: Iterable[Encoded],
    frame: Frame,
    settings: TokenizeSettings,
    texts: Sequence[str],
    spans: Sequence[Sequence[Sequence[int]]] | None = None,
) -> list[Tokens]:
    """With their words aligned, and what is too long refused or dropped."""
    found = []
    for index, (ids, offsets, second, around) in enumerate(encoded):
        room = frame.of_text(around).room
        if len(ids) > room and (settings.too_long != "window" or room < 1):
            if settings.too_long != "drop":
                rest = sum(map(len, around or ()))
                takes = f"{max(0, room):,}" + (f" beside the {rest:,} around it" if rest else "")
                raise InputError(
                    f"The sentence {texts[index][:60]!r}... has {len(ids):,} tokens, and the model "
                    f"takes {takes}. Set `tokenize.too_long` to "
                    f"{'window or drop' if room > 0 else 'drop'}."
                )
            ids, offsets = [], []
        words = None if spans is None else align(offsets, spans[index])
        found.append(Tokens(ids, words, second, around))
    return found
