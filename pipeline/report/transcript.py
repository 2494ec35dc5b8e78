"""A text or a conversation, turn by turn, with each probed token coloured by its score."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from pipeline.report.table import Models
from pipeline.store.conversation import is_conversation, messages_of

# Of a message or a field that was not probed, only this many characters are shown.
_LONGEST_CONTEXT = 600
# At full strength, black text must still be easy to read on the colour.
_STRONGEST = 0.75


class ScoredText(NamedTuple):
    """A text with the scores of its probed tokens. The last three fields have an item a token."""

    title: str
    text: str
    pieces: Sequence[str]
    messages: Sequence[int]
    scores: Sequence[float]


class Span(NamedTuple):
    """Some characters of a turn."""

    text: str
    score: float | None = None
    """None where no token was scored."""
    strength: float = 0
    """The opacity of its colour."""


class Turn(NamedTuple):
    """One message, or one of its other fields. A text that is no conversation has no speaker."""

    speaker: str
    spans: list[Span]


@dataclass
class Transcript:
    """A block of the page."""

    title: str
    turns: list[Turn]
    models: Models = ()
    kind = "transcript"


def signed_score(score: float) -> str:
    """Writes a score with its sign, as in "−1.25"."""
    return f"{score:+z.2f}".replace("-", "−")


def _score_range(texts: Sequence[ScoredText]) -> tuple[float, float]:
    """Returns the scores that get the strongest blue and the strongest orange."""
    scores = np.concatenate([[-1, 1], *(text.scores for text in texts)])
    return float(scores.min()), float(scores.max())


def colour_key(texts: Sequence[ScoredText], positive: str) -> str:
    """Says what the colours of these texts' transcripts mean."""
    lowest, highest = _score_range(texts)
    return (
        f"Scores are log-odds. Orange tokens speak for '{positive}', up to "
        f"{signed_score(highest)}, and blue ones against it, down to {signed_score(lowest)}. Grey "
        "text was read by the model, and not by the probe."
    )


def transcripts_of(
    texts: Sequence[ScoredText], most_tokens: int | None = None, models: Models = ()
) -> list[Transcript]:
    """Lays out texts under one scale of colours.

    Args:
        texts: Those to show together.
        most_tokens: Of a longer text, only so many tokens around the highest score are shown.
        models: Those that the transcripts are about.
    """
    lowest, highest = _score_range(texts)
    transcripts = []
    for text in texts:
        spans_by_message = {}
        for message, tokens in groupby(_shown_tokens(text, most_tokens), lambda token: token[0]):
            spans = []
            for _, piece, score in tokens:
                strength = score / (highest if score > 0 else lowest) if score else 0
                spans.append(Span(piece, score, _STRONGEST * strength))
            spans_by_message[message] = spans
        transcripts.append(Transcript(text.title, _turns(text.text, spans_by_message), models))
    return transcripts


def _shown_tokens(text: ScoredText, most_tokens: int | None) -> list[tuple[int, str, float | None]]:
    """Lists the message, the characters and the score of each token that is shown."""
    count = len(text.scores)
    shown = most_tokens or count
    start = max(0, min(int(np.argmax(text.scores)) - shown // 2, count - shown))
    tokens: list[tuple[int, str, float | None]] = []
    for index in range(start, min(count, start + shown)):
        message = int(text.messages[index])
        score = float(text.scores[index])
        # A character may take several tokens, and gets the highest of their scores.
        if not text.pieces[index] and tokens:
            message, piece, earlier_score = tokens.pop()
            tokens.append((message, piece, max(score, earlier_score or score)))
        else:
            tokens.append((message, text.pieces[index], score))
    if start:
        tokens.insert(0, (tokens[0][0], "… ", None))
    if start + shown < count:
        tokens.append((tokens[-1][0], " …", None))
    return tokens


def _turns(text: str, spans_by_message: dict[int, list[Span]]) -> list[Turn]:
    """Gives each message its scored tokens, or else its plain text."""
    if not is_conversation(text):
        return [Turn("", spans_by_message[0])]
    turns = []
    for index, message in enumerate(messages_of(text)):
        spans = spans_by_message.get(index)
        for name, field in message.fields:
            # A probed message has its calls among its tokens.
            if name != "tool_call_id" and not (spans and name == "tool_calls"):
                turns.append(Turn(f"{message.role} ({name.replace('_', ' ')})", _context(field)))
        if spans or message.content:
            turns.append(Turn(message.role, spans or _context(message.content)))
    return turns


def _context(text: str) -> list[Span]:
    is_cut = len(text) > _LONGEST_CONTEXT
    return [Span(text[:_LONGEST_CONTEXT] + "…" * is_cut)]
