"""Tells which tokens of a prompt are the user's text, and which characters of that text each is.

A prompt is built from pieces and tokenized as one string, because a token may straddle the edge of
a piece. A token that holds any character of a pooled piece is the text's.
"""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from pipeline.models.tokenizing import Encoded, Span, align


class Piece(NamedTuple):
    """A part of a prompt.

    Attributes:
        text: Its characters.
        is_markup: Whether it is the template's. Only there are markers read as special tokens.
        start: Where it starts in the user's text. None for a piece that is not pooled.
        part: Which message it belongs to, or which text of a pair.
        is_verbatim: False if the template has written it anew, as it does a tool call. Its tokens
            then have no characters in the user's text, and all stand at `start`.
    """

    text: str
    is_markup: bool = False
    start: int | None = None
    part: int = 0
    is_verbatim: bool = True


class _Stretch(NamedTuple):
    """Characters `start` to `end` of a prompt, which are those of a pooled piece."""

    piece: Piece
    start: int
    end: int


def join_pieces(pieces: Sequence[Piece]) -> str:
    """Returns the prompt."""
    return "".join(piece.text for piece in pieces)


def separate_text(
    pieces: Sequence[Piece], ids: list[int], offsets: list[Span], paired: bool
) -> Encoded:
    """Separates the text's tokens from those around it.

    Args:
        pieces: The prompt.
        ids: Its tokens.
        offsets: Their characters in the prompt. The result's are places in the user's text.
        paired: Whether its two parts are a pair of texts, and not turns of a conversation.
    """
    parts = _pooled_parts(pieces)
    ranges = align(offsets, [(part[0].start, part[-1].end) for part in parts])
    has_tokens = [start < end for start, end in ranges]
    if not (all(has_tokens) if paired else any(has_tokens)):
        return Encoded(ids=[], offsets=[])

    first_token = ranges[has_tokens.index(True)][0]
    text_offsets: list[Span] = []
    part_ranges = []
    for part, (start, end) in zip(parts, ranges, strict=True):
        if start == end:
            continue
        # A token that holds characters of two parts is the first's.
        start = max(start, first_token + len(text_offsets))
        between_count = start - first_token - len(text_offsets)
        if between_count:
            # The tokens between a pair's texts stand for the tab there.
            place = text_offsets[-1][1]
            text_offsets += [(place, place + paired)] * between_count
        for left, right in offsets[start:end]:
            text_offsets.append((_place_in_text(part, left), _place_in_text(part, right)))
        part_ranges.append((start - first_token, len(text_offsets)))

    end_token = first_token + len(text_offsets)
    text_ids = ids[first_token:end_token]
    between = [(first[1], second[0]) for first, second in pairwise(part_ranges)]
    return Encoded(
        ids=text_ids,
        offsets=text_offsets,
        second=part_ranges[1][0] if paired else None,
        around=[ids[:first_token], text_ids[slice(*between[0])] if paired else [], ids[end_token:]],
        gaps=None if paired else between or None,
        prompt=join_pieces(pieces),
        prompt_offsets=offsets[first_token:end_token],
    )


def _pooled_parts(pieces: Sequence[Piece]) -> list[list[_Stretch]]:
    """Finds where in the prompt each pooled piece lies, and groups them by their part."""
    stretches = []
    start = 0
    for piece in pieces:
        end = start + len(piece.text)
        if piece.start is not None:
            stretches.append(_Stretch(piece, start, end))
        start = end
    return [list(part) for _, part in groupby(stretches, lambda stretch: stretch.piece.part)]


def _place_in_text(stretches: list[_Stretch], character: int) -> int:
    """Maps a place in the prompt to one in the text. Markup maps to the end of the text before."""
    next_origin = None
    for stretch in reversed(stretches):
        origin = stretch.piece.start or 0
        if character >= stretch.start:
            place = origin
            if stretch.piece.is_verbatim:
                place += min(character, stretch.end) - stretch.start
            # A stand-in may be longer than its marker, and must not reach into the next stretch.
            return place if next_origin is None else min(place, next_origin)
        next_origin = origin
    return next_origin or 0
