"""Sentences to vectors: every layer and pooling from one pass, without padding."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.errors import InputError
from pipeline.models.language_model import LanguageModel
from pipeline.models.tokenizing import Frame, Tokens
from pipeline.runtime.device import indices_on
from pipeline.vectors.pooling import Window, plan_windows


class Extractor:
    def __init__(self, model: LanguageModel) -> None:
        self.model, self.card, self.device = model, model.card, model.device

    def __call__(
        self, sentences: Sequence[Tokens], frame: Frame, poolings: Sequence[str]
    ) -> dict[str, NDArray[np.float32]]:
        """By pooling, an array (layers + 1, rows, width). A row without tokens is zero."""
        windows, rows = plan_windows(sentences, frame, poolings)
        windows.sort(key=lambda window: -len(window.ids))
        self.model.forget_checks()

        shape = (self.card.layers + 1, rows, self.card.width)
        with torch.inference_mode():
            # Results stay on the device until the end, so that it never waits for a copy.
            totals = {
                pooling: torch.full(
                    shape, -torch.inf if pooling == "max" else 0.0, device=self.device
                )
                for pooling in poolings
            }
            counts = {pooling: np.zeros(rows, np.float32) for pooling in poolings}
            lengths = [len(window.ids) for window in windows]
            for pooled in self.model.budget.map(lambda part: self._pool(windows[part]), lengths):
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
                raise InputError(
                    "The model gave values that are not finite. Are its weights sound?"
                )
        return results

    def _pool(self, windows: list[Window]) -> dict[str, tuple[list[int], NDArray, Tensor]]:
        """By pooling: distinct rows, their token counts, and their sums or maxima."""
        states = self.model.states([window.ids for window in windows])
        bags: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        offset = 0
        for window in windows:
            for pooling, entries in window.bags.items():
                for row, start, end in entries:
                    bags[pooling][row] += range(offset + start, offset + end)
            offset += len(window.ids)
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
