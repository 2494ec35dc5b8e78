"""Next-token log-probabilities of a causal model.

Short texts are packed into one sequence as a prefix tree, under a mask that lets a token see
only its own ancestors: nothing is padded, and a shared opening is computed once. A pass
takes as many such packs as fill the batch.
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
from pipeline.models.batching import UNFIT
from pipeline.models.language_model import LanguageModel
from pipeline.models.variants import PLAIN, Passes, Variant
from pipeline.runtime.device import indices_on

_PACK_TOKENS = 256
_AGREEMENT_NATS = 5e-4
Ids = tuple[int, ...]


class CausalScorer:
    """For ids of length n, an array (variants, 2, n) in nats.

    At each position it holds the log-probability of the next id, and that of the next token
    starting a word. What is not defined or not asked for is NaN.
    """

    def __init__(self, model: LanguageModel, word_starts: Tensor | None) -> None:
        self.model, self.word_starts, self.passes = model, word_starts, Passes(model)
        self.pack_tokens = 0
        if model.fast_paths:
            self.pack_tokens = longest_plain_row(model.network.config, _PACK_TOKENS)
        self._checked_length = 0

    def __call__(
        self, sequences: Sequence[Ids], variants: Sequence[Variant] = PLAIN
    ) -> list[NDArray]:
        scored = [ids for ids in sequences if self._inputs(ids)]
        with torch.inference_mode():
            if self.model.hooks_see_sentences:
                scores = iter(self._in_order(scored, variants))
            else:
                distinct = self._each_once(sorted(set(scored)), variants)
                scores = (distinct[ids] for ids in scored)
        found = []
        for ids in sequences:
            values = np.full((len(variants), 2, len(ids)), np.nan)
            if self._inputs(ids):
                values[..., : len(self._inputs(ids))] = next(scores)
            values[:, 0, -1] = np.nan
            found.append(values)
        return found

    def _each_once(self, ordered: list[Ids], variants: Sequence[Variant]) -> dict[Ids, NDArray]:
        """`ordered` is sorted, so that texts with one opening are neighbours."""
        packs = [pack for pack in self._packs(ordered) if len(pack) > 1 and self.pack_tokens]
        scores: dict[Ids, NDArray] = {}
        if packs and self._reproduces(max(packs, key=_longest)):
            batches = self.model.budget.map(
                lambda part: self._packed(packs[part], variants), [self.pack_tokens] * len(packs)
            )
            scores.update(zip(chain(*packs), chain.from_iterable(batches), strict=True))
        return scores | self._plain([ids for ids in ordered if ids not in scores], variants)

    def _in_order(self, sequences: list[Ids], variants: Sequence[Variant]) -> list[NDArray]:
        """For hooks that get whole sentences: one pack a pass, in which nothing is shared."""
        scores = []
        for pack in self._packs(sequences):
            if len(pack) > 1 and self.pack_tokens and self._reproduces(pack):
                scores += self._packed([pack], variants)
            else:
                scores += [self._plain([ids], variants)[ids] for ids in pack]
        return scores

    def _inputs(self, ids: Ids) -> Ids:
        """The last token predicts nothing, unless the end of its word is to be scored."""
        is_needed = self.word_starts is not None or self.model.needs_whole_sequences
        return ids if is_needed else ids[:-1]

    def _packs(self, ordered: list[Ids]) -> Iterator[list[Ids]]:
        pack: list[Ids] = []
        size = 0
        for ids in ordered:
            inputs = self._inputs(ids)
            shared = 0
            if pack and not self.model.hooks_see_sentences:
                shared = _shared_length(inputs, self._inputs(pack[-1]))
            if pack and size + len(inputs) - shared > self.pack_tokens:
                yield pack
                pack, size, shared = [], 0, 0
            pack.append(ids)
            size += len(inputs) - shared
        if pack:
            yield pack

    def _reproduces(self, pack: list[Ids]) -> bool:
        """Runs the pack plainly too, if it has a longer text than any that was checked.

        A model that gives another answer is never packed again.
        """
        if _longest(pack) <= self._checked_length:
            return True
        # The last text lies furthest from its ancestors, after all that it must not see. The
        # longest shows a lost attention window, and the shortest any effect of the longest.
        compared = list({pack[-1], max(pack, key=len), min(pack, key=len)})
        agrees = False
        try:
            with self.model.self_check():
                packed = dict(zip(pack, self._packed([pack], PLAIN), strict=True))
                plain = self._plain(compared, PLAIN)
            agrees = all(
                np.allclose(packed[ids], values, rtol=0, atol=_AGREEMENT_NATS, equal_nan=True)
                for ids, values in plain.items()
            )
        except UNFIT as error:
            if is_out_of_memory(error):
                raise
        if agrees:
            self._checked_length = _longest(pack)
        else:
            message = "Packing does not reproduce this model's scores, so it runs plainly."
            print(message, file=sys.stderr)
            self.pack_tokens = 0
        return agrees

    def _packed(self, packs: list[list[Ids]], variants: Sequence[Variant]) -> list[NDArray]:
        """A row for each pack. A token that pads a row sees only itself."""
        shares = not self.model.hooks_see_sentences
        trees = [_tree([self._inputs(ids) for ids in pack], shares) for pack in packs]
        size = max(len(nodes) for nodes, _ in trees)
        tokens = np.full((len(packs), size), packs[0][0][0])
        sees = np.tile(np.eye(size, dtype=bool), (len(packs), 1, 1))
        for row, (nodes, _) in enumerate(trees):
            for node, (parent, token) in enumerate(nodes):
                tokens[row, node] = token
                if parent >= 0:
                    sees[row, node] |= sees[row, parent]
        device, dtype = self.model.device, self.model.network.dtype
        visible = torch.from_numpy(sees).to(device)
        mask = torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, torch.finfo(dtype).min)
        logits = self.passes.logits(
            variants,
            torch.from_numpy(tokens).to(device),
            position_ids=visible.sum(2) - 1,
            attention_mask=mask[:, None],
        )
        sequences = [ids for pack in packs for ids in pack]
        paths = [
            [row * size + node for node in path]
            for row, (_, own) in enumerate(trees)
            for path in own
        ]
        return self._read(variants, logits, sequences, paths)

    def _plain(self, sequences: list[Ids], variants: Sequence[Variant]) -> dict[Ids, NDArray]:
        by_length: dict[int, list[Ids]] = defaultdict(list)
        for ids in sequences:
            by_length[len(ids)].append(ids)
        found: dict[Ids, NDArray] = {}
        for length, group in by_length.items():
            batches = self.model.budget.map(
                partial(self._plain_batch, group, variants), [length] * len(group)
            )
            found.update(zip(group, (values for batch in batches for values in batch), strict=True))
        return found

    def _plain_batch(
        self, group: list[Ids], variants: Sequence[Variant], part: slice
    ) -> list[NDArray]:
        inputs = torch.tensor([self._inputs(ids) for ids in group[part]], device=self.model.device)
        paths = torch.arange(inputs.numel()).view(inputs.shape).tolist()
        return self._read(variants, self.passes.logits(variants, inputs), group[part], paths)

    def _read(
        self,
        variants: Sequence[Variant],
        each_logits: Iterable[Tensor],
        sequences: list[Ids],
        paths: list[list[int]],
    ) -> list[NDArray]:
        """`paths` give each sequence's rows of a variant's logits."""
        tokens = [
            token
            for ids, path in zip(sequences, paths, strict=True)
            for token in (*ids[1:], 0)[: len(path)]
        ]
        rows = indices_on(self.model.device, [row for path in paths for row in path])
        following, found = indices_on(self.model.device, tokens), []
        for variant, logits in zip(variants, each_logits, strict=True):
            logs, scores = logits.float().log_softmax(-1), np.full((2, len(rows)), np.nan)
            scores[0] = logs[rows, following].cpu().numpy()
            self.passes.require_numbers(variant, scores[0])
            if self.word_starts is not None:
                scores[1] = logs[:, self.word_starts].logsumexp(-1)[rows].cpu().numpy()
            found.append(scores)
        return np.split(np.stack(found), np.cumsum([len(path) for path in paths])[:-1], axis=2)


def _longest(pack: list[Ids]) -> int:
    return max(map(len, pack))


def _shared_length(a: Ids, b: Ids) -> int:
    """How many tokens both open with."""
    differing = (index for index, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differing, min(len(a), len(b)))


def _tree(sequences: list[Ids], shares: bool) -> tuple[list[tuple[int, int]], list[list[int]]]:
    """Each node's parent and token, and the nodes of each sequence. A root's parent is negative.

    Unless `shares`, each sequence has a root of its own, and so no node in common with another.
    """
    nodes: dict[tuple[int, int], int] = {}
    paths = []
    for number, ids in enumerate(sequences):
        path = [-1 if shares else -1 - number]
        for token in ids:
            path.append(nodes.setdefault((path[-1], token), len(nodes)))
        paths.append(path[1:])
    return list(nodes), paths
