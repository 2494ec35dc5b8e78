"""Pseudo-log-likelihood of a masked model.

A token is scored by its log-probability in a copy of the text in which it is masked. Each such copy
is one row of the model's input. Equal rows are run once, and a batch holds rows of one length, so
nothing is padded.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.models.language_model import LanguageModel
from pipeline.models.tokenizing import Frame
from pipeline.models.variants import PLAIN, Variant, VariantRunner
from pipeline.runtime.cuda import indices_on
from pipeline.stats.splitting.splits import seeded_rank

_SAMPLED_SHARE = 0.15
_TOKENS_AT_ONCE = 2_000_000
_Row = tuple[int, ...]


class Text(NamedTuple):
    """The tokens of a text, without special tokens."""

    ids: list[int]
    words: Sequence[int | None] = ()
    """Each token's word, as the tokenizer splits them. Empty unless the masking is `word_l2r`."""

    def tokens_to_mask(self, token: int) -> range:
        """Return this token's position, and those of the later tokens of its word."""
        end = token + 1
        while end < len(self.words) and self.words[end] == self.words[token]:
            end += 1
        return range(token, end)


class _ScoredToken(NamedTuple):
    """A masked token whose log-probability is wanted."""

    text: int
    position_in_text: int
    position_in_row: int


class MaskedScorer:
    """Computes the log-probability of each token of a text, given the others.

    Args:
        model: A masked model with its head.
        frame: The special tokens around a text, and the room between them.
        mask_id: The id of the mask token.
        masking: `token` masks each token alone. `word_l2r` masks it with the later tokens of its
            word (Kauf and Ivanova 2023). `sample` masks 15% of the tokens at once, as in
            pretraining, and scores only those.
    """

    def __init__(self, model: LanguageModel, frame: Frame, mask_id: int, masking: str) -> None:
        self.model = model
        self.frame = frame
        self.mask_id = mask_id
        self.masking = masking
        self.passes = VariantRunner(model)

    def __call__(self, texts: Sequence[Text], variants: Sequence[Variant] = PLAIN) -> list[NDArray]:
        """Return each text's log-probabilities in nats, as (variants, tokens). Unscored is NaN."""
        # Equal texts are scored once, so that they tie whichever batches they would fall in.
        keys = [(tuple(text.ids), tuple(text.words)) for text in texts]
        text_by_key = dict(zip(keys, texts, strict=True))
        distinct = list(text_by_key.values())
        scores = [np.full((len(variants), len(text.ids)), np.nan) for text in distinct]
        token_count = sum(len(text.ids) for text in distinct)
        with torch.inference_mode():
            for group in self._group_rows_by_length(distinct):
                score_batch = partial(self._score_batch, distinct, variants, list(group.items()))
                lengths = [len(row) for row in group]
                share = sum(map(len, group.values())) / token_count
                for batch in self.model.budget.map(score_batch, lengths, share=share):
                    for token, values in batch:
                        scores[token.text][:, token.position_in_text] = values
        scores_by_key = dict(zip(text_by_key, scores, strict=True))
        return [scores_by_key[key] for key in keys]

    def masked_row(self, ids: list[int], start: int, masked: Container[int]) -> list[int]:
        """Make the model's input for the window from `start`, with masks at these positions."""
        window = enumerate(ids[start : start + self.frame.room], start)
        tokens = (self.mask_id if position in masked else token for position, token in window)
        return [*self.frame.prefix, *tokens, *self.frame.suffix]

    def _group_rows_by_length(
        self, texts: Sequence[Text]
    ) -> Iterator[dict[_Row, list[_ScoredToken]]]:
        """Yield groups of distinct rows of one length, with the tokens that each row scores.

        Two texts that differ in one token share the row that masks it. To bound the memory, the
        groups are yielded and begun anew whenever they hold too many tokens.
        """
        groups: dict[int, dict[_Row, list[_ScoredToken]]] = defaultdict(lambda: defaultdict(list))
        token_count = 0
        for number, text in enumerate(texts):
            for start, masked, scored in self._maskings(text):
                row = self.masked_row(text.ids, start, masked)
                offset = len(self.frame.prefix) - start
                tokens = [_ScoredToken(number, position, position + offset) for position in scored]
                groups[len(row)][tuple(row)] += tokens
                token_count += len(row)
                if token_count > _TOKENS_AT_ONCE:
                    yield from groups.values()
                    groups.clear()
                    token_count = 0
        yield from groups.values()

    def _maskings(self, text: Text) -> Iterator[tuple[int, Container[int], list[int]]]:
        """Yield, for each row, the start of its window, the masked and the scored positions."""
        length = len(text.ids)
        room = self.frame.room
        last_start = max(0, length - room)
        if self.masking != "sample":
            for position in range(length):
                # In a text too long for the model, each token gets the window centred on it.
                start = max(0, min(position - room // 2, last_start))
                yield start, text.tokens_to_mask(position), [position]
            return

        random = np.random.default_rng(seeded_rank(text.ids, 0))
        for start, end in self.frame.windows(length):
            # The count is rounded at random, so that every token has the same chance.
            count = int(_SAMPLED_SHARE * (end - start) + random.random())
            positions = sorted(random.choice(range(start, end), count, replace=False).tolist())
            if positions:
                yield min(start, last_start), set(positions), positions

    def _score_batch(
        self,
        texts: Sequence[Text],
        variants: Sequence[Variant],
        rows: list[tuple[_Row, list[_ScoredToken]]],
        part: slice,
    ) -> list[tuple[_ScoredToken, NDArray]]:
        """Run `rows[part]`, and return each scored token with its scores as (variants,)."""
        batch = rows[part]
        row_numbers = []
        tokens = []
        for number, (_, row_tokens) in enumerate(batch):
            row_numbers += [number] * len(row_tokens)
            tokens += row_tokens

        on_device = partial(indices_on, self.model.device)
        ids = on_device([row for row, _ in batch])
        row_indices = on_device(row_numbers)
        positions = on_device([token.position_in_row for token in tokens])
        true_ids = on_device([[texts[token.text].ids[token.position_in_text]] for token in tokens])
        columns = []
        for logits in self.passes.logits(variants, ids, (row_indices, positions)):
            columns.append(logits.float().log_softmax(-1).gather(1, true_ids))
        scores = torch.cat(columns, 1).cpu().numpy()
        for variant, values in zip(variants, scores.T, strict=True):
            self.passes.require_numbers(variant, values)
        return list(zip(tokens, scores, strict=True))
