"""Pseudo-log-likelihood of a masked model."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.models.language_model import LanguageModel
from pipeline.models.tokenizing import Frame
from pipeline.models.variants import PLAIN, Passes, Variant
from pipeline.runtime.device import indices_on
from pipeline.stats.splitting.splits import seeded_rank

_SAMPLED_SHARE = 0.15
_TOKENS_AT_ONCE = 2_000_000
_Row = tuple[int, ...]


class Text(NamedTuple):
    ids: list[int]
    words: Sequence[int | None] = ()
    """Each token's word, as the tokenizer splits them. Empty unless the masking is `word_l2r`."""


class _Guess(NamedTuple):
    text: int
    token: int
    place: int
    """Of that token in its row."""


class MaskedScorer:
    """For a text of n tokens, an array (variants, n) in nats.

    `token` masks each token alone, and `word_l2r` with the later tokens of its word (Kauf and
    Ivanova 2023). `sample` masks 15% of the tokens at once, as in pretraining; the rest are NaN.
    """

    def __init__(self, model: LanguageModel, frame: Frame, mask_id: int, masking: str) -> None:
        self.model, self.frame, self.mask_id, self.masking = model, frame, mask_id, masking
        self.passes = Passes(model)

    def __call__(self, texts: Sequence[Text], variants: Sequence[Variant] = PLAIN) -> list[NDArray]:
        # Once each, so that equal texts tie whatever their batches.
        keys = [(tuple(text.ids), tuple(text.words)) for text in texts]
        distinct = dict(zip(keys, texts, strict=True))
        texts = list(distinct.values())
        scores = [np.full((len(variants), len(text.ids)), np.nan) for text in texts]
        with torch.inference_mode():
            for group in self._of_one_length(texts):
                rows = list(group.items())
                compute = partial(self._batch, texts, variants, rows)
                for found in self.model.budget.map(compute, [len(row) for row in group]):
                    for guess, values in found:
                        scores[guess.text][:, guess.token] = values
        by_key = dict(zip(distinct, scores, strict=True))
        return [by_key[key] for key in keys]

    def hidden(self, text: Text, token: int) -> range:
        """What is masked when this token is scored."""
        end = token + 1
        while end < len(text.words) and text.words[end] == text.words[token]:
            end += 1
        return range(token, end)

    def row(self, ids: list[int], start: int, hidden: Container[int]) -> list[int]:
        window = enumerate(ids[start : start + self.frame.room], start)
        masked = (self.mask_id if at in hidden else token for at, token in window)
        return [*self.frame.prefix, *masked, *self.frame.suffix]

    def _of_one_length(self, texts: Sequence[Text]) -> Iterator[dict[_Row, list[_Guess]]]:
        """Distinct rows. Two texts that differ in one token share the row that masks it."""
        groups: dict[int, dict[_Row, list[_Guess]]] = defaultdict(lambda: defaultdict(list))
        held = 0
        for number, text in enumerate(texts):
            for start, hidden, guessed in self._maskings(text):
                row, offset = self.row(text.ids, start, hidden), len(self.frame.prefix) - start
                groups[len(row)][tuple(row)] += [_Guess(number, at, at + offset) for at in guessed]
                if (held := held + len(row)) > _TOKENS_AT_ONCE:
                    yield from groups.values()
                    groups.clear()
                    held = 0
        yield from groups.values()

    def _maskings(self, text: Text) -> Iterator[tuple[int, Container[int], list[int]]]:
        """The start of a window, the tokens that it hides, and those that are scored."""
        length, room = len(text.ids), self.frame.room
        if self.masking == "sample":
            random = np.random.default_rng(seeded_rank(text.ids, 0))
            for start, end in self.frame.windows(length):
                # Rounded at random, so that every token has the same chance.
                count = int(_SAMPLED_SHARE * (end - start) + random.random())
                if chosen := sorted(random.choice(range(start, end), count, False).tolist()):
                    yield min(start, max(0, length - room)), set(chosen), chosen
            return
        for at in range(length):
            # In a text too long for the model, each token gets the window centred on it.
            yield max(0, min(at - room // 2, length - room)), self.hidden(text, at), [at]

    def _batch(
        self,
        texts: Sequence[Text],
        variants: Sequence[Variant],
        rows: list[tuple[_Row, list[_Guess]]],
        part: slice,
    ) -> list[tuple[_Guess, NDArray]]:
        on_device = partial(indices_on, self.model.device)
        ids = on_device([row for row, _ in rows[part]])
        owners = [number for number, (_, own) in enumerate(rows[part]) for _ in own]
        guesses = [guess for _, own in rows[part] for guess in own]
        at = on_device(owners), on_device([guess.place for guess in guesses])
        gold = on_device([[texts[guess.text].ids[guess.token]] for guess in guesses])
        scores = [
            logits.float().log_softmax(-1).gather(1, gold)
            for logits in self.passes.logits(variants, ids, at)
        ]
        by_guess = torch.cat(scores, 1).cpu().numpy()
        for variant, values in zip(variants, by_guess.T, strict=True):
            self.passes.require_numbers(variant, values)
        return list(zip(guesses, by_guess, strict=True))
