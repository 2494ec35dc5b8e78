"""A batch as one packed pass, if that is shown to equal the plain passes that it replaces."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, groupby
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from pipeline.errors import is_out_of_memory
from pipeline.models.fast_kernels import agree
from pipeline.models.packing import Batch, Opening, can_pack, packed_inputs
from pipeline.models.sites import Site
from pipeline.models.tokenizing import TypedIds
from pipeline.runtime.device import indices_on

if TYPE_CHECKING:
    from pipeline.models.language_model import LanguageModel

# What a model may raise when it meets inputs that it was not written for.
UNFIT = (RuntimeError, TypeError, ValueError, IndexError, AttributeError, KeyError)
# A pack this much larger than a checked one is not checked again.
_SLACK = 1.1
# Up to here, a difference may be rounding that the model magnified, as Pythia's upper layers do.
_DOUBTFUL = 5e-3
# Some sequences' states from a pack, and from plain passes.
_Ends = tuple[list[Tensor], list[Tensor]]


class Batcher:
    def __init__(self, model: "LanguageModel") -> None:
        self.model, self._warned = model, False
        # By the sites and whether there is an opening: the most tokens, and the longest sequence.
        self._checked: dict[object, tuple[int, int]] = {}
        self._failed: dict[object, list[tuple[int, int]]] = defaultdict(list)
        self.try_again()

    def try_again(self) -> None:
        """So that a shard's bytes do not depend on a pack that failed in an earlier one."""
        self.is_packing = self.model.fast_paths and can_pack(self.model.network)

    def states(self, batch: Batch, sites: Sequence[Site], opening: Opening) -> list[Tensor]:
        if self.is_packing and (opening.ids or len(batch[0]) != len(batch[-1])):
            if (states := self._checked_pack(batch, sites, opening)) is not None:
                return states
            if not self._warned:
                print(
                    "Packing does not reproduce this model's vectors, so it runs plainly.",
                    file=sys.stderr,
                )
            self.is_packing, self._warned = False, True
        return self._plain(batch, sites, opening.ids)

    def _plain(self, batch: Batch, sites: Sequence[Site], opening: list[int]) -> list[Tensor]:
        """Only neighbours of one length share a pass."""
        passes = []
        for length, alike in groupby(batch, len):
            same = list(alike)
            rows = max(1, self.model.budget.tokens // (len(opening) + length))
            for part in (same[first : first + rows] for first in range(0, len(same), rows)):
                ids = indices_on(self.model.device, [[*opening, *own] for own in part])
                inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
                states = self.model.capture(sites, **inputs, **self._types(part, len(part)))
                own = (state.unflatten(0, ids.shape)[:, len(opening) :] for state in states)
                passes.append([state.flatten(0, 1) for state in own])
        if len(passes) == 1:
            return passes[0]
        return [torch.cat(parts) for parts in zip(*passes, strict=True)]

    def _packed(self, batch: Batch, sites: Sequence[Site], opening: Opening) -> list[Tensor]:
        model = self.model
        if opening.ids and opening.memory is None:
            # Apart, so that a pass that runs out of memory leaves no part of one.
            fresh = Opening(opening.ids)
            with packed_inputs(model.network, model.device, [opening.ids], fresh) as inputs:
                model.capture(sites, **inputs)
            opening.memory = fresh.memory
        with packed_inputs(model.network, model.device, batch, opening) as inputs:
            return model.capture(sites, **inputs, **self._types(batch, rows=1))

    def _types(self, batch: Batch, rows: int) -> dict[str, Tensor]:
        """Only for a model that has embeddings for them. GPT-2 would take them for words."""
        has_types = (getattr(self.model.network.config, "type_vocab_size", 0) or 0) > 1
        if not has_types or not any(isinstance(ids, TypedIds) for ids in batch):
            return {}
        types = (ids.types if isinstance(ids, TypedIds) else [0] * len(ids) for ids in batch)
        flat = indices_on(self.model.device, list(chain.from_iterable(types)))
        return {"token_type_ids": flat.view(rows, -1)}

    def _checked_pack(
        self, batch: Batch, sites: Sequence[Site], opening: Opening
    ) -> list[Tensor] | None:
        """Checks the first pack, and each with more tokens or a longer sequence than before."""
        kind = tuple(sites), bool(opening.ids)
        size = sum(map(len, batch)), len(opening.ids) + len(batch[0])
        tokens, longest = self._checked.get(kind, (0, 0))
        if size[0] <= _SLACK * tokens and size[1] <= longest:
            return self._packed(batch, sites, opening)
        if any(size[0] >= least and size[1] >= long for least, long in self._failed[kind]):
            return None
        is_real = not (self.model.is_altered or self.model.is_half)
        with self.model.self_check():
            states = self._tried(batch, sites, opening if is_real else Opening(opening.ids))
            ends = states and self._ends(batch, sites, opening.ids, states)
        if not (ends and (agree(*ends) or self._only_rounding(ends, batch, sites, opening.ids))):
            self._failed[kind].append(size)
            return None
        self._checked[kind] = max(tokens, size[0]), max(longest, size[1])
        if is_real:
            return states
        del states, ends
        return self._packed(batch, sites, opening)

    def _tried(self, batch: Batch, sites: Sequence[Site], opening: Opening) -> list[Tensor] | None:
        try:
            return self._packed(batch, sites, opening)
        except UNFIT as error:
            if is_out_of_memory(error):
                raise
            return None

    def _only_rounding(
        self, ends: _Ends, batch: Batch, sites: Sequence[Site], opening: list[int]
    ) -> bool:
        """Float64 decides. A verdict that went by the texts would differ from shard to shard."""
        if not agree(*ends, _DOUBTFUL):
            return False
        with self.model.self_check(torch.float64):
            states = self._tried(batch, sites, Opening(opening))
            return bool(states and agree(*self._ends(batch, sites, opening, states)))

    def _ends(
        self, batch: Batch, sites: Sequence[Site], opening: list[int], packed: list[Tensor]
    ) -> _Ends:
        """The longest sequence shows a lost attention window. The last shows a leak between
        neighbours, and anything that counts positions from the start of the pack.
        """
        first, last = batch[0], batch[-1]
        parts = slice(len(first)), slice(-len(last), None)
        return (
            [state[part] for part in parts for state in packed],
            [state for ids in (first, last) for state in self._plain([ids], sites, opening)],
        )
