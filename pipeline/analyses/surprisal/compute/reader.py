"""Surprisal in bits, by token or by word, from a causal or a masked language model.

A `Reader` tokenizes sentences and hands them to the scorer for its kind of model. It slides a
window over a text that is too long for a causal model, and sums the tokens of each word.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.analyses.surprisal.compute.causal import NEXT_TOKEN, WORD_START, CausalScorer
from pipeline.analyses.surprisal.compute.masked import MaskedScorer, Text
from pipeline.analyses.surprisal.settings import BehaviourOptions
from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError
from pipeline.models.card import ModelCard
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import copy_backend_tokenizer
from pipeline.models.tokenizing import Frame, Span, encode
from pipeline.models.variants import PLAIN, Variant

# Byte-level BPE and SentencePiece begin a word's first token with one of these.
_SPACE_MARKS = ("Ġ", "▁")
# A text's token ids, and the characters that each token covers.
_Encoded = tuple[list[int], list[Span]]


class _Window(NamedTuple):
    """A range of a text's tokens that fits the model. Those before `first_scored` are context."""

    start: int
    first_scored: int
    end: int


def model_warnings(card: ModelCard, bos: bool) -> list[str]:
    """Return the warnings that go with any surprisal from this model."""
    warnings = list(card.warnings)
    if bos and card.causal and not card.prefix_tokens(bos):
        warnings.append("The model has no BOS token, so first words have no surprisal.")
    return warnings


class Reader:
    """Computes the surprisal of sentences, and keeps a running perplexity.

    Args:
        model: A language model with its head.
        tokenizer: The model's tokenizer from transformers.
        bos: Whether a causal model sees a BOS token first. Without one, the first token has no
            surprisal.
        boundary: Whether to charge each word boundary to the word that it ends. For causal models.
        context: The most tokens that the model sees at once, if fewer than it could.
        masking: How a masked model hides tokens. See `MaskedScorer`.
    """

    def __init__(
        self,
        model: LanguageModel,
        tokenizer: Any,
        bos: bool,
        boundary: bool,
        context: int | None = None,
        masking: str = "token",
    ) -> None:
        self.model = model
        self.tokenizer = copy_backend_tokenizer(tokenizer)
        self.decode = tokenizer.decode
        if masking == "word_l2r" and model.card.causal:
            raise InputError("`masking` is for masked models, and this one is causal.")
        if boundary and not model.card.causal:
            raise InputError("The `boundary` correction is defined for causal models only.")
        self.frame = _scoring_frame(model.card, bos, context)

        self.word_starts: set[int] = set()
        word_start_ids = None
        if boundary:
            self.word_starts = self._find_word_starts()
            word_start_ids = torch.tensor(sorted(self.word_starts), device=model.device)
        self.causal = CausalScorer(model, word_start_ids)
        self.masked = MaskedScorer(model, self.frame, tokenizer.mask_token_id, masking)
        self.scored_tokens = 0
        self._total_bits = 0.0

    @classmethod
    def from_options(
        cls, model: LanguageModel, tokenizer: Any, options: BehaviourOptions, masking: str
    ) -> Self:
        """Make the reader that an entry of the params asks for, with this `masking`."""
        return cls(model, tokenizer, options.bos, options.boundary, options.context, masking)

    @property
    def perplexity(self) -> float | None:
        """The last variant's, over all tokens scored so far, without the boundary correction."""
        if not self.scored_tokens:
            return None
        return 2 ** (self._total_bits / self.scored_tokens)

    def __call__(self, sentences: Sequence[Sentence]) -> list[NDArray]:
        """Return each sentence's surprisals under the unchanged model, as (words,)."""
        return [bits[0] for bits in self.by_word(sentences, PLAIN)]

    def by_word(self, sentences: Sequence[Sentence], variants: Sequence[Variant]) -> list[NDArray]:
        """Return each sentence's surprisals, as (variants, words).

        A word is NaN if one of its tokens is not scored, or if no token counts for it.
        """
        encoded = self.encode([sentence.text for sentence in sentences])
        token_bits = self._score_tokens(sentences, encoded, variants)
        word_bits = []
        for sentence, (_, offsets), bits in zip(sentences, encoded, token_bits, strict=True):
            words = word_of_each_token(offsets, sentence.spans)
            word_count = len(sentence.spans)
            sums = np.stack([np.bincount(words, row, minlength=word_count) for row in bits])
            has_tokens = np.bincount(words, minlength=word_count) > 0
            word_bits.append(np.where(has_tokens, sums, np.nan))
        return word_bits

    def by_token(self, sentences: Sequence[Sentence], variants: Sequence[Variant]) -> list[NDArray]:
        """Return each sentence's surprisals, as (variants, tokens). An unscored token is NaN."""
        encoded = self.encode([sentence.text for sentence in sentences])
        return self._score_tokens(sentences, encoded, variants)

    def encode(self, texts: Sequence[str]) -> list[_Encoded]:
        """Tokenize texts, and refuse one with no tokens or with a token that the model lacks."""
        encoded = list(encode(self.tokenizer, texts))
        token_ids = [ids for ids, _ in encoded]
        for text, ids in zip(texts, token_ids, strict=True):
            if not ids:
                raise InputError(f"The sentence {text!a} has no tokens in this model.")
        self.model.require_embedded([self.frame.prefix, self.frame.suffix, *token_ids])
        return encoded

    def word_numbers(self, text: str) -> list[int | None]:
        """Return each token's word as the tokenizer splits them, if the masking needs that."""
        if self.masked.masking != "word_l2r":
            return []
        return list(self.tokenizer.encode(text, add_special_tokens=False).word_ids)

    def _score_tokens(
        self, sentences: Sequence[Sentence], encoded: list[_Encoded], variants: Sequence[Variant]
    ) -> list[NDArray]:
        """Return each sentence's surprisals in bits, as (variants, tokens)."""
        token_ids = [ids for ids, _ in encoded]
        if self.model.card.causal:
            log_probabilities = self._score_causal(token_ids, variants)
        else:
            log_probabilities = self._score_masked(sentences, token_ids, variants)
        return [-nats / math.log(2) for nats in log_probabilities]

    def _score_masked(
        self, sentences: Sequence[Sentence], token_ids: list[list[int]], variants: Sequence[Variant]
    ) -> list[NDArray]:
        """Return each text's log-probabilities in nats, as (variants, tokens)."""
        texts = []
        for sentence, ids in zip(sentences, token_ids, strict=True):
            texts.append(Text(ids, self.word_numbers(sentence.text)))
        log_probabilities = self.masked(texts, variants)
        for nats in log_probabilities:
            self._add_to_perplexity(nats)
        return log_probabilities

    def _score_causal(
        self, token_ids: list[list[int]], variants: Sequence[Variant]
    ) -> list[NDArray]:
        """Return each text's log-probabilities in nats, as (variants, tokens)."""
        prefix = self.frame.prefix
        windows_by_text = [_sliding_windows(len(ids), self.frame.room) for ids in token_ids]
        sequences = []
        for ids, windows in zip(token_ids, windows_by_text, strict=True):
            sequences += [(*prefix, *ids[window.start : window.end]) for window in windows]
        window_scores = iter(self.causal(sequences, variants))

        log_probabilities = []
        for ids, windows in zip(token_ids, windows_by_text, strict=True):
            # Column t holds what the model predicts after t tokens of the text.
            scores = np.full((len(variants), 2, len(ids) + 1), np.nan)
            for start, first_scored, end in windows:
                # The added column stands for the prediction after no token at all.
                padding = ((0, 0), (0, 0), (1, 0))
                padded = np.pad(next(window_scores), padding, constant_values=np.nan)
                context_length = len(prefix) + first_scored - start
                scores[..., first_scored : end + 1] = padded[..., context_length:]
            nats = scores[:, NEXT_TOKEN, :-1]
            self._add_to_perplexity(nats)
            if self.word_starts:
                nats = nats + self._boundary_correction(ids, scores[:, WORD_START])
            log_probabilities.append(nats)
        return log_probabilities

    def _add_to_perplexity(self, nats: NDArray) -> None:
        """Count the last variant of one text's log-probabilities (variants, tokens)."""
        self.scored_tokens += int(np.isfinite(nats[-1]).sum())
        self._total_bits -= float(np.nansum(nats[-1])) / math.log(2)

    def _find_word_starts(self) -> set[int]:
        """Return the ids of the model's tokens that start a word."""
        word_starts = set()
        for token, token_id in self.tokenizer.get_vocab().items():
            if token.startswith(_SPACE_MARKS) and token_id not in self.model.card.unembedded:
                word_starts.add(token_id)
        if not word_starts:
            raise InputError(
                "The `boundary` correction needs a tokenizer that marks the start of a word."
            )
        return word_starts

    def _boundary_correction(self, ids: list[int], boundary_logs: NDArray) -> NDArray:
        """Charge each word boundary to the word that it ends (Pimentel and Meister 2024).

        Args:
            ids: The tokens of a text.
            boundary_logs: The log-probability that a word starts after each number of tokens, as
                (variants, tokens + 1).

        Returns:
            What to add to the tokens' log-probabilities, as (variants, tokens).
        """
        # The end of the text is a boundary too.
        is_boundary = np.array([token in self.word_starts for token in ids] + [True])
        boundary_after = np.where(is_boundary[1:], boundary_logs[:, 1:], 0)
        boundary_before = np.where(is_boundary[:-1], boundary_logs[:, :-1], 0)
        correction: NDArray = boundary_after - boundary_before
        if not is_boundary[0]:
            # A text's first word carries no mark, so it is conditioned on having none.
            correction[:, 0] -= np.log(-np.expm1(boundary_logs[:, 0]))
        return correction


def _scoring_frame(card: ModelCard, bos: bool, context: int | None) -> Frame:
    """Choose the special tokens around a text. A causal model gets none after the text."""
    if card.causal:
        card = replace(card, prefix=card.prefix if bos else [], suffix=[])
    if context:
        card = replace(card, max_tokens=min(card.max_tokens, context))
    frame = Frame.from_card(card, bos)
    if frame.room < 2:
        raise InputError(f"context: {context} leaves no room for text.")
    return frame


def _sliding_windows(length: int, room: int) -> list[_Window]:
    """Cover a text with windows of `room` tokens. At least half of each later one is context."""
    end = min(length, room)
    windows = [_Window(start=0, first_scored=0, end=end)]
    while end < length:
        first_scored = end
        end = min(length, first_scored + room // 2)
        windows.append(_Window(end - room, first_scored, end))
    return windows


def subword_counts(tokenizer: Any, sentences: Sequence[Sentence]) -> NDArray:
    """Return how many tokens count for each word of the sentences, as (words,)."""
    encoded = encode(tokenizer, [sentence.text for sentence in sentences])
    counts = []
    for (_, offsets), sentence in zip(encoded, sentences, strict=True):
        words = np.array(word_of_each_token(offsets, sentence.spans), int)
        counts.append(np.bincount(words, minlength=len(sentence.spans)))
    return np.concatenate(counts)


def word_of_each_token(offsets: Sequence[Span], spans: Sequence[Span]) -> list[int]:
    """Assign each token to the first word that ends after the token starts.

    So every token counts exactly once, and a space goes with the next word.

    Args:
        offsets: The characters of each token.
        spans: The characters of each word.
    """
    word_ends = [end for _, end in spans]
    last_word = len(spans) - 1
    return [min(bisect_right(word_ends, start), last_word) for start, _ in offsets]
