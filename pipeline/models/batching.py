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
from pipeline.models.packing import Batch, PrefixCache, can_pack, packed_inputs
from pipeline.models.sites import Site
from pipeline.models.tokenizing import TypedIds
from pipeline.runtime.device import indices_on

if TYPE_CHECKING:
    from pipeline.models.language_model import LanguageModel

# What a model may raise when it meets inputs that it was not written for.
UNFIT = (RuntimeError, TypeError, ValueError, IndexError, AttributeError, KeyError)
# Where a check needs a pass of its own, that is this much larger, to cover later packs too.
_HEADROOM = 1.1
# Enough for positions to matter, and shorter than any length at which a model changes its ways.
_SHORT = 4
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
        # The longest sequence that was shown to leave a short one beside it unchanged.
        self._harmless_length: dict[object, int] = defaultdict(int)
        self.try_again()

    def try_again(self) -> None:
        """So that a shard's bytes do not depend on a pack that failed in an earlier one."""
        self.is_packing = self.model.fast_paths and can_pack(self.model.network)

    def states(self, batch: Batch, sites: Sequence[Site], opening: PrefixCache) -> list[Tensor]:
        if self.is_packing and (opening.ids or len(set(map(len, batch))) > 1):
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

    def _packed(self, batch: Batch, sites: Sequence[Site], opening: PrefixCache) -> list[Tensor]:
        model = self.model
        if opening.ids and opening.memory is None:
            # Apart, so that a pass that runs out of memory leaves no part of one.
            fresh = PrefixCache(opening.ids)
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
        self, batch: Batch, sites: Sequence[Site], opening: PrefixCache
    ) -> list[Tensor] | None:
        """Checks the first pack, and each with more tokens or a longer sequence than before."""
        kind = tuple(sites), bool(opening.ids)
        longest = [*opening.ids, *max(batch, key=len)]
        size = sum(map(len, batch)), len(longest)
        checked_tokens, checked_length = self._checked.get(kind, (0, 0))
        if size[0] <= checked_tokens and size[1] <= checked_length:
            return self._packed(batch, sites, opening)
        if any(size[0] >= least and size[1] >= long for least, long in self._failed[kind]):
            return None
        # The check's own pass gives the answer, unless it lacks the hooks or has another precision.
        is_real = not (self.model.is_altered or self.model.is_half)
        trial = batch if is_real else _enlarged(batch)
        with self.model.self_check():
            states = None
            if self._leaves_short_ones_alone(longest, sites):
                states = self._verified(
                    trial, sites, opening if is_real else PrefixCache(opening.ids)
                )
        if states is None:
            self._failed[kind].append(size)
            return None
        trial_tokens = sum(map(len, trial))
        self._checked[kind] = max(checked_tokens, trial_tokens), max(checked_length, size[1])
        if is_real:
            return states
        del states
        return self._packed(batch, sites, opening)

    def _leaves_short_ones_alone(self, longest: list[int], sites: Sequence[Site]) -> bool:
        """LongRoPE sets all of a pass's frequencies by its longest sequence.

        A pack of long sequences alone would hide that, and later packs are not all checked.
        """
        if len(longest) > max(_SHORT, self._harmless_length[tuple(sites)]):
            if self._verified([longest, longest[:_SHORT]], sites, PrefixCache()) is None:
                return False
            self._harmless_length[tuple(sites)] = len(longest)
        return True

    def _verified(
        self, batch: Batch, sites: Sequence[Site], opening: PrefixCache
    ) -> list[Tensor] | None:
        """The pack's states, if they equal those of plain passes."""
        states = self._tried(batch, sites, opening)
        if states is None:
            return None
        ends = self._ends(batch, sites, opening.ids, states)
        is_right = agree(*ends) or self._only_rounding(ends, batch, sites, opening.ids)
        return states if is_right else None

    def _tried(
        self, batch: Batch, sites: Sequence[Site], opening: PrefixCache
    ) -> list[Tensor] | None:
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
            states = self._tried(batch, sites, PrefixCache(opening))
            return bool(states and agree(*self._ends(batch, sites, opening, states)))

    def _ends(
        self, batch: Batch, sites: Sequence[Site], opening: list[int], packed: list[Tensor]
    ) -> _Ends:
        """The longest sequence shows a lost attention window. The last shows a leak between
        neighbours, and anything that counts positions from the start of the pack.
        """
        lengths = [len(ids) for ids in batch]
        from_pack, from_plain = [], []
        for index in dict.fromkeys([lengths.index(max(lengths)), len(batch) - 1]):
            start = sum(lengths[:index])
            from_pack += [states[start : start + lengths[index]] for states in packed]
            from_plain += self._plain([batch[index]], sites, opening)
        return from_pack, from_plain


def _enlarged(batch: Batch) -> Batch:
    """With short sequences before its last one, up to `_HEADROOM` times its tokens."""
    short = batch[0][:_SHORT]
    copies = int((_HEADROOM - 1) * sum(map(len, batch)) / len(short))
    return [*batch[:-1], *[short] * copies, batch[-1]]
