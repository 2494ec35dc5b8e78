"""Where each pooled token of a text lies, so that its score can be shown in that text."""

from bisect import bisect_right
from typing import NamedTuple

from pipeline.models.tokenizing import Encoded, Frame, Tokens
from pipeline.store.conversation import message_starts


class TokenPlaces(NamedTuple):
    """Describes the tokens of one text that `mean` pools. Each field has an item for each token."""

    ids: list[int]
    starts: list[int]
    ends: list[int]
    """Its characters in the text. A token of a tool call has none."""
    messages: list[int]
    """The index of its message. A text that is no conversation is one message."""
    pieces: list[str]
    """What to show of it. A message's pieces join into all that the model read of that message."""


def token_places(text: str, encoded: Encoded, frame: Frame) -> TokenPlaces:
    """Describes the pooled tokens of a text, given what the `Prompter` made of it."""
    tokens = Tokens(encoded.ids, None, encoded.second, encoded.around, encoded.gaps)
    source = encoded.prompt or text
    source_offsets = encoded.prompt_offsets or encoded.offsets
    content_starts = message_starts(text)
    places = TokenPlaces([], [], [], [], [])
    for first, stop in tokens.pooled_ranges(frame):
        if first >= stop:
            continue
        shown_until = source_offsets[first][0]
        for index in range(first, stop):
            start, end = encoded.offsets[index]
            # A piece starts where the last ended, since a tokenizer may drop the spaces between.
            piece_end = max(shown_until, source_offsets[index][1])
            places.ids.append(encoded.ids[index])
            places.starts.append(start)
            places.ends.append(end)
            places.messages.append(bisect_right(content_starts, start) - 1)
            places.pieces.append(source[shown_until:piece_end])
            shown_until = piece_end
    return places
