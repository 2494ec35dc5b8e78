"""The forward pass: every layer and pooling at once.

Only sequences of one length share a batch. There is then no padding to compute or to mask,
and a sentence's vectors cannot depend on its neighbours, whatever the architecture.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.errors import InputError
from pipeline.models.card import ModelCard
from pipeline.models.fast_kernels import accelerate
from pipeline.models.pooling import Window, plan_windows
from pipeline.models.tokenizing import Frame, Tokens
from pipeline.runtime.device import TokenBudget, choose_device
from pipeline.runtime.settings import RuntimeSettings


class Extractor:
    def __init__(self, model: Any, card: ModelCard, runtime: RuntimeSettings) -> None:
        self.device = choose_device(runtime)
        self.model, self.card = model.to(self.device), card
        self.budget = TokenBudget(runtime, self.device)
        self._untried = runtime.fast_paths

    def __call__(
        self, sentences: Sequence[Tokens], frame: Frame, poolings: Sequence[str]
    ) -> dict[str, NDArray[np.float32]]:
        """By pooling, an array (layers + 1, rows, width). A row without tokens is zero."""
        windows, rows = plan_windows(sentences, frame, poolings)
        by_length: dict[int, list[Window]] = defaultdict(list)
        for window in windows:
            by_length[len(window.ids)].append(window)
        if self._untried and windows:
            self._untried = False
            accelerate(self.model, partial(self._states, windows[:1]))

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
            for length, group in sorted(by_length.items(), reverse=True):
                for pooled in self.budget.map(partial(self._pool, group), len(group), length):
                    for pooling, (targets, sizes, vectors) in pooled.items():
                        at, total = self._on_device(targets), totals[pooling]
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

    def _on_device(self, values: Any) -> Tensor:
        tensor = torch.as_tensor(values, dtype=torch.long)
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def _states(self, windows: Sequence[Window]) -> list[Tensor]:
        ids = self._on_device([window.ids for window in windows])
        output = self.model(
            input_ids=ids, attention_mask=torch.ones_like(ids), output_hidden_states=True
        )
        return list(output.hidden_states)

    def _pool(
        self, group: list[Window], part: slice
    ) -> dict[str, tuple[list[int], NDArray, Tensor]]:
        """By pooling: distinct rows, their token counts, and their sums or maxima."""
        windows = group[part]
        states = [state.flatten(0, 1) for state in self._states(windows)]
        length = len(windows[0].ids)
        bags: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, window in enumerate(windows):
            for pooling, entries in window.bags.items():
                for row, start, end in entries:
                    bags[pooling][row] += range(index * length + start, index * length + end)
        pooled = {}
        for pooling, members in bags.items():
            sizes = np.array([len(positions) for positions in members.values()])
            flat = self._on_device([at for positions in members.values() for at in positions])
            starts = self._on_device(np.cumsum(sizes) - sizes)
            mode = "max" if pooling == "max" else "sum"
            layers = [
                torch.nn.functional.embedding_bag(flat, s.float(), starts, mode=mode)
                for s in states
            ]
            pooled[pooling] = (list(members), sizes, torch.stack(layers))
        return pooled
