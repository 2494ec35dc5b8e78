"""Turning text into token ids, and words into ranges of subwords.

A sentence's tokens are kept apart from its *frame*, the special tokens that go around it. So a
long sentence can be read in windows, each in the same frame. Words are aligned with tokens by
their character offsets. Nothing here imports torch.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tokenizers import Encoding, Tokenizer
from tokenizers.models import Unigram

from pipeline.errors import InputError
from pipeline.models.card import ModelCard
from pipeline.models.settings import TokenizeSettings
from pipeline.runtime.batches import batches
from pipeline.store.conversation import is_conversation

# A range of characters or of tokens, from its start up to but not including its end.
Span = tuple[int, int]


class Tokens(NamedTuple):
    """A tokenized sentence, as a row of the token table holds it.

    Attributes:
        ids: The sentence's tokens, without its frame. Empty if the sentence was dropped.
        words: Each word's range in `ids`. It is empty for a word that the tokenizer swallows.
        second: Where in `ids` a pair's second text starts, after the frame's `joint`.
        around: In a template, the prefix, joint and suffix of this sentence, in that order.
        gaps: The ranges of `ids` that lie between the chosen turns of a conversation.
    """

    ids: list[int]
    words: list[Span] | None = None
    second: int | None = None
    around: list[list[int]] | None = None
    gaps: list[Span] | None = None

    @property
    def units(self) -> list[Span]:
        """The range of tokens behind each row of vectors: each word, or else the whole sentence."""
        return [(0, len(self.ids))] if self.words is None else self.words

    def pooled_ranges(self, frame: "Frame") -> list[Span]:
        """Returns the ranges of `ids` that may be pooled: all but a pair's joint and the gaps."""
        gaps = self.gaps or []
        if self.second is not None:
            joint = frame.for_text(self.around).joint or ()
            gaps = [(self.second - len(joint), self.second)]
        starts = [0, *(end for _, end in gaps)]
        ends = [*(start for start, _ in gaps), len(self.ids)]
        return list(zip(starts, ends, strict=True))


class Encoded(NamedTuple):
    """A sentence whose words are not yet aligned.

    `offsets` holds each token's characters in the text. In a template, `prompt_offsets` holds
    those in the whole `prompt`. The other fields are those of `Tokens`.
    """

    ids: list[int]
    offsets: list[Span]
    second: int | None = None
    around: list[list[int]] | None = None
    gaps: list[Span] | None = None
    prompt: str = ""
    prompt_offsets: list[Span] | None = None


class TypedIds(list[int]):
    """The ids of an input whose token types are not all 0, as in BERT's pairs."""

    def __init__(self, ids: Iterable[int], types: list[int]) -> None:
        super().__init__(ids)
        self.types = types


@dataclass(frozen=True)
class Frame:
    """The special tokens around a sentence.

    Attributes:
        prefix: Those before it.
        suffix: Those after it.
        room: How many of the sentence's tokens fit between them.
        joint: Those between the texts of a pair. None where texts come singly.
        second_type: The token type of a pair's second text.
    """

    prefix: list[int]
    suffix: list[int]
    room: int
    joint: list[int] | None = None
    second_type: int = 0

    @classmethod
    def from_card(cls, card: ModelCard, bos: bool) -> "Frame":
        """Returns a model's frame for single texts. `bos` is that of `TokenizeSettings`."""
        prefix = card.prefix_tokens(bos)
        room = card.max_tokens - len(prefix) - len(card.suffix)
        return cls(prefix, card.suffix, room)

    def for_pairs(self, tokenizer: Tokenizer) -> "Frame":
        """Returns this frame with a joint, which is learned by tokenizing a sample pair."""
        single = tokenizer.encode("one two")
        pair = tokenizer.encode("one two", "one two")
        text = _positions_of_sequence(single, 0)
        first = _positions_of_sequence(pair, 0)
        second = _positions_of_sequence(pair, 1)
        prefix = single.ids[: text[0]]
        suffix = single.ids[text[-1] + 1 :]
        if not second or pair.ids[: first[0]] != prefix or pair.ids[second[-1] + 1 :] != suffix:
            raise InputError(
                "This tokenizer has no way to join a pair that matches its single sentences. "
                "Join the two texts in one column."
            )
        joint = pair.ids[first[-1] + 1 : second[0]]
        return replace(self, joint=joint, second_type=pair.type_ids[second[0]])

    def for_text(self, around: list[list[int]] | None) -> "Frame":
        """Returns one text's frame, given its `Tokens.around`. Without a template, it is this."""
        if around is None:
            return self
        prefix, joint, suffix = around
        max_tokens = self.room + len(self.prefix) + len(self.suffix)
        return Frame(prefix, suffix, max_tokens - len(prefix) - len(suffix), joint)

    def windows(self, length: int) -> list[Span]:
        """Cuts `length` tokens into the fewest even, consecutive ranges that each fit."""
        room = max(1, self.room)
        count = (length + room - 1) // room
        return [(length * n // count, length * (n + 1) // count) for n in range(count)]


def _positions_of_sequence(encoding: Encoding, sequence: int) -> list[int]:
    """Returns the positions of the tokens of a pair's first (0) or second (1) text."""
    return [position for position, owner in enumerate(encoding.sequence_ids) if owner == sequence]


def encode(tokenizer: Tokenizer, texts: Iterable[str]) -> Iterator[tuple[list[int], list[Span]]]:
    """Yields the ids and the character offsets of each text, without special tokens."""
    # With this on, a literal `[SEP]` in a text is ordinary characters.
    tokenizer.encode_special_tokens = True
    for batch in batches(texts, len):
        if any(map(is_conversation, batch)):
            raise InputError("Conversations can be embedded and probed, but not used here.")
        for encoding in tokenizer.encode_batch(batch, add_special_tokens=False):
            yield encoding.ids, encoding.offsets


def encode_without_template(
    tokenizer: Tokenizer, frame: Frame, texts: Sequence[str]
) -> Iterator[Encoded]:
    """Tokenizes single texts, or pairs if the frame has a joint."""
    if frame.joint is None:
        return (Encoded(ids, offsets) for ids, offsets in encode(tokenizer, texts))
    return _encode_pairs(tokenizer, frame.joint, texts)


def _encode_pairs(
    tokenizer: Tokenizer, joint: list[int], pairs: Sequence[str]
) -> Iterator[Encoded]:
    """Tokenizes the halves of each pair apart. The joint stands for the tab between them."""
    halves = encode(tokenizer, _split_pairs(pairs))
    # Both arguments are one iterator, so each step takes two halves from it.
    for pair, first, second in zip(pairs, halves, halves, strict=True):
        first_ids, first_offsets = first
        second_ids, second_offsets = second
        if not first_ids or not second_ids:
            yield Encoded(ids=[], offsets=[])
            continue
        shift = pair.index("\t") + 1
        joint_offsets = [(shift - 1, shift)] * len(joint)
        shifted_offsets = [(start + shift, end + shift) for start, end in second_offsets]
        yield Encoded(
            ids=first_ids + joint + second_ids,
            offsets=first_offsets + joint_offsets + shifted_offsets,
            second=len(first_ids) + len(joint),
        )


def _split_pairs(pairs: Iterable[str]) -> Iterator[str]:
    for pair in pairs:
        yield from pair.split("\t")


def unknown_id(tokenizer: Tokenizer) -> int | None:
    """Returns the id of the token for unknown characters, if the tokenizer has one."""
    names = [getattr(tokenizer.model, "unk_token", None)]
    if isinstance(tokenizer.model, Unigram):
        # A unigram model does not say what it calls the token, but all use one of these names.
        names = ["<unk>", "[UNK]"]
    for name in names:
        token_id = tokenizer.token_to_id(name) if name else None
        if token_id is not None:
            return token_id
    return None


def align(offsets: Sequence[Span], spans: Sequence[Sequence[int]]) -> list[Span]:
    """Finds, for each word, the range of tokens whose characters overlap it.

    Args:
        offsets: Each token's range of characters, in the order of the text.
        spans: Each word's range of characters.
    """
    token_starts = [start for start, _ in offsets]
    token_ends = [end for _, end in offsets]
    ranges = []
    for word_start, word_end in spans:
        start = bisect_right(token_ends, word_start)
        end = bisect_left(token_starts, word_end)
        ranges.append((start, max(start, end)))
    return ranges


def fit_to_frame(
    encoded: Iterable[Encoded],
    frame: Frame,
    settings: TokenizeSettings,
    texts: Sequence[str],
    spans: Sequence[Sequence[Sequence[int]]] | None = None,
) -> list[Tokens]:
    """Refuses or drops the sentences that are too long, and aligns the words of all.

    Args:
        encoded: One for each of `texts`.
        frame: It says how many tokens fit.
        settings: Its `too_long` says what happens to a sentence with more.
        texts: For the message.
        spans: For each text, the character range of each word. None for whole sentences.
    """
    sentences = []
    for index, sentence in enumerate(encoded):
        room = frame.for_text(sentence.around).room
        can_use_windows = settings.too_long == "window" and room > 0
        if len(sentence.ids) > room and not can_use_windows:
            if settings.too_long != "drop":
                raise _too_long_error(texts[index], len(sentence.ids), room, sentence.around)
            sentence = sentence._replace(ids=[], offsets=[], gaps=None)
        words = None if spans is None else align(sentence.offsets, spans[index])
        tokens = Tokens(sentence.ids, words, sentence.second, sentence.around, sentence.gaps)
        sentences.append(tokens)
    return sentences


def _too_long_error(
    text: str, length: int, room: int, around: list[list[int]] | None
) -> InputError:
    """Returns the error for a text of `length` tokens, of which only `room` fit."""
    limit = f"{max(0, room):,}"
    template_length = sum(len(part) for part in around or ())
    if template_length:
        limit += f" beside the {template_length:,} around it"
    remedies = "window or drop" if room > 0 else "drop"
    return InputError(
        f"The sentence {text[:60]!r}... has {length:,} tokens, and the model takes {limit}. "
        f"Set `tokenize.too_long` to {remedies}."
    )
