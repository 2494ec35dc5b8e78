"""Runs a batch as one packed pass, if that is shown to equal the plain passes that it replaces.

Packing is wrong for some models, such as those with a sliding window or a convolution, and often
only from some length on. So the first pack is checked, and so is each pack that has more tokens or
a longer sequence than any before. After a failure the model runs plainly.

Only exact float32 can show a small fault. A pack that runs in it is compared with plain passes. For
any other, two cheap trials stand in, since a whole batch in float32 would take a GPU as long as
sixteen in bfloat16. A pack of two sequences tests the length, and a pack of copies tests the size.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from math import ceil, inf
from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.errors import is_out_of_memory
from pipeline.models.fast_kernels import TOLERANCE
from pipeline.models.hooked_model import HookedModel
from pipeline.models.hooks import SequenceSource
from pipeline.models.pack_attention import FlashChecks
from pipeline.models.pack_layout import Batch, PackLayout, end_to_end
from pipeline.models.packing import PrefixCache, can_pack, lay_out, packed_inputs
from pipeline.models.sites import Site
from pipeline.models.tokenizing import TypedIds
from pipeline.runtime.cuda import indices_on, is_cuda
from pipeline.runtime.device import TokenBudget

# What a model may raise when it meets inputs that it was not written for.
UNSUPPORTED_INPUT_ERRORS = (
    RuntimeError,
    TypeError,
    ValueError,
    IndexError,
    AttributeError,
    KeyError,
)
# A check that needs a pass of its own makes it this much larger, to cover later packs too.
_HEADROOM = 1.1
# Long enough for positions to matter, and shorter than any length at which a model changes.
_SHORT_LENGTH = 4
_COPY_LENGTH = 16
# Up to here, a difference may be rounding that the model magnified, as Pythia's upper layers do.
_MAGNIFIED_ROUNDING = 5e-3
# States that are zero on both sides have no error.
_TINY = 1e-30


class _PackKind(NamedTuple):
    """Packs of one kind take the same path through the model, so one check covers them."""

    sites: tuple[Site, ...]
    has_prefix: bool


class _PackSize(NamedTuple):
    """The tokens of a pack, and the length of its longest sequence with the prefix."""

    tokens: int
    longest: int

    def covers(self, other: "_PackSize") -> bool:
        return self.tokens >= other.tokens and self.longest >= other.longest


class Batcher:
    """Chooses between packed and plain passes, and remembers which packs were checked."""

    def __init__(self, model: HookedModel, budget: TokenBudget, fast_paths: bool) -> None:
        self._model = model
        self._budget = budget
        self._fast_paths = fast_paths
        self._has_warned = False
        self._checked_size: dict[_PackKind, _PackSize] = {}
        self._failed_sizes: dict[_PackKind, list[_PackSize]] = defaultdict(list)
        # The longest sequence that was shown to leave a short one beside it unchanged.
        self._harmless_length: dict[tuple[Site, ...], int] = defaultdict(int)
        self._flash_checks = FlashChecks()
        self.resume_packing()

    def resume_packing(self) -> None:
        """Pack again, so that a shard's bytes do not depend on a failure in an earlier shard."""
        self.is_packing = self._fast_paths and can_pack(self._model.network)

    def states(
        self,
        batch: Batch,
        sites: Sequence[Site],
        prefix: PrefixCache,
        sources: Sequence[SequenceSource] | None,
    ) -> list[Tensor]:
        """Compute what `LanguageModel.states` returns, in one pack where that is right."""
        if self.is_packing and self._gains_from_packing(batch, prefix):
            layout = lay_out(batch, prefix, self._model.device)
            states = self._run_checked_pack(batch, layout, sites, prefix, sources)
            if states is not None:
                return states
            self._stop_packing()
        return self._run_plain(batch, sites, prefix.ids, sources)

    def _gains_from_packing(self, batch: Batch, prefix: PrefixCache) -> bool:
        if prefix.ids:
            # A pack computes the prefix once for all, but such hooks may alter it in each text.
            return not self._model.hooks_see_sentences
        if is_cuda(self._model.device):
            # In a plain pass transformers reads the mask, and so waits for the device.
            return len(batch) > 1
        return len({len(sequence) for sequence in batch}) > 1

    def _stop_packing(self) -> None:
        if not self._has_warned:
            message = "Packing does not reproduce this model's vectors, so it runs plainly."
            print(message, file=sys.stderr)
        self._has_warned = True
        self.is_packing = False

    def _run_plain(
        self,
        batch: Batch,
        sites: Sequence[Site],
        prefix_ids: list[int],
        sources: Sequence[SequenceSource] | None = None,
    ) -> list[Tensor]:
        """Run ordinary passes, with one sequence a row and the prefix in every row."""
        passes = []
        for rows in self._plain_passes(batch, len(prefix_ids)):
            sequences = batch[rows]
            ids = indices_on(self._model.device, [[*prefix_ids, *row] for row in sequences])
            states = self._model.capture(
                sites,
                sources=None if sources is None else sources[rows],
                input_ids=ids,
                attention_mask=torch.ones_like(ids),
                **self._token_types(sequences, rows=len(sequences)),
            )
            without_prefix = []
            for site_states in states:
                by_row = site_states.unflatten(0, ids.shape)
                without_prefix.append(by_row[:, len(prefix_ids) :].flatten(0, 1))
            passes.append(without_prefix)
        if len(passes) == 1:
            return passes[0]
        return [torch.cat(parts) for parts in zip(*passes, strict=True)]

    def _plain_passes(self, batch: Batch, prefix_length: int) -> Iterator[slice]:
        """Divide a batch into passes. Only neighbours of one length share a pass."""
        run_start = 0
        for length, run in groupby(batch, len):
            run_end = run_start + len(list(run))
            rows = max(1, self._budget.tokens // (prefix_length + length))
            for start in range(run_start, run_end, rows):
                yield slice(start, min(start + rows, run_end))
            run_start = run_end

    def _run_pack(
        self,
        batch: Batch,
        layout: PackLayout,
        sites: Sequence[Site],
        prefix: PrefixCache,
        sources: Sequence[SequenceSource] | None = None,
    ) -> list[Tensor]:
        """Run one packed pass without any check, after a pass for the prefix if it has had none."""
        model = self._model
        pack = partial(packed_inputs, model.network, model.device, checks=self._flash_checks)
        if prefix.ids and prefix.attentions is None:
            # A pass that runs out of memory must not leave the caller's cache half filled.
            new_prefix = PrefixCache(prefix.ids)
            with pack(end_to_end([prefix.ids]), new_prefix) as inputs:
                model.capture(sites, **inputs)
            prefix.attentions = new_prefix.attentions
        with pack(layout, prefix) as inputs:
            token_types = self._token_types(batch, rows=1)
            states = model.capture(sites, sources=sources, **inputs, **token_types)
        if layout.is_end_to_end:
            return states
        slots = indices_on(model.device, layout.slots)
        # One site at a time, so that the pack's states are not held twice.
        for index, site_states in enumerate(states):
            states[index] = site_states.index_select(0, slots)
        return states

    def _token_types(self, batch: Batch, rows: int) -> dict[str, Tensor]:
        """Return the argument that marks a pair's second text, if the model and batch have one.

        A model without embeddings for types gets none, since GPT-2 would take them for words.
        """
        type_count = getattr(self._model.network.config, "type_vocab_size", 0) or 0
        if type_count <= 1 or not any(isinstance(sequence, TypedIds) for sequence in batch):
            return {}
        types: list[int] = []
        for sequence in batch:
            types += sequence.types if isinstance(sequence, TypedIds) else [0] * len(sequence)
        return {"token_type_ids": indices_on(self._model.device, types).view(rows, -1)}

    def _run_checked_pack(
        self,
        batch: Batch,
        layout: PackLayout,
        sites: Sequence[Site],
        prefix: PrefixCache,
        sources: Sequence[SequenceSource] | None,
    ) -> list[Tensor] | None:
        """Run a pack, with a check unless an earlier check covers it. A failed check gives None."""
        kind = _PackKind(tuple(sites), has_prefix=bool(prefix.ids))
        size = _PackSize(len(layout.ids), len(prefix.ids) + max(map(len, batch)))
        checked = self._checked_size.get(kind, _PackSize(0, 0))
        if checked.covers(size):
            return self._run_pack(batch, layout, sites, prefix, sources)
        if any(size.covers(failed_size) for failed_size in self._failed_sizes[kind]):
            return None

        longest = max(batch, key=len)
        is_longer = size.longest > checked.longest
        is_sound = self._length_is_sound([*prefix.ids, *longest], sites)
        states = None
        needs_trials = True
        if is_sound and self._model.is_exact:
            # The pass that is checked gives the answer too.
            states = self._try_pack(batch, sites, prefix)
            error = self._error_against_plain(batch, sites, prefix.ids, states)
            is_sound = error <= _MAGNIFIED_ROUNDING
            needs_trials = error > TOLERANCE
        if is_sound and needs_trials and is_longer and prefix.ids:
            is_sound = self._pair_is_sound(longest, sites, prefix.ids)
        tokens = max(size.tokens, checked.tokens)
        if is_sound and needs_trials and size.tokens > checked.tokens:
            tokens = max(tokens, min(int(_HEADROOM * tokens), self._budget.tokens))
            is_sound = self._size_is_sound(longest[:_COPY_LENGTH], tokens, sites)
        if not is_sound:
            self._failed_sizes[kind].append(size)
            return None
        self._checked_size[kind] = _PackSize(tokens, max(checked.longest, size.longest))
        return states or self._run_pack(batch, layout, sites, prefix, sources)

    def _length_is_sound(self, sequence: list[int], sites: Sequence[Site]) -> bool:
        """Check a sequence with its prefix written out, unless a longer one has passed.

        LongRoPE sets all of a pass's frequencies by its longest sequence. Only a sequence that is
        short and has no prefix can show that, and a real pack may have none.
        """
        if len(sequence) > self._harmless_length[tuple(sites)]:
            if not self._pair_is_sound(sequence, sites, []):
                return False
            self._harmless_length[tuple(sites)] = len(sequence)
        return True

    def _pair_is_sound(
        self, sequence: Sequence[int], sites: Sequence[Site], prefix_ids: list[int]
    ) -> bool:
        """Check a pack of a sequence and a short one after it.

        The long one shows a lost attention window, and the short one a leak between neighbours.
        They begin alike and then differ, so that a prefix tree has a fork.
        """
        half = _SHORT_LENGTH // 2
        batch = [sequence, [*sequence[:half], *sequence[half:][-half:]]]

        def measure_error() -> float:
            states = self._try_pack(batch, sites, PrefixCache(prefix_ids))
            return self._error_against_plain(batch, sites, prefix_ids, states)

        return self._is_only_rounding(measure_error)

    def _size_is_sound(self, sequence: Sequence[int], tokens: int, sites: Sequence[Site]) -> bool:
        """Check that copies of a sequence get the same states all along a pack of this size.

        This shows anything that counts positions from the start of the pack. Most kernels round
        equal rows alike, so on CUDA, where float32 is slow, the model's own precision goes first.
        """
        copies = max(2, ceil(tokens / len(sequence)))

        def measure_error() -> float:
            states = self._try_pack([list(sequence)] * copies, sites, PrefixCache())
            if states is None:
                return inf
            errors = []
            for site_states in states:
                by_copy = site_states.reshape(copies, -1).float()
                worst = (by_copy - by_copy[0]).norm(dim=1).max()
                errors.append(worst / by_copy[0].norm().clamp(min=_TINY))
            return torch.stack(errors).max().item()

        if is_cuda(self._model.device) and not self._model.is_exact:
            with self._model.unaltered():
                if measure_error() <= TOLERANCE:
                    return True
        return self._is_only_rounding(measure_error)

    def _is_only_rounding(self, measure_error: Callable[[], float]) -> bool:
        """Measure a fast path's error in float32, and in float64 if that leaves doubt.

        The size of the rounding depends on the texts, so a verdict in float32 alone would differ
        from one shard to the next.
        """
        with self._model.self_check():
            error = measure_error()
        if TOLERANCE < error <= _MAGNIFIED_ROUNDING:
            with self._model.self_check(torch.float64):
                error = measure_error()
        return error <= TOLERANCE

    def _try_pack(
        self, batch: Batch, sites: Sequence[Site], prefix: PrefixCache
    ) -> list[Tensor] | None:
        """Run a pack, or return None if the model cannot take one."""
        layout = lay_out(batch, prefix, self._model.device)
        try:
            return self._run_pack(batch, layout, sites, prefix)
        except UNSUPPORTED_INPUT_ERRORS as error:
            if is_out_of_memory(error):
                raise
            return None

    def _error_against_plain(
        self,
        batch: Batch,
        sites: Sequence[Site],
        prefix_ids: list[int],
        packed: list[Tensor] | None,
    ) -> float:
        """Return a pack's worst relative error, in its longest and its last sequence."""
        if packed is None:
            return inf
        lengths = [len(sequence) for sequence in batch]
        errors = []
        for index in sorted({lengths.index(max(lengths)), len(batch) - 1}):
            start = sum(lengths[:index])
            plain = self._run_plain([batch[index]], sites, prefix_ids)
            for states, expected in zip(packed, plain, strict=True):
                difference = states[start : start + lengths[index]] - expected
                errors.append(difference.norm() / expected.norm().clamp(min=_TINY))
        return torch.stack(errors).max().item()
