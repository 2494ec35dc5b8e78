"""Next-token log-probabilities of a causal model.

Short texts are packed into one row as a prefix tree, under an attention mask that lets a token see
only its ancestors. So no text is padded, and a shared prefix is computed once. A pass takes as many
such packs as fill the batch.

Not every architecture obeys such a mask. Packed scores are therefore checked against plain ones,
and a model that fails the check runs plainly, in batches of texts of one length.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.errors import is_out_of_memory
from pipeline.models.batch_effects import longest_plain_row
from pipeline.models.batching import UNSUPPORTED_INPUT_ERRORS
from pipeline.models.language_model import LanguageModel
from pipeline.models.pack_layout import PackLayout, as_prefix_tree, common_prefix, end_to_end
from pipeline.models.variants import PLAIN, Variant, VariantRunner
from pipeline.runtime.cuda import indices_on
from pipeline.runtime.progress import share_of_work

_PACK_TOKENS = 256
_TOLERANCE_NATS = 5e-4
Ids = tuple[int, ...]
# The two rows of a sequence's scores.
NEXT_TOKEN = 0
WORD_START = 1


class CausalScorer:
    """Computes what a causal model predicts after each token of a sequence.

    Args:
        model: A causal model with its head.
        word_starts: The ids of the tokens that start a word, if their total probability is wanted.
    """

    def __init__(self, model: LanguageModel, word_starts: Tensor | None) -> None:
        self.model = model
        self.word_starts = word_starts
        self.passes = VariantRunner(model)
        # The most tokens that a pack may hold. With 0, nothing is packed.
        self.pack_tokens = 0
        if model.fast_paths:
            self.pack_tokens = longest_plain_row(model.network.config, _PACK_TOKENS)
        self._checked_length = 0

    def __call__(
        self, sequences: Sequence[Ids], variants: Sequence[Variant] = PLAIN
    ) -> list[NDArray]:
        """Return each sequence's log-probabilities in nats, as (variants, 2, tokens).

        At each position, row `NEXT_TOKEN` is for the token that does follow, and row `WORD_START`
        for any token that starts a word. What is undefined or was not asked for is NaN.
        """
        to_score = [ids for ids in sequences if self._inputs(ids)]
        with torch.inference_mode():
            if self.model.hooks_see_sentences:
                scores = iter(self._score_in_order(to_score, variants))
            else:
                scores_by_ids = self._score_distinct(sorted(set(to_score)), variants)
                scores = (scores_by_ids[ids] for ids in to_score)
        results = []
        for ids in sequences:
            values = np.full((len(variants), 2, len(ids)), np.nan)
            input_length = len(self._inputs(ids))
            if input_length:
                values[..., :input_length] = next(scores)
            values[:, NEXT_TOKEN, -1] = np.nan
            results.append(values)
        return results

    def _score_distinct(
        self, sequences: list[Ids], variants: Sequence[Variant]
    ) -> dict[Ids, NDArray]:
        """Score distinct sequences, which are sorted so that those with one prefix are adjacent."""
        packs = [pack for pack in self._make_packs(sequences) if self._is_worth_packing(pack)]
        scores: dict[Ids, NDArray] = {}
        with share_of_work(0):
            can_pack = bool(packs) and self._check_packing(max(packs, key=_longest_length))
        if can_pack:
            batches = self.model.budget.map(
                lambda part: self._score_packs(packs[part], variants),
                [self.pack_tokens] * len(packs),
                share=sum(map(len, packs)) / len(sequences),
            )
            scores.update(zip(chain(*packs), chain.from_iterable(batches), strict=True))
        unpacked = [ids for ids in sequences if ids not in scores]
        with share_of_work(len(unpacked), len(sequences)):
            return scores | self._score_plainly(unpacked, variants)

    def _score_in_order(self, sequences: list[Ids], variants: Sequence[Variant]) -> list[NDArray]:
        """Score one pack a pass and share no prefix, for hooks that must see whole sentences."""
        scores = []
        for pack in self._make_packs(sequences):
            with share_of_work(len(pack), len(sequences)):
                if self._is_worth_packing(pack) and self._check_packing(pack):
                    scores += self._score_packs([pack], variants)
                else:
                    scores += [self._score_plainly([ids], variants)[ids] for ids in pack]
        return scores

    def _inputs(self, ids: Ids) -> Ids:
        """Drop the last token, unless the end of its word is scored or the model needs it."""
        if self.word_starts is not None or self.model.needs_whole_sequences:
            return ids
        return ids[:-1]

    def _is_worth_packing(self, pack: list[Ids]) -> bool:
        return len(pack) > 1 and self.pack_tokens > 0

    def _make_packs(self, sequences: list[Ids]) -> Iterator[list[Ids]]:
        """Yield runs of sequences whose prefix tree fits a pack. A longer sequence comes alone."""
        pack: list[Ids] = []
        size = 0
        for ids in sequences:
            inputs = self._inputs(ids)
            shared = 0
            if pack and not self.model.hooks_see_sentences:
                shared = len(common_prefix([inputs, self._inputs(pack[-1])]))
            if pack and size + len(inputs) - shared > self.pack_tokens:
                yield pack
                pack = []
                size = 0
                shared = 0
            pack.append(ids)
            size += len(inputs) - shared
        if pack:
            yield pack

    def _check_packing(self, pack: list[Ids]) -> bool:
        """Tell whether this pack can be trusted, and turn packing off for good if it cannot.

        Only a pack with a longer text than any that was checked before is checked.
        """
        if _longest_length(pack) <= self._checked_length:
            return True
        if self._packed_matches_plain(pack):
            self._checked_length = _longest_length(pack)
            return True
        message = "Packing does not reproduce this model's scores, so it runs plainly."
        print(message, file=sys.stderr)
        self.pack_tokens = 0
        return False

    def _packed_matches_plain(self, pack: list[Ids]) -> bool:
        """Run the pack, run its most telling texts plainly, and compare their scores."""
        # The last text lies furthest from its ancestors, and after all that it must not see. The
        # longest text shows if an attention window is lost. The shortest shows if the length of
        # the longest affects the others.
        compared = list({pack[-1], max(pack, key=len), min(pack, key=len)})
        try:
            with self.model.self_check():
                packed = dict(zip(pack, self._score_packs([pack], PLAIN), strict=True))
                plain = self._score_plainly(compared, PLAIN)
            return all(
                np.allclose(packed[ids], values, rtol=0, atol=_TOLERANCE_NATS, equal_nan=True)
                for ids, values in plain.items()
            )
        except UNSUPPORTED_INPUT_ERRORS as error:
            if is_out_of_memory(error):
                raise
            return False

    def _score_packs(self, packs: list[list[Ids]], variants: Sequence[Variant]) -> list[NDArray]:
        """Run one batch, with a row for each pack, and return the scores of every sequence."""
        lay_out = end_to_end if self.model.hooks_see_sentences else as_prefix_tree
        layouts = [lay_out([self._inputs(ids) for ids in pack]) for pack in packs]
        sequences = list(chain.from_iterable(packs))
        tokens, visibility = _in_rows(layouts, padding_id=sequences[0][0])

        device = self.model.device
        dtype = self.model.network.dtype
        visible = torch.from_numpy(visibility).to(device)
        mask = torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, torch.finfo(dtype).min)
        logits = self.passes.logits(
            variants,
            torch.from_numpy(tokens).to(device),
            # A token's position in its text is the number of its ancestors.
            position_ids=visible.sum(2) - 1,
            attention_mask=mask[:, None],
        )
        slots = [row * tokens.shape[1] + layout.slots for row, layout in enumerate(layouts)]
        return self._gather_scores(variants, logits, sequences, np.concatenate(slots))

    def _score_plainly(
        self, sequences: list[Ids], variants: Sequence[Variant]
    ) -> dict[Ids, NDArray]:
        """Score sequences in batches of one length, which need no padding and no mask."""
        by_length: dict[int, list[Ids]] = defaultdict(list)
        for ids in sequences:
            by_length[len(ids)].append(ids)
        scores: dict[Ids, NDArray] = {}
        for length, group in by_length.items():
            score_batch = partial(self._score_plain_batch, group, variants)
            share = len(group) / len(sequences)
            batches = self.model.budget.map(score_batch, [length] * len(group), share=share)
            scores.update(zip(group, chain.from_iterable(batches), strict=True))
        return scores

    def _score_plain_batch(
        self, group: list[Ids], variants: Sequence[Variant], part: slice
    ) -> list[NDArray]:
        """Run `group[part]` as one batch, with a row for each sequence."""
        sequences = group[part]
        inputs = torch.tensor([self._inputs(ids) for ids in sequences], device=self.model.device)
        slots = np.arange(inputs.numel())
        return self._gather_scores(variants, self.passes.logits(variants, inputs), sequences, slots)

    def _gather_scores(
        self,
        variants: Sequence[Variant],
        logits_by_variant: Iterable[Tensor],
        sequences: list[Ids],
        slots: NDArray[np.int64],
    ) -> list[NDArray]:
        """Pick each sequence's scores out of the logits of a batch.

        Args:
            variants: The variants under which the batch ran.
            logits_by_variant: Each is (tokens of the batch, vocabulary).
            sequences: The whole sequences, each with its last token.
            slots: The row of the logits for each input, one sequence after another.

        Returns:
            For each sequence, (variants, 2, inputs).
        """
        lengths = [len(self._inputs(ids)) for ids in sequences]
        following: list[int] = []
        for ids, length in zip(sequences, lengths, strict=True):
            # Nothing follows the last token. The 0 stands in, and its score is discarded later.
            following += (*ids[1:], 0)[:length]
        rows = indices_on(self.model.device, slots)
        next_ids = indices_on(self.model.device, following)

        scores_by_variant = []
        for variant, logits in zip(variants, logits_by_variant, strict=True):
            log_probabilities = logits.float().log_softmax(-1)
            scores = np.full((2, len(rows)), np.nan)
            scores[NEXT_TOKEN] = log_probabilities[rows, next_ids].cpu().numpy()
            self.passes.require_numbers(variant, scores[NEXT_TOKEN])
            if self.word_starts is not None:
                any_start = log_probabilities[:, self.word_starts].logsumexp(-1)
                scores[WORD_START] = any_start[rows].cpu().numpy()
            scores_by_variant.append(scores)
        ends = np.cumsum(lengths)
        return np.split(np.stack(scores_by_variant), ends[:-1], axis=2)


def _longest_length(pack: list[Ids]) -> int:
    return max(len(ids) for ids in pack)


def _in_rows(layouts: list[PackLayout], padding_id: int) -> tuple[NDArray, NDArray]:
    """Put each pack in one row of a batch.

    Returns:
        The token ids as (packs, tokens), and whether one token sees another as (packs, tokens,
        tokens). A token sees itself and its ancestors. Padding sees only itself.
    """
    size = max(len(layout.ids) for layout in layouts)
    slots = np.arange(size)
    tokens = np.full((len(layouts), size), padding_id)
    ends = np.tile(slots + 1, (len(layouts), 1))
    for row, layout in enumerate(layouts):
        tokens[row, : len(layout.ids)] = layout.ids
        ends[row, : len(layout.ids)] = layout.ends
    return tokens, np.tril(slots[:, None] < ends[:, None, :])
