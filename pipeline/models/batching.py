"""Runs a batch as one packed pass, if that is shown to equal the plain passes that it replaces.

Packing is wrong for some models, such as those with a sliding window or a convolution, and often
only from some length on. So the first pack is compared with plain passes, and so is each pack that
has more tokens or a longer sequence than any before. After a failure the model runs plainly.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.errors import is_out_of_memory
from pipeline.models.fast_kernels import agree
from pipeline.models.hooked_model import HookedModel
from pipeline.models.hooks import SequenceSource
from pipeline.models.packing import Batch, PrefixCache, can_pack, packed_inputs
from pipeline.models.sites import Site
from pipeline.models.tokenizing import TypedIds
from pipeline.runtime.device import TokenBudget, indices_on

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
# Up to here, a difference may be rounding that the model magnified, as Pythia's upper layers do.
_MAGNIFIED_ROUNDING = 5e-3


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


class _Comparison(NamedTuple):
    """The states of a few sequences, from a pack and from plain passes."""

    packed: list[Tensor]
    plain: list[Tensor]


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
            states = self._run_checked_pack(batch, sites, prefix, sources)
            if states is not None:
                return states
            self._stop_packing()
        return self._run_plain(batch, sites, prefix.ids, sources)

    def _gains_from_packing(self, batch: Batch, prefix: PrefixCache) -> bool:
        if prefix.ids:
            # A pack computes the prefix once for all, but such hooks may alter it in each text.
            return not self._model.hooks_see_sentences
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
        sites: Sequence[Site],
        prefix: PrefixCache,
        sources: Sequence[SequenceSource] | None = None,
    ) -> list[Tensor]:
        """Run one packed pass without any check, after a pass for the prefix if it has had none."""
        model = self._model
        if prefix.ids and prefix.attentions is None:
            # A pass that runs out of memory must not leave the caller's cache half filled.
            new_prefix = PrefixCache(prefix.ids)
            with packed_inputs(model.network, model.device, [prefix.ids], new_prefix) as inputs:
                model.capture(sites, **inputs)
            prefix.attentions = new_prefix.attentions
        with packed_inputs(model.network, model.device, batch, prefix) as inputs:
            token_types = self._token_types(batch, rows=1)
            return model.capture(sites, sources=sources, **inputs, **token_types)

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
        sites: Sequence[Site],
        prefix: PrefixCache,
        sources: Sequence[SequenceSource] | None,
    ) -> list[Tensor] | None:
        """Run a pack, with a check unless an earlier check covers it. A failed check gives None."""
        kind = _PackKind(tuple(sites), has_prefix=bool(prefix.ids))
        longest = [*prefix.ids, *max(batch, key=len)]
        size = _PackSize(_count_tokens(batch), len(longest))
        checked_size = self._checked_size.get(kind, _PackSize(0, 0))
        if checked_size.covers(size):
            return self._run_pack(batch, sites, prefix, sources)
        if any(size.covers(failed_size) for failed_size in self._failed_sizes[kind]):
            return None

        # A check runs in float32 and without hooks. If the model does too, it gives the answer.
        check_gives_answer = not (self._model.is_altered or self._model.is_half)
        trial_batch = batch if check_gives_answer else _with_headroom(batch)
        trial_prefix = prefix if check_gives_answer else PrefixCache(prefix.ids)
        states = None
        with self._model.self_check():
            if self._leaves_short_sequences_alone(longest, sites):
                states = self._run_and_compare(trial_batch, sites, trial_prefix)
        if states is None:
            self._failed_sizes[kind].append(size)
            return None

        self._checked_size[kind] = _PackSize(
            tokens=max(checked_size.tokens, _count_tokens(trial_batch)),
            longest=max(checked_size.longest, size.longest),
        )
        if check_gives_answer:
            return states
        # The real pass needs the memory that the check holds.
        del states, trial_prefix
        return self._run_pack(batch, sites, prefix, sources)

    def _leaves_short_sequences_alone(self, longest: list[int], sites: Sequence[Site]) -> bool:
        """Check that a long sequence does not change a short one in the same pack.

        LongRoPE sets all of a pass's frequencies by its longest sequence. A pack of long sequences
        alone would hide that, and later packs are not all checked.
        """
        if len(longest) <= max(_SHORT_LENGTH, self._harmless_length[tuple(sites)]):
            return True
        if self._run_and_compare([longest, longest[:_SHORT_LENGTH]], sites, PrefixCache()) is None:
            return False
        self._harmless_length[tuple(sites)] = len(longest)
        return True

    def _run_and_compare(
        self, batch: Batch, sites: Sequence[Site], prefix: PrefixCache
    ) -> list[Tensor] | None:
        """Return a pack's states if they equal those of plain passes, and else None."""
        states = self._try_pack(batch, sites, prefix)
        if states is None:
            return None
        comparison = self._compare(batch, sites, prefix.ids, states)
        if agree(comparison.packed, comparison.plain):
            return states
        may_be_rounding = agree(comparison.packed, comparison.plain, _MAGNIFIED_ROUNDING)
        if may_be_rounding and self._agrees_in_float64(batch, sites, prefix.ids):
            return states
        return None

    def _try_pack(
        self, batch: Batch, sites: Sequence[Site], prefix: PrefixCache
    ) -> list[Tensor] | None:
        """Run a pack, or return None if the model cannot take one."""
        try:
            return self._run_pack(batch, sites, prefix)
        except UNSUPPORTED_INPUT_ERRORS as error:
            if is_out_of_memory(error):
                raise
            return None

    def _agrees_in_float64(
        self, batch: Batch, sites: Sequence[Site], prefix_ids: list[int]
    ) -> bool:
        """Tell rounding from a small fault.

        The size of the rounding depends on the texts, so a verdict in float32 would differ from
        one shard to the next.
        """
        with self._model.self_check(torch.float64):
            states = self._try_pack(batch, sites, PrefixCache(prefix_ids))
            if not states:
                return False
            comparison = self._compare(batch, sites, prefix_ids, states)
            return agree(comparison.packed, comparison.plain)

    def _compare(
        self, batch: Batch, sites: Sequence[Site], prefix_ids: list[int], packed: list[Tensor]
    ) -> _Comparison:
        """Run the two sequences plainly that are most likely to show a fault in a pack.

        The longest shows a lost attention window. The last shows a leak between neighbours, and
        anything that counts positions from the start of the pack.
        """
        lengths = [len(sequence) for sequence in batch]
        longest_index = lengths.index(max(lengths))
        comparison = _Comparison(packed=[], plain=[])
        for index in sorted({longest_index, len(batch) - 1}):
            start = sum(lengths[:index])
            comparison.packed.extend(states[start : start + lengths[index]] for states in packed)
            comparison.plain.extend(self._run_plain([batch[index]], sites, prefix_ids))
        return comparison


def _count_tokens(batch: Batch) -> int:
    return sum(map(len, batch))


def _with_headroom(batch: Batch) -> Batch:
    """Put short sequences before a batch's last one, up to `_HEADROOM` times its tokens."""
    short_sequence = batch[0][:_SHORT_LENGTH]
    copies = int((_HEADROOM - 1) * _count_tokens(batch) / len(short_sequence))
    return [*batch[:-1], *[short_sequence] * copies, batch[-1]]
