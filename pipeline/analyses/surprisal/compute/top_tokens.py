"""What each layer would predict, through the logit lens, at the first token of each word."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd
import torch

from pipeline.analyses.surprisal.compute.masked import Text
from pipeline.analyses.surprisal.compute.reader import Reader, word_of_each_token
from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError
from pipeline.models.variants import VariantRunner, lenses
from pipeline.runtime.cuda import indices_on

_COLUMNS = ["sentence", "position", "word", "layer", "rank", "token", "probability"]


class _Queries(NamedTuple):
    """The inputs that make a model predict the first token of each word of a sentence."""

    words: list[int]
    """The positions of the words that can be predicted."""
    rows: list[list[int]]
    """The model's input, as (rows, tokens)."""
    places: list[tuple[int, int]]
    """For each word, the row and the token whose logits predict it."""


def top_tokens(reader: Reader, sentences: Sequence[Sentence], count: int) -> pd.DataFrame:
    """List the `count` likeliest tokens for each word and layer, with their probabilities."""
    rows = []
    with torch.inference_mode():
        for number, sentence in enumerate(sentences):
            for row in _sentence_rows(reader, sentence, count):
                rows.append((number, *row))
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table.sort_values(["sentence", "position", "layer"], kind="stable", ignore_index=True)


def _sentence_rows(
    reader: Reader, sentence: Sentence, count: int
) -> Iterator[tuple[int, str, int, int, str, float]]:
    """Yield one sentence's rows of the table, without the first column."""
    model = reader.model
    queries = _make_queries(reader, sentence)
    if not queries.words:
        return
    row_indices, token_indices = indices_on(model.device, queries.places).T
    inputs = indices_on(model.device, queries.rows)
    logits_by_layer = VariantRunner(model).logits(
        lenses(model), inputs, (row_indices, token_indices)
    )
    for layer, logits in enumerate(logits_by_layer):
        top = logits.float().softmax(-1).topk(min(count, logits.shape[1]))
        by_word = zip(queries.words, top.indices.tolist(), top.values.tolist(), strict=True)
        for position, tokens, probabilities in by_word:
            word = sentence.words[position]
            for rank, (token, probability) in enumerate(zip(tokens, probabilities, strict=True), 1):
                yield position, word, layer, rank, reader.decode([token]), probability


def _make_queries(reader: Reader, sentence: Sentence) -> _Queries:
    """Make one row for a causal model, or a masked row for each word for a masked model."""
    frame = reader.frame
    ids, offsets = reader.encode([sentence.text])[0]
    if len(ids) > frame.room:
        raise InputError(
            f"Top predictions are for short sentences, and {sentence.text[:40]!r}… has "
            f"{len(ids):,} tokens, of {frame.room:,} at most."
        )
    first_tokens: dict[int, int] = {}
    for token, word in enumerate(word_of_each_token(offsets, sentence.spans)):
        first_tokens.setdefault(word, token)

    queries = _Queries(words=[], rows=[], places=[])
    if reader.model.card.causal:
        queries.rows.append([*frame.prefix, *ids])
        for word, token in first_tokens.items():
            previous = len(frame.prefix) + token - 1
            # Without a BOS token, nothing predicts the first word.
            if previous >= 0:
                queries.words.append(word)
                queries.places.append((0, previous))
        return queries

    text = Text(ids, reader.word_numbers(sentence.text))
    for row, (word, token) in enumerate(first_tokens.items()):
        queries.words.append(word)
        queries.rows.append(reader.masked.masked_row(ids, 0, text.tokens_to_mask(token)))
        queries.places.append((row, len(frame.prefix) + token))
    return queries
