"""Surprisal by word, in bits, from a causal or a masked language model."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.analyses.surprisal.compute.causal import CausalScorer
from pipeline.analyses.surprisal.compute.masked import MaskedScorer, Text
from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError
from pipeline.models.card import ModelCard
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import backend_of
from pipeline.models.tokenizing import Frame, Span, encode
from pipeline.models.variants import PLAIN, Variant

_SPACE_MARKS = ("Ġ", "▁")
_Encoded = tuple[list[int], list[Span]]


def model_doubts(card: ModelCard, bos: bool) -> list[str]:
    """What a reader of this model's surprisals must know."""
    doubts = list(card.warnings)
    if bos and card.causal and not card.opening(bos):
        doubts.append("The model has no BOS token, so first words have no surprisal.")
    return doubts


class Reader:
    def __init__(
        self,
        model: LanguageModel,
        tokenizer: Any,
        bos: bool,
        boundary: bool,
        context: int | None = None,
        masking: str = "token",
    ) -> None:
        self.model, card = model, model.card
        self.tokenizer, self.mask_id = backend_of(tokenizer), tokenizer.mask_token_id
        self.decode = tokenizer.decode
        if masking == "word_l2r" and card.causal:
            raise InputError("`masking` is for masked models, and this one is causal.")
        if boundary and not card.causal:
            raise InputError("The `boundary` correction is defined for causal models only.")
        if card.causal:
            card = replace(card, prefix=card.prefix if bos else [], suffix=[])
        self.frame = Frame.of(
            replace(card, max_tokens=min(card.max_tokens, context or card.max_tokens)), bos
        )
        if self.frame.room < 2:
            raise InputError(f"context: {context} leaves no room for text.")
        self.word_starts = self._word_starts() if boundary else set()
        starts = torch.tensor(sorted(self.word_starts), device=model.device) if boundary else None
        self.causal = CausalScorer(model, starts)
        self.masked = MaskedScorer(model, self.frame, self.mask_id, masking)
        self.tokens, self.bits = 0, 0.0

    @property
    def perplexity(self) -> float | None:
        """Of the last variant, over every token scored so far, without the boundary correction."""
        return 2 ** (self.bits / self.tokens) if self.tokens else None

    def __call__(self, sentences: Sequence[Sentence]) -> list[NDArray]:
        return [words[0] for words in self.by_word(sentences, PLAIN)]

    def by_word(self, sentences: Sequence[Sentence], variants: Sequence[Variant]) -> list[NDArray]:
        """(variants, words). NaN for a word with an unscored token, or with no token of its own."""
        encoded = self.encode([sentence.text for sentence in sentences])
        found = []
        for bits, (_, offsets), sentence in zip(
            self._bits(sentences, encoded, variants), encoded, sentences, strict=True
        ):
            owners, words = token_owners(offsets, sentence.spans), len(sentence.spans)
            sums = np.stack([np.bincount(owners, own, words) for own in bits])
            found.append(np.where(np.bincount(owners, minlength=words) > 0, sums, np.nan))
        return found

    def by_token(self, sentences: Sequence[Sentence], variants: Sequence[Variant]) -> list[NDArray]:
        """(variants, tokens). NaN for a token that is not scored."""
        return self._bits(sentences, self.encode([own.text for own in sentences]), variants)

    def encode(self, texts: Sequence[str]) -> list[_Encoded]:
        encoded = list(encode(self.tokenizer, texts))
        for text, (ids, _) in zip(texts, encoded, strict=True):
            if not ids:
                raise InputError(f"The sentence {text!a} has no tokens in this model.")
        frame = self.frame
        self.model.require_embedded([frame.prefix, frame.suffix, *(ids for ids, _ in encoded)])
        return encoded

    def word_numbers(self, text: str) -> list[int | None]:
        """For each token, as the tokenizer splits words. Empty if the masking needs none."""
        if self.masked.masking != "word_l2r":
            return []
        return list(self.tokenizer.encode(text, add_special_tokens=False).word_ids)

    def _bits(
        self, sentences: Sequence[Sentence], encoded: list[_Encoded], variants: Sequence[Variant]
    ) -> list[NDArray]:
        texts = [ids for ids, _ in encoded]
        if self.model.card.causal:
            nats = self._causal(texts, variants)
        else:
            words = (self.word_numbers(sentence.text) for sentence in sentences)
            nats = [*map(self._counted, self.masked([*map(Text, texts, words)], variants))]
        return [-values / math.log(2) for values in nats]

    def _counted(self, nats: NDArray) -> NDArray:
        self.tokens += int(np.isfinite(nats[-1]).sum())
        self.bits -= float(np.nansum(nats[-1])) / math.log(2)
        return nats

    def _word_starts(self) -> set[int]:
        starts = {
            at
            for token, at in self.tokenizer.get_vocab().items()
            if token.startswith(_SPACE_MARKS) and at not in self.model.card.unembedded
        }
        if not starts:
            raise InputError(
                "The `boundary` correction needs a tokenizer that marks the start of a word."
            )
        return starts

    def _windows(self, length: int) -> list[tuple[int, int, int]]:
        """Start, first token scored, and end.

        Each later window keeps at least half of itself as context.
        """
        room = self.frame.room
        windows = [(0, 0, min(length, room))]
        while (scored := windows[-1][2]) < length:
            end = min(length, scored + room // 2)
            windows.append((end - room, scored, end))
        return windows

    def _causal(self, texts: list[list[int]], variants: Sequence[Variant]) -> list[NDArray]:
        prefix = self.frame.prefix
        plans = [self._windows(len(ids)) for ids in texts]
        sequences = [
            (*prefix, *ids[a:b]) for ids, plan in zip(texts, plans, strict=True) for a, _, b in plan
        ]
        scores, found = iter(self.causal(sequences, variants)), []
        for ids, plan in zip(texts, plans, strict=True):
            # Column t is what the model said after t tokens of the text.
            said = np.full((len(variants), 2, len(ids) + 1), np.nan)
            for start, scored, end in plan:
                window = np.pad(next(scores), ((0, 0), (0, 0), (1, 0)), constant_values=np.nan)
                said[..., scored : end + 1] = window[..., len(prefix) + scored - start :]
            nats = self._counted(said[:, 0, :-1])
            found.append(nats + self._boundary_terms(ids, said[:, 1]) if self.word_starts else nats)
        return found

    def _boundary_terms(self, ids: list[int], start_logs: NDArray) -> NDArray:
        """Charges a word boundary to the word that it ends (Pimentel and Meister 2024)."""
        starts = np.array([token in self.word_starts for token in ids] + [True])
        terms: NDArray = np.where(starts[1:], start_logs[:, 1:], 0) - np.where(
            starts[:-1], start_logs[:, :-1], 0
        )
        if not starts[0]:
            # A text's first word carries no mark, so it is conditioned on having none.
            terms[:, 0] -= np.log(-np.expm1(start_logs[:, 0]))
        return terms


def subword_counts(tokenizer: Any, sentences: Sequence[Sentence]) -> NDArray:
    """How many tokens count for each word of the sentences, by `token_owners`."""
    encoded = encode(tokenizer, [sentence.text for sentence in sentences])
    counts = []
    for (_, offsets), sentence in zip(encoded, sentences, strict=True):
        owners = np.array(token_owners(offsets, sentence.spans), int)
        counts.append(np.bincount(owners, minlength=len(sentence.spans)))
    return np.concatenate(counts)


def token_owners(offsets: Sequence[Span], spans: Sequence[Span]) -> list[int]:
    """Each token counts once, for the first word that ends after its start.

    So spaces go with the next word.
    """
    ends = [end for _, end in spans]
    return [min(bisect_right(ends, start), len(spans) - 1) for start, _ in offsets]
