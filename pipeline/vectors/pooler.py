"""Pools a batch's states into output rows, on the device and without reading any value back."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag

from pipeline.runtime.cuda import indices_on
from pipeline.vectors.delivery import Block
from pipeline.vectors.pooling import BatchIndex, Window, WindowPlan, divided_rows, index_batch
from pipeline.vectors.stored import View

# By kind of site, each layer's states (tokens, width).
States = Mapping[str, Sequence[Tensor]]


class Pooler:
    """One pooling of one plan.

    Nearly every row lies in one window, and is finished with its batch. The rows of a text that is
    read in several windows are divided, and their sums or maxima stay here until the end.
    """

    def __init__(self, pooling: str, plan: WindowPlan, device: torch.device) -> None:
        self._pooling = pooling
        self._device = device
        self._divided_rows = divided_rows(plan.windows, pooling)
        self._is_divided = np.zeros(plan.rows, bool)
        self._is_divided[self._divided_rows] = True
        self._divided_counts = np.zeros(len(self._divided_rows), np.int64)
        self._divided_totals: dict[str, Tensor] = {}

    def index(self, windows: Sequence[Window], prefix_length: int) -> BatchIndex | None:
        """Find each row's tokens in a batch, or return None if the batch has none to pool."""
        return index_batch(windows, self._pooling, prefix_length, self._is_divided)

    def totals(self, index: BatchIndex, states: States) -> dict[str, Tensor]:
        """Take the sum or maximum of each row's tokens, by site and as (layers, rows, width).

        This changes nothing here, so a batch that runs out of memory can be run again.
        """
        tokens = indices_on(self._device, index.tokens)
        offsets = None
        if len(index.tokens) > len(index.rows):
            offsets = indices_on(self._device, index.offsets)
        mode = "max" if self._pooling == "max" else "sum"
        return {kind: pool_layers(layers, tokens, offsets, mode) for kind, layers in states.items()}

    def finished_blocks(self, index: BatchIndex, totals: Mapping[str, Tensor]) -> list[Block]:
        """Return the rows that a batch finishes, and remember its part of the divided ones."""
        whole_count = np.count_nonzero(~self._is_divided[index.rows])
        whole = slice(whole_count)
        divided = slice(whole_count, None)
        if whole_count < len(index.rows):
            parts = {kind: stack[:, divided] for kind, stack in totals.items()}
            self._accumulate(index.rows[divided], index.counts[divided], parts)
        parts = {kind: stack[:, whole] for kind, stack in totals.items()}
        return self._blocks(index.rows[whole], index.counts[whole], parts)

    def divided_blocks(self) -> list[Block]:
        """Return the divided rows, once every batch has run."""
        return self._blocks(self._divided_rows, self._divided_counts, self._divided_totals)

    def _accumulate(self, rows: NDArray, counts: NDArray, totals: Mapping[str, Tensor]) -> None:
        places = self._divided_rows.searchsorted(rows)
        self._divided_counts[places] += counts
        places_on_device = indices_on(self._device, places)
        takes_maximum = self._pooling == "max"
        combine = torch.maximum if takes_maximum else torch.add
        for kind, stack in totals.items():
            if kind not in self._divided_totals:
                shape = (len(stack), len(self._divided_rows), stack.shape[2])
                initial = -torch.inf if takes_maximum else 0.0
                self._divided_totals[kind] = stack.new_full(shape, initial)
            so_far = self._divided_totals[kind]
            combined = combine(so_far.index_select(1, places_on_device), stack)
            so_far.index_copy_(1, places_on_device, combined)

    def _blocks(self, rows: NDArray, counts: NDArray, totals: Mapping[str, Tensor]) -> list[Block]:
        """Turn sums into means, in place."""
        if not len(rows):
            return []
        if self._pooling != "max" and counts.max() > 1:
            divisors = indices_on(self._device, counts)[:, None]
            for stack in totals.values():
                stack /= divisors
        return [Block(View(kind, self._pooling), rows, stack) for kind, stack in totals.items()]


def pool_layers(
    layers: Sequence[Tensor], tokens: Tensor, offsets: Tensor | None, mode: str
) -> Tensor:
    """Pool each layer's states (tokens, width) into a float32 stack (layers, rows, width).

    Args:
        layers: The states.
        tokens: Those to take, for one row after another.
        offsets: Where each row starts in `tokens`. None if each row is one token.
        mode: `sum` or `max`.
    """
    if offsets is None:
        return torch.stack([layer.index_select(0, tokens) for layer in layers]).float()
    pooled = [embedding_bag(tokens, layer.float(), offsets, mode=mode) for layer in layers]
    return torch.stack(pooled)
