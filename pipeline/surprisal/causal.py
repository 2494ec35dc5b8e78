"""Next-token log-probabilities of a causal model.

Short texts are packed into one sequence as a prefix tree, under a mask that lets a token see
only its own ancestors: nothing is padded, and a shared opening is computed once.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.models.language_model import LanguageModel

_PACK_TOKENS = 256
_AGREEMENT_NATS = 5e-4
Ids = tuple[int, ...]


class CausalScorer:
    """For ids of length n, an array (2, n) in nats.

    At each position it holds the log-probability of the next id, and that of the next token
    starting a word. What is not defined or not asked for is NaN.
    """

    def __init__(self, model: LanguageModel, word_starts: Tensor | None) -> None:
        self.model, self.word_starts = model, word_starts
        # Some models cut attention off by index, which packing must never reach.
        limits = [
            getattr(model.network.config, key, None)
            for key in ("sliding_window", "window_size", "max_position_embeddings")
        ]
        self.pack_tokens = (
            min(_PACK_TOKENS, *(limit or _PACK_TOKENS for limit in limits))
            if model.fast_paths
            else 0
        )
        self._checked = False

    def __call__(self, sequences: Sequence[Ids]) -> list[NDArray]:
        found = {ids: np.full((2, len(ids)), np.nan) for ids in sorted(set(sequences))}
        plain: list[Ids] = []
        with torch.inference_mode():
            for pack in self._packs([ids for ids in found if self._inputs(ids)]):
                scores = self._try_packed(pack) if len(pack) > 1 and self.pack_tokens else None
                if scores is None:
                    plain += pack
                for ids, values in zip(pack, scores or (), strict=False):
                    found[ids][:, : values.shape[1]] = values
            for ids, values in self._plain(plain).items():
                found[ids][:, : values.shape[1]] = values
        for values in found.values():
            values[0, -1] = np.nan
        return [found[ids] for ids in sequences]

    def _inputs(self, ids: Ids) -> Ids:
        """The last token predicts nothing, unless the end of its word is to be scored."""
        return ids[:-1] if self.word_starts is None else ids

    def _packs(self, ordered: list[Ids]) -> Iterator[list[Ids]]:
        pack: list[Ids] = []
        size = 0
        for ids in ordered:
            inputs, before = self._inputs(ids), self._inputs(pack[-1]) if pack else ()
            shared = next(
                (
                    at
                    for at, pair in enumerate(zip(inputs, before, strict=False))
                    if pair[0] != pair[1]
                ),
                min(len(inputs), len(before)),
            )
            if pack and size + len(inputs) - shared > self.pack_tokens:
                yield pack
                pack, size, shared = [], 0, 0
            pack.append(ids)
            size += len(inputs) - shared
        if pack:
            yield pack

    def _try_packed(self, pack: list[Ids]) -> list[NDArray] | None:
        """The first pack is also run plainly.

        A model that gives another answer is never packed again.
        """
        if self._checked:
            return self._packed(pack)
        try:
            with self.model.self_check():
                scores = self._packed(pack)
                # The last text lies furthest from its ancestors, after all that it must not see.
                plain = self._plain([pack[0], pack[-1]])
            self._checked = all(
                np.allclose(
                    scores[at], plain[pack[at]], rtol=0, atol=_AGREEMENT_NATS, equal_nan=True
                )
                for at in (0, -1)
            )
        except (RuntimeError, TypeError, ValueError, IndexError):
            pass
        if self._checked:
            return self._packed(pack) if self.model.is_altered else scores
        print(
            "Packing does not reproduce this model's scores, so it runs plainly.", file=sys.stderr
        )
        self.pack_tokens = 0
        return None

    def _packed(self, pack: list[Ids]) -> list[NDArray]:
        nodes: dict[tuple[int, int], int] = {}
        paths = []
        for ids in pack:
            path = [-1]
            for token in self._inputs(ids):
                path.append(nodes.setdefault((path[-1], token), len(nodes)))
            paths.append(path[1:])
        sees = np.eye(len(nodes), dtype=bool)
        for (parent, _), node in nodes.items():
            if parent >= 0:
                sees[node] |= sees[parent]
        device, dtype = self.model.device, self.model.network.dtype
        mask = torch.zeros(sees.shape, dtype=dtype).masked_fill_(
            ~torch.from_numpy(sees), torch.finfo(dtype).min
        )
        logits = self.model.logits(
            torch.tensor([[token for _, token in nodes]], device=device),
            position_ids=torch.from_numpy(sees.sum(1) - 1)[None].to(device),
            attention_mask=mask[None, None].to(device),
        )[0]
        return self._read(logits, pack, paths)

    def _plain(self, sequences: list[Ids]) -> dict[Ids, NDArray]:
        by_length: dict[int, list[Ids]] = defaultdict(list)
        for ids in sequences:
            by_length[len(ids)].append(ids)
        found: dict[Ids, NDArray] = {}
        for length, group in by_length.items():
            batches = self.model.budget.map(
                partial(self._plain_batch, group), [length] * len(group)
            )
            found.update(zip(group, (values for batch in batches for values in batch), strict=True))
        return found

    def _plain_batch(self, group: list[Ids], part: slice) -> list[NDArray]:
        inputs = torch.tensor([self._inputs(ids) for ids in group[part]], device=self.model.device)
        logits = self.model.logits(inputs)
        return self._read(
            logits.flatten(0, 1),
            group[part],
            torch.arange(inputs.numel()).view(inputs.shape).tolist(),
        )

    def _read(self, logits: Tensor, sequences: list[Ids], paths: list[list[int]]) -> list[NDArray]:
        logs = logits.float().log_softmax(-1)
        rows = [row for path in paths for row in path]
        following = [
            token
            for ids, path in zip(sequences, paths, strict=True)
            for token in (*ids[1:], 0)[: len(path)]
        ]
        scores = np.full((2, len(rows)), np.nan)
        scores[0] = logs[rows, following].cpu().numpy()
        if self.word_starts is not None:
            scores[1] = logs[:, self.word_starts].logsumexp(-1)[rows].cpu().numpy()
        return np.split(scores, np.cumsum([len(path) for path in paths])[:-1], axis=1)
