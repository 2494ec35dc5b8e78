"""The ways to run attention on a pack, so that each sequence sees only itself and any prefix.

| Way           | Calls a layer          | Used                                               |
|---------------|------------------------|----------------------------------------------------|
| `ByLength`    | One for each length    | On a CPU, where a call costs little                |
| `AfterPrefix` | One for a few texts    | The same, after a shared prefix                    |
| `InRows`      | One                    | On CUDA, for sequences of up to 1,024 tokens       |
| `Flash`       | One                    | On CUDA, in half precision and without a prefix    |

In this file, queries, keys and values have the shape (1, heads, tokens, head width). Attention
gives a tensor (tokens, heads, head width).
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from math import ceil
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn
from transformers import AttentionInterface

from pipeline.errors import is_out_of_memory
from pipeline.models.fast_kernels import agree
from pipeline.models.pack_layout import PackLayout
from pipeline.runtime.cuda import indices_on, is_ampere_or_later, is_cuda

_SDPA = AttentionInterface()["sdpa"]
# After a prefix, this many tokens share one mask. The cost grows with their square, but a GPU
# loses more time on many small calls.
_TOKENS_IN_A_CPU_MASK = 128
_TOKENS_IN_A_GPU_MASK = 1024
# The shortest row of `InRows`. CUDA's kernels work on blocks of this many tokens.
_SHORTEST_ROW = 64
_ROW_ALIGNMENT = 16
# Two sound kernels differ by the rounding of bfloat16, which is up to 0.4%.
_FLASH_TOLERANCE = 2e-2


class KeysAndValues(NamedTuple):
    """What one attention module computed for some tokens."""

    keys: Tensor
    values: Tensor


@dataclass(frozen=True)
class Attention:
    """One call of a model's attention module, with the options that the model gave it."""

    module: Any
    options: Mapping[str, Any]

    @property
    def is_causal(self) -> bool:
        """Whether a token sees only those before it, by the rule that transformers follows."""
        is_causal = self.options.get("is_causal")
        return bool(getattr(self.module, "is_causal", True) if is_causal is None else is_causal)

    def __call__(
        self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        """Runs it as transformers would, on inputs (rows, heads, length, head width)."""
        output: Tensor = _SDPA(self.module, queries, keys, values, mask, **self.options)[0]
        return output.flatten(0, 1)


class PackAttention(Protocol):
    """A way to run attention on one pack. It is made once, and called in every layer."""

    def __call__(
        self,
        attention: Attention,
        queries: Tensor,
        own: KeysAndValues,
        prefix: KeysAndValues | None,
    ) -> Tensor:
        """Attends from the pack's queries to its `own` keys, and to those of any `prefix`."""


def choose_attention(
    layout: PackLayout, prefix_length: int, device: torch.device, checks: "FlashChecks"
) -> PackAttention:
    """Chooses the way for a pack whose sequences follow the prefix."""
    way: PackAttention
    lengths = layout.lengths
    is_one_length = len(set(lengths)) == 1
    if is_one_length and not prefix_length:
        way = ByLength(lengths)
    elif is_cuda(device) and max(lengths) <= _TOKENS_IN_A_GPU_MASK:
        way = InRows(lengths, prefix_length, device)
    elif prefix_length:
        way = AfterPrefix(layout, prefix_length, device)
    else:
        way = ByLength(lengths)
    if is_ampere_or_later(device) and not prefix_length:
        return Flash(lengths, device, checks, fallback=way)
    return way


class ByLength:
    """Runs each run of sequences of one length as an ordinary batch."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self._shapes = [(len(list(run)), length) for length, run in groupby(lengths)]

    def __call__(
        self,
        attention: Attention,
        queries: Tensor,
        own: KeysAndValues,
        prefix: KeysAndValues | None,
    ) -> Tensor:
        batches = zip(*map(self._as_batches, (queries, *own)), strict=True)
        return torch.cat([attention(*batch) for batch in batches])

    def _as_batches(self, packed: Tensor) -> list[Tensor]:
        """Cuts a pack into views of the shape (sequences, heads, length, head width)."""
        sizes = [rows * length for rows, length in self._shapes]
        runs = zip(packed[0].split(sizes, 1), self._shapes, strict=True)
        return [run.unflatten(1, shape).transpose(0, 1) for run, shape in runs]


class _Group(NamedTuple):
    """Some neighbours in a pack, which share one call of attention."""

    queries: slice
    keys: Tensor
    """Which of the prefix's and the pack's tokens, counted together, any of them sees."""
    mask: Tensor
    """Booleans (1, 1, queries, keys)."""


class AfterPrefix:
    """Runs a few sequences at a time under a mask. Only this way can read a prefix tree."""

    def __init__(self, layout: PackLayout, prefix_length: int, device: torch.device) -> None:
        most_tokens = _TOKENS_IN_A_CPU_MASK if device.type == "cpu" else _TOKENS_IN_A_GPU_MASK
        sizes = [0]
        for length in layout.lengths:
            if sizes[-1] and sizes[-1] + length > most_tokens:
                sizes.append(0)
            sizes[-1] += length

        # The prefix belongs to every sequence.
        ends = np.concatenate([np.full(prefix_length, len(layout.ids)), layout.ends])
        self._groups = []
        for start, stop in pairwise([0, *accumulate(sizes)]):
            keys = np.flatnonzero(ends[: prefix_length + stop] > start)
            queries = torch.arange(start, stop, device=device)[:, None]
            key_indices = indices_on(device, keys)
            is_earlier = key_indices - prefix_length <= queries
            is_same_sequence = queries < indices_on(device, ends[keys])
            mask = is_earlier & is_same_sequence
            self._groups.append(_Group(slice(start, stop), key_indices, mask[None, None]))

    def __call__(
        self,
        attention: Attention,
        queries: Tensor,
        own: KeysAndValues,
        prefix: KeysAndValues | None,
    ) -> Tensor:
        assert prefix
        all_keys = torch.cat([prefix.keys, own.keys], 2)
        all_values = torch.cat([prefix.values, own.values], 2)
        outputs = []
        for group in self._groups:
            seen = group.keys.to(queries.device)
            keys = all_keys.index_select(2, seen)
            values = all_values.index_select(2, seen)
            mask = group.mask.to(queries.device)
            outputs.append(attention(queries[:, :, group.queries], keys, values, mask))
        return torch.cat(outputs)


class _Rows(NamedTuple):
    """A pack's tokens, laid out in rows of one length."""

    sequences: Tensor
    """As (rows, length), the number of the sequence in each slot, or -1 for padding."""
    tokens: Tensor
    """As (rows × length,), the pack's token in each slot. Padding repeats token 0."""
    slots: Tensor
    """As (tokens,), the slot of each of the pack's tokens."""


class InRows:
    """Lays the sequences out in rows of one length, several to a row, and masks them apart.

    Only attention sees the padding at the ends of the rows. This way needs nothing but ordinary
    attention, and so serves every precision and every GPU.
    """

    def __init__(self, lengths: Sequence[int], prefix_length: int, device: torch.device) -> None:
        self._lengths = lengths
        self._prefix_length = prefix_length
        self._device = device
        self._mask_by_causality: dict[bool, Tensor] = {}

    @cached_property
    def _rows(self) -> _Rows:
        """Fills one row after another. This waits for a call, as `Flash` may never make one."""
        # Each row gets a copy of the prefix, so a long prefix calls for few and long rows.
        for_prefix = min(self._prefix_length, _TOKENS_IN_A_GPU_MASK)
        needed = max(*self._lengths, for_prefix, _SHORTEST_ROW)
        row_length = ceil(needed / _ROW_ALIGNMENT) * _ROW_ALIGNMENT
        first_slots = []
        next_slot = 0
        for length in self._lengths:
            room = row_length - next_slot % row_length
            if length > room:
                next_slot += room
            first_slots.append(next_slot)
            next_slot += length

        lengths = np.array(self._lengths)
        token_numbers = np.arange(lengths.sum())
        slots = token_numbers + np.repeat(first_slots - (lengths.cumsum() - lengths), lengths)
        sequences = np.full(ceil(next_slot / row_length) * row_length, -1)
        sequences[slots] = np.repeat(np.arange(len(lengths)), lengths)
        tokens = np.zeros_like(sequences)
        tokens[slots] = token_numbers
        arrays = (sequences.reshape(-1, row_length), tokens, slots)
        return _Rows(*(indices_on(self._device, array) for array in arrays))

    def __call__(
        self,
        attention: Attention,
        queries: Tensor,
        own: KeysAndValues,
        prefix: KeysAndValues | None,
    ) -> Tensor:
        # Only a causal model shares a prefix.
        is_causal = attention.is_causal or prefix is not None
        if is_causal not in self._mask_by_causality:
            mask = _mask(self._rows.sequences, self._prefix_length, is_causal)
            self._mask_by_causality[is_causal] = mask
        keys = self._in_rows(own.keys)
        values = self._in_rows(own.values)
        if prefix:
            keys = torch.cat([prefix.keys.expand(len(keys), -1, -1, -1), keys], 2)
            values = torch.cat([prefix.values.expand(len(keys), -1, -1, -1), values], 2)
        mask = self._mask_by_causality[is_causal].to(queries.device)
        output = attention(self._in_rows(queries), keys, values, mask)
        return output.index_select(0, self._rows.slots.to(output.device))

    def _in_rows(self, packed: Tensor) -> Tensor:
        """Gathers a pack's tokens into the shape (rows, heads, length, head width)."""
        gathered = _by_token(packed).index_select(0, self._rows.tokens.to(packed.device))
        return gathered.unflatten(0, self._rows.sequences.shape).transpose(1, 2)


class _FlashKind(NamedTuple):
    """Calls of one kind take the same path through the kernel, so one check covers them."""

    dtype: torch.dtype
    device: torch.device
    heads: tuple[int, ...]
    head_widths: tuple[int, ...]
    is_causal: bool


class FlashChecks:
    """Remembers for which of a model's attentions flash attention equals the ordinary kind."""

    def __init__(self) -> None:
        self._verdicts: dict[_FlashKind, bool] = {}

    def passes(self, attention: Attention, queries: Tensor, own: KeysAndValues) -> bool:
        """Tells whether flash attention may serve this call. The first of its kind is checked."""
        if queries.dtype not in (torch.bfloat16, torch.float16):
            return False
        tensors = (queries, *own)
        heads = tuple(tensor.shape[1] for tensor in tensors)
        head_widths = tuple(tensor.shape[3] for tensor in tensors)
        kind = _FlashKind(queries.dtype, queries.device, heads, head_widths, attention.is_causal)
        if kind not in self._verdicts:
            fault = self._find_fault(attention, kind)
            self._verdicts[kind] = fault is None
            if fault:
                print(f"Flash attention {fault}, so attention runs plainly.", file=sys.stderr)
        return self._verdicts[kind]

    def _find_fault(self, attention: Attention, kind: _FlashKind) -> str | None:
        """Says what is wrong with it, if anything. Inputs are random, so that no text has a say."""
        lengths = [150, 1, 17, 17, 40]
        generator = torch.Generator().manual_seed(0)
        inputs = []
        for heads, head_width in zip(kind.heads, kind.head_widths, strict=True):
            values = torch.randn(1, sum(lengths), heads, head_width, generator=generator)
            inputs.append(values.to(kind.device, kind.dtype).transpose(1, 2))
        queries, keys, values = inputs
        by_length = ByLength(lengths)
        wide = KeysAndValues(keys.float(), values.float())
        expected = by_length(attention, queries.float(), wide, None)
        try:
            flash = Flash(lengths, kind.device, self, fallback=by_length)
            actual = flash.run_unchecked(attention, queries, KeysAndValues(keys, values))
        except (RuntimeError, ValueError, TypeError) as error:
            # The kernel refuses some widths of head, and some builds of torch lack it.
            if is_out_of_memory(error):
                raise
            cause = str(error).partition("\n")[0]
            return f"cannot run this model ({cause})"
        by_sequence = list(actual.float().split(lengths))
        if agree(by_sequence, list(expected.split(lengths)), _FLASH_TOLERANCE):
            return None
        return "does not reproduce this model's own"


class Flash:
    """Runs torch's attention for sequences of varying lengths, which reads the pack as it is."""

    def __init__(
        self,
        lengths: Sequence[int],
        device: torch.device,
        checks: FlashChecks,
        fallback: PackAttention,
    ) -> None:
        self._bounds = indices_on(device, np.cumsum([0, *lengths]), np.int32)
        self._longest = max(lengths)
        self._checks = checks
        self._fallback = fallback

    def __call__(
        self,
        attention: Attention,
        queries: Tensor,
        own: KeysAndValues,
        prefix: KeysAndValues | None,
    ) -> Tensor:
        if self._checks.passes(attention, queries, own):
            return self.run_unchecked(attention, queries, own)
        return self._fallback(attention, queries, own, prefix)

    def run_unchecked(self, attention: Attention, queries: Tensor, own: KeysAndValues) -> Tensor:
        """Calls the kernel."""
        bounds = self._bounds.to(queries.device)
        output = varlen_attn(
            _by_token(queries),
            _by_token(own.keys),
            _by_token(own.values),
            cu_seq_q=bounds,
            cu_seq_k=bounds,
            max_q=self._longest,
            max_k=self._longest,
            scale=attention.options.get("scaling"),
            # How far a token sees to its left and right, where -1 is without limit.
            window_size=(-1, 0) if attention.is_causal else (-1, -1),
            enable_gqa=queries.shape[1] != own.keys.shape[1],
        )
        assert isinstance(output, Tensor)
        return output


def _by_token(packed: Tensor) -> Tensor:
    """Views queries, keys or values as (tokens, heads, head width)."""
    return packed[0].transpose(0, 1)


def _mask(sequences: Tensor, prefix_length: int, is_causal: bool) -> Tensor:
    """Says what each token sees: the prefix, and its own sequence.

    Args:
        sequences: As (rows, length), the number of each token's sequence.
        prefix_length: How many keys come before those of each row.
        is_causal: Whether a token sees its sequence only up to itself.

    Returns:
        Booleans (rows, 1, length, prefix length + length).
    """
    visible = sequences[:, :, None] == sequences[:, None, :]
    if is_causal:
        visible = visible.tril()
    return torch.nn.functional.pad(visible, (prefix_length, 0), value=True)[:, None]
