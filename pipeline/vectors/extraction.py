"""Sentences to vectors: every site, layer and pooling from one pass, without padding."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.models.language_model import LanguageModel
from pipeline.models.packing import PrefixCache
from pipeline.models.sites import Site
from pipeline.models.tokenizing import Frame, Tokens
from pipeline.runtime.device import indices_on
from pipeline.vectors.pooling import Window, by_opening, plan_windows
from pipeline.vectors.stored import View

# By pooling: distinct rows, their token counts, and their sums or maxima (sites, rows, width).
_Pooled = dict[str, tuple[list[int], NDArray, Tensor]]


class Extractor:
    def __init__(self, model: LanguageModel) -> None:
        self.model, self.card, self.device = model, model.card, model.device

    def __call__(
        self,
        sentences: Sequence[Tokens],
        frame: Frame,
        poolings: Sequence[str],
        layers: Mapping[str, Sequence[int]],
    ) -> dict[View, NDArray[np.float32]]:
        """Arrays (layers, rows, width), from `layers` by site. A row without tokens is zero."""
        windows, rows = plan_windows(sentences, frame, poolings, self._looks_only_back)
        sites = [Site(kind, layer) for kind, own in layers.items() for layer in own]
        self.model.require_sites(sites)
        self.model.batcher.try_again()

        shape = (len(sites), rows, self.card.width)
        with torch.inference_mode():
            # Results stay on the device until the end, so that it never waits for a copy.
            totals = {
                pooling: torch.full(
                    shape, -torch.inf if pooling == "max" else 0.0, device=self.device
                )
                for pooling in poolings
            }
            counts = {pooling: np.zeros(rows, np.float32) for pooling in poolings}
            for pooled in self._batches(windows, sites):
                for pooling, (targets, sizes, vectors) in pooled.items():
                    at, total = indices_on(self.device, targets), totals[pooling]
                    combine = torch.maximum if pooling == "max" else torch.add
                    total[:, at] = combine(total[:, at], vectors)
                    counts[pooling][targets] += sizes
            results = {pooling: total.cpu().numpy() for pooling, total in totals.items()}
        for pooling, result in results.items():
            result[:, counts[pooling] == 0] = 0
            if pooling != "max":
                result /= np.maximum(counts[pooling], 1)[:, None]
            if not all(np.isfinite(layer).all() for layer in result):
                raise self.model.not_finite()
        ends = np.cumsum([len(own) for own in layers.values()])
        return {
            View(kind, pooling): stack
            for pooling, result in results.items()
            for kind, stack in zip(layers, np.split(result, ends[:-1]), strict=True)
        }

    @property
    def _looks_only_back(self) -> bool:
        """Whether a token's states depend on nothing after it."""
        return self.card.causal and not self.model.needs_whole_sequences

    def _batches(self, windows: list[Window], sites: list[Site]) -> Iterator[_Pooled]:
        shares = self._looks_only_back and self.model.batcher.is_packing
        for ids, group in by_opening(windows) if shares else [([], windows)]:
            # A hook that counts or records its sentences must get them in their order.
            if not self.model.hooks_see_sentences:
                group.sort(key=lambda window: -len(window.ids))
            pool = partial(self._pool, group, sites, PrefixCache(ids))
            yield from self.model.budget.map(pool, [len(w.ids) - len(ids) for w in group])

    def _pool(
        self, group: list[Window], sites: list[Site], opening: PrefixCache, part: slice
    ) -> _Pooled:
        windows, shared = group[part], len(opening.ids)
        batch = [window.ids[shared:] if shared else window.ids for window in windows]
        states = self.model.states(batch, sites, opening)
        bags: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        offset = -shared
        for window in windows:
            for pooling, entries in window.bags.items():
                for row, start, end in entries:
                    bags[pooling][row] += range(offset + start, offset + end)
            offset += len(window.ids) - shared
        pooled = {}
        for pooling, members in bags.items():
            sizes = np.array([len(positions) for positions in members.values()])
            flat = indices_on(
                self.device, [at for positions in members.values() for at in positions]
            )
            starts = indices_on(self.device, np.cumsum(sizes) - sizes)
            mode = "max" if pooling == "max" else "sum"
            layers = [
                torch.nn.functional.embedding_bag(flat, s.float(), starts, mode=mode)
                for s in states
            ]
            pooled[pooling] = (list(members), sizes, torch.stack(layers))
        return pooled
