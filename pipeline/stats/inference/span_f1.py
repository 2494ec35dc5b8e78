"""Span F1 under a bootstrap, as in the CoNLL evaluation (Tjong Kim Sang and Buchholz 2000).

It is 2 × hits / (gold spans + predicted spans). A predicted span is a hit if a gold span has the
same start, end and type. Each span is counted at its last word, which makes all three counts sums
over words that the bootstrap can resample.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.corpora.bio import opens_span
from pipeline.stats.inference.bootstrap import Bootstrap


class _Spans(NamedTuple):
    """The spans that some tags mark. Both fields have the shape (..., words)."""

    is_end: NDArray
    """Whether a span ends at the word."""
    start: NDArray
    """The index of the word at which the latest span started."""


def span_f1(
    bootstrap: Bootstrap,
    gold: NDArray,
    predicted: NDArray,
    tags: Sequence[str],
    examples: pd.DataFrame,
) -> NDArray:
    """Compute the F1 of the spans that the predicted tags mark.

    Args:
        bootstrap: It gives the draws.
        gold: Indices into `tags`, as (words,).
        predicted: Indices into `tags`, as (..., words).
        tags: The names of the tags, such as `B-PER` and `O`.
        examples: The `sentence` and the dump's `row` of each word. A span continues only over
            consecutive rows of one sentence.

    Returns:
        The F1 in each draw, as (draws + 1, ...), or NaN where neither side has a span.
    """
    sentences = examples["sentence"].to_numpy()
    is_next_word = (np.diff(examples["row"]) == 1) & (np.diff(sentences) == 0)
    follows_previous = np.r_[False, is_next_word]
    gold_spans = _find_spans(gold, tags, follows_previous)
    predicted_spans = _find_spans(predicted, tags, follows_previous)

    type_of_tag = pd.factorize(pd.Series([tag[2:] for tag in tags]))[0]
    hits = (
        gold_spans.is_end
        & predicted_spans.is_end
        & (gold_spans.start == predicted_spans.start)
        & (type_of_tag[gold] == type_of_tag[predicted])
    )
    span_counts = bootstrap.sums(gold_spans.is_end.astype(int) + predicted_spans.is_end, sentences)
    hit_counts = bootstrap.sums(hits, sentences)
    return np.asarray(2 * hit_counts / np.where(span_counts > 0, span_counts, np.nan))


def _find_spans(labels: NDArray, tags: Sequence[str], follows_previous: NDArray) -> _Spans:
    """Decode tags into spans, for all the leading axes at once.

    Args:
        labels: Indices into `tags`, as (..., words).
        tags: The names of the tags.
        follows_previous: Whether each word directly follows the one before it, as (words,).
    """
    opens_after = np.zeros((len(tags), len(tags)), bool)
    for index, previous_tag in enumerate(tags):
        opens_after[index] = [opens_span(previous_tag, tag) for tag in tags]

    is_inside = np.array([tag != "O" for tag in tags])[labels]
    previous_labels = np.roll(labels, 1, -1)
    # After a break, such as the end of a sentence, any tag but O starts a span.
    is_start = np.where(follows_previous, opens_after[previous_labels, labels], is_inside)
    next_word_continues = np.roll(is_inside & ~is_start, -1, -1)
    start_indices = np.where(is_start, np.arange(len(follows_previous)), -1)
    return _Spans(
        is_end=is_inside & ~next_word_continues,
        start=np.maximum.accumulate(start_indices, -1),
    )
