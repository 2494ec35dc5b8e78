"""A model's hidden states for a batch: packed where that is seen to work, and else plainly."""

import sys
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from pipeline.models.fast_kernels import agree
from pipeline.models.packing import can_pack, packed_states
from pipeline.runtime.device import indices_on, is_out_of_memory

Batch = Sequence[Sequence[int]]


def plain_states(model: Any, batch: Batch) -> list[Tensor]:
    """Each layer as (tokens, width). Only neighbours of one length share a pass."""
    passes = []
    for _, same in groupby(batch, len):
        ids = indices_on(model.device, list(same))
        output = model(
            input_ids=ids, attention_mask=torch.ones_like(ids), output_hidden_states=True
        )
        passes.append([state.flatten(0, 1) for state in output.hidden_states])
    if len(passes) == 1:
        return passes[0]
    return [torch.cat(layer) for layer in zip(*passes, strict=True)]


class Forward:
    """Takes batches with the longest sequences first."""

    def __init__(self, model: Any, packing: bool) -> None:
        self.model, self._allowed, self._warned = model, packing and can_pack(model), False
        self.restart()

    def restart(self) -> None:
        """Forgets the checks, so that a shard's bytes do not depend on the shards before it."""
        self._packing, self._checked_tokens = self._allowed, 0

    def __call__(self, batch: Batch) -> list[Tensor]:
        if self._packing and len(batch[0]) != len(batch[-1]):
            if states := self._checked_pack(batch):
                return states
            if not self._warned:
                print(
                    "Packing does not reproduce this model's vectors, so it runs plainly.",
                    file=sys.stderr,
                )
            self._packing, self._warned = False, True
        return plain_states(self.model, batch)

    def _checked_pack(self, batch: Batch) -> list[Tensor] | None:
        """Checks the first pack, and each that is larger than any checked.

        The longest sequence shows a lost attention window. The last shows a leak between
        neighbours, and anything that counts positions from the start of the pack.
        """
        try:
            states = packed_states(self.model, batch)
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            if is_out_of_memory(error):
                raise
            return None
        if len(states[0]) > self._checked_tokens:
            for ids, part in (
                (batch[0], slice(len(batch[0]))),
                (batch[-1], slice(-len(batch[-1]), None)),
            ):
                if not agree([state[part] for state in states], plain_states(self.model, [ids])):
                    return None
            self._checked_tokens = len(states[0])
        return states
