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
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.errors import is_out_of_memory
from pipeline.models.batch_effects import longest_plain_row
from pipeline.models.batching import UNSUPPORTED_INPUT_ERRORS
from pipeline.models.language_model import LanguageModel
from pipeline.models.variants import PLAIN, Variant, VariantRunner
from pipeline.runtime.cuda import indices_on

_PACK_TOKENS = 256
_TOLERANCE_NATS = 5e-4
Ids = tuple[int, ...]
# The two rows of a sequence's scores.
NEXT_TOKEN = 0
WORD_START = 1


class _PrefixTree(NamedTuple):
    """Sequences of tokens, stored so that a shared prefix occurs once."""

    nodes: list[tuple[int, int]]
    """Each node's parent and token. Parents come first, and a root's parent is negative."""
    paths: list[list[int]]
    """The nodes of each sequence."""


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
        if packs and self._check_packing(max(packs, key=_longest_length)):
            batches = self.model.budget.map(
                lambda part: self._score_packs(packs[part], variants),
                [self.pack_tokens] * len(packs),
            )
            scores.update(zip(chain(*packs), chain.from_iterable(batches), strict=True))
        unpacked = [ids for ids in sequences if ids not in scores]
        return scores | self._score_plainly(unpacked, variants)

    def _score_in_order(self, sequences: list[Ids], variants: Sequence[Variant]) -> list[NDArray]:
        """Score one pack a pass and share no prefix, for hooks that must see whole sentences."""
        scores = []
        for pack in self._make_packs(sequences):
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
                shared = _shared_prefix_length(inputs, self._inputs(pack[-1]))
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
        share_prefixes = not self.model.hooks_see_sentences
        trees = []
        for pack in packs:
            trees.append(_build_tree([self._inputs(ids) for ids in pack], share_prefixes))
        sequences = list(chain.from_iterable(packs))
        tokens, visibility = _lay_out_trees(trees, padding_id=sequences[0][0])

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
        paths = []
        for row, tree in enumerate(trees):
            row_start = row * tokens.shape[1]
            for path in tree.paths:
                paths.append([row_start + node for node in path])
        return self._gather_scores(variants, logits, sequences, paths)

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
            batches = self.model.budget.map(score_batch, [length] * len(group))
            scores.update(zip(group, chain.from_iterable(batches), strict=True))
        return scores

    def _score_plain_batch(
        self, group: list[Ids], variants: Sequence[Variant], part: slice
    ) -> list[NDArray]:
        """Run `group[part]` as one batch, with a row for each sequence."""
        sequences = group[part]
        inputs = torch.tensor([self._inputs(ids) for ids in sequences], device=self.model.device)
        paths = torch.arange(inputs.numel()).view(inputs.shape).tolist()
        return self._gather_scores(variants, self.passes.logits(variants, inputs), sequences, paths)

    def _gather_scores(
        self,
        variants: Sequence[Variant],
        logits_by_variant: Iterable[Tensor],
        sequences: list[Ids],
        paths: list[list[int]],
    ) -> list[NDArray]:
        """Pick each sequence's scores out of the logits of a batch.

        Args:
            variants: The variants under which the batch ran.
            logits_by_variant: Each is (tokens of the batch, vocabulary).
            sequences: The whole sequences, each with its last token.
            paths: For each sequence, the rows of the logits that belong to its inputs.

        Returns:
            For each sequence, (variants, 2, inputs).
        """
        following: list[int] = []
        for ids, path in zip(sequences, paths, strict=True):
            # Nothing follows the last token. The 0 stands in, and its score is discarded later.
            following += (*ids[1:], 0)[: len(path)]
        rows = indices_on(self.model.device, list(chain.from_iterable(paths)))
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
        ends = np.cumsum([len(path) for path in paths])
        return np.split(np.stack(scores_by_variant), ends[:-1], axis=2)


def _longest_length(pack: list[Ids]) -> int:
    return max(len(ids) for ids in pack)


def _shared_prefix_length(first: Ids, second: Ids) -> int:
    for index, (first_token, second_token) in enumerate(zip(first, second, strict=False)):
        if first_token != second_token:
            return index
    return min(len(first), len(second))


def _build_tree(sequences: list[Ids], share_prefixes: bool) -> _PrefixTree:
    """Build a prefix tree. Without `share_prefixes`, each sequence gets a root of its own."""
    node_numbers: dict[tuple[int, int], int] = {}
    paths = []
    for number, ids in enumerate(sequences):
        node = -1 if share_prefixes else -1 - number
        path = []
        for token in ids:
            node = node_numbers.setdefault((node, token), len(node_numbers))
            path.append(node)
        paths.append(path)
    return _PrefixTree(list(node_numbers), paths)


def _lay_out_trees(trees: list[_PrefixTree], padding_id: int) -> tuple[NDArray, NDArray]:
    """Put each tree in one row of a batch.

    Returns:
        The token ids as (trees, nodes), and whether one node sees another as (trees, nodes,
        nodes). A node sees itself and its ancestors. Padding sees only itself.
    """
    size = max(len(tree.nodes) for tree in trees)
    tokens = np.full((len(trees), size), padding_id)
    visibility = np.tile(np.eye(size, dtype=bool), (len(trees), 1, 1))
    for row, tree in enumerate(trees):
        for node, (parent, token) in enumerate(tree.nodes):
            tokens[row, node] = token
            if parent >= 0:
                visibility[row, node] |= visibility[row, parent]
    return tokens, visibility
