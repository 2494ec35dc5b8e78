"""Sequences of several lengths in one forward pass, without padding.

They are joined end to end with their positions restarted. Everything but attention sees one
long sequence, and attention runs on the sequences of each length as an ordinary batch. In a causal
model they may all follow one prefix, whose keys and values are computed once.

In this file, queries, keys and values have the shape (1, heads, tokens, head width).
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count, groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AttentionInterface

from pipeline.models.loading import first_position
from pipeline.runtime.device import indices_on

Batch = Sequence[Sequence[int]]
# Ordinary attention. It takes queries, keys, values and perhaps a mask, and gives a tensor
# (tokens, heads, head width).
_Attend = Callable[..., Tensor]
# Attention over a whole pack. It takes an `_Attend`, and the pack's queries, keys and values.
_AttendPack = Callable[[_Attend, Tensor, Tensor, Tensor], Tensor]

_IMPLEMENTATION = "layerscope_packed"
_SDPA = AttentionInterface()["sdpa"]
# After a prefix, this many tokens share one mask. The cost grows with their square, but a GPU
# loses more time on many small calls.
_TOKENS_IN_A_CPU_MASK = 128
_TOKENS_IN_A_GPU_MASK = 1024


class KeysAndValues(NamedTuple):
    """What one attention module computed for a prefix."""

    keys: Tensor
    values: Tensor


@dataclass
class PrefixCache:
    """Tokens that come before every sequence of some batches, and whose states nobody needs."""

    ids: list[int] = field(default_factory=list)
    attentions: list[KeysAndValues] | None = None
    """The keys and values of each attention in turn, once a pass has computed them."""


def can_pack(network: Any) -> bool:
    """Tell whether a network takes positions, and has an attention that we can replace."""
    # transformers has no public way to read this. Without it, the model runs in plain passes.
    implementation = getattr(network.config, "_attn_implementation", None)
    takes_positions = "position_ids" in inspect.signature(network.forward).parameters
    return implementation == "sdpa" and takes_positions


@contextmanager
def packed_inputs(
    network: Any, device: torch.device, batch: Batch, prefix: PrefixCache
) -> Iterator[Mapping[str, Any]]:
    """Switch a network to packed attention, and give the arguments of one packed pass.

    The caller must check that the network gives the same as in plain passes.

    Args:
        network: One for which `can_pack` holds.
        device: Where its inputs go.
        batch: The sequences to pack.
        prefix: What comes before each. If it has ids but no keys and values yet, `batch` must be
            the prefix itself, and the pass fills them in.
    """
    lengths = [len(sequence) for sequence in batch]
    start = first_position(network)
    attend_pack: _AttendPack = partial(_attend_by_length, lengths)
    if prefix.attentions is not None:
        start += len(prefix.ids)
        masks = list(_masks(lengths, len(prefix.ids), device))
        attend_pack = partial(_attend_after_prefix, prefix.attentions, count(), masks)
    elif prefix.ids:
        prefix.attentions = []
        attend_pack = partial(_attend_and_cache, prefix.attentions, attend_pack)
    positions: list[int] = []
    for length in lengths:
        positions += range(start, start + length)

    plain_implementation = network.config._attn_implementation
    network.config._attn_implementation = _IMPLEMENTATION
    try:
        yield {
            "input_ids": indices_on(device, [list(chain.from_iterable(batch))]),
            "position_ids": indices_on(device, [positions]),
            "packed_attention": attend_pack,
        }
    finally:
        network.config._attn_implementation = plain_implementation


def _packed_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    packed_attention: _AttendPack,
    **options: Any,
) -> tuple[Tensor, None]:
    """Compute attention for transformers, as (1, tokens, heads, head width) and no weights."""

    def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None) -> Tensor:
        output: Tensor = _SDPA(module, queries, keys, values, mask, **options)[0]
        return output.flatten(0, 1)

    return packed_attention(attend, query, key, value)[None], None


def _attend_by_length(
    lengths: list[int], attend: _Attend, queries: Tensor, keys: Tensor, values: Tensor
) -> Tensor:
    """Run attention on each run of sequences of one length as an ordinary batch."""
    shapes = [(len(list(run)), length) for length, run in groupby(lengths)]
    sizes = [rows * length for rows, length in shapes]

    def as_batches(packed: Tensor) -> list[Tensor]:
        """Cut a pack into views of the shape (sequences, heads, length, head width)."""
        runs = zip(packed[0].split(sizes, 1), shapes, strict=True)
        return [run.unflatten(1, shape).transpose(0, 1) for run, shape in runs]

    batches = zip(as_batches(queries), as_batches(keys), as_batches(values), strict=True)
    return torch.cat([attend(*batch) for batch in batches])


def _attend_and_cache(
    cache: list[KeysAndValues],
    attend_pack: _AttendPack,
    attend: _Attend,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
) -> Tensor:
    """Run attention on a prefix, and store its keys and values."""
    cache.append(KeysAndValues(keys, values))
    return attend_pack(attend, queries, keys, values)


def _attend_after_prefix(
    cache: list[KeysAndValues],
    call_numbers: Iterator[int],
    masks: list[Tensor],
    attend: _Attend,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
) -> Tensor:
    """Run attention on a few sequences at a time, with the prefix's keys and values before them."""
    prefix = cache[next(call_numbers)]
    sizes = [mask.shape[2] for mask in masks]
    groups = zip(
        masks, queries.split(sizes, 2), keys.split(sizes, 2), values.split(sizes, 2), strict=True
    )
    outputs = []
    for mask, group_queries, group_keys, group_values in groups:
        all_keys = torch.cat([prefix.keys, group_keys], 2)
        all_values = torch.cat([prefix.values, group_values], 2)
        outputs.append(attend(group_queries, all_keys, all_values, mask.to(queries.device)))
    return torch.cat(outputs)


def _masks(lengths: list[int], prefix_length: int, device: torch.device) -> Iterator[Tensor]:
    """Say what each token sees: the prefix, and its own sequence up to itself.

    Yields:
        For a few sequences at a time, booleans (1, 1, tokens, prefix length + tokens).
    """
    most_tokens = _TOKENS_IN_A_CPU_MASK if device.type == "cpu" else _TOKENS_IN_A_GPU_MASK
    # A group holds the number of each of its tokens' sequence.
    groups: list[list[int]] = [[]]
    for number, length in enumerate(lengths):
        if groups[-1] and len(groups[-1]) + length > most_tokens:
            groups.append([])
        groups[-1] += [number] * length
    for group in groups:
        sequence_numbers = indices_on(device, group)
        visible = (sequence_numbers[:, None] == sequence_numbers).tril()
        yield torch.nn.functional.pad(visible, (prefix_length, 0), value=True)[None, None]


AttentionInterface.register(_IMPLEMENTATION, _packed_attention)
