"""Sequences of several lengths in one forward pass, without padding.

They are joined end to end with their positions restarted. Everything but attention sees one
long sequence, and `pack_attention.py` keeps the sequences apart. In a causal model they may all
follow one prefix, whose keys and values are computed once.
"""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from pipeline.models.loading import first_position
from pipeline.models.pack_attention import (
    Attention,
    FlashChecks,
    KeysAndValues,
    PackAttention,
    choose_attention,
)
from pipeline.models.pack_layout import Batch, PackLayout, as_prefix_tree, end_to_end
from pipeline.runtime.cuda import indices_on, is_cuda

_IMPLEMENTATION = "layerscope_packed"


@dataclass
class PrefixCache:
    """Tokens that come before every sequence of some batches, and whose states nobody needs."""

    ids: list[int] = field(default_factory=list)
    attentions: list[KeysAndValues] | None = None
    """The keys and values of each attention in turn, once a pass has computed them."""


@dataclass(frozen=True)
class _PackedPass:
    """What each attention of one pass needs to know of the pack.

    It is no tuple, since accelerate would copy that on its way to each block.
    """

    way: PackAttention
    prefix_to_read: Iterator[KeysAndValues] | None
    """The prefix's keys and values for each attention in turn, if the sequences follow one."""
    prefix_to_fill: list[KeysAndValues] | None
    """Where each attention leaves its keys and values, if the pack is the prefix itself."""


def can_pack(network: Any) -> bool:
    """Tell whether a network takes positions, and has an attention that we can replace."""
    # transformers has no public way to read this. Without it, the model runs in plain passes.
    implementation = getattr(network.config, "_attn_implementation", None)
    takes_positions = "position_ids" in inspect.signature(network.forward).parameters
    return implementation == "sdpa" and takes_positions


def lay_out(batch: Batch, prefix: PrefixCache, device: torch.device) -> PackLayout:
    """Choose the layout of a batch's pack.

    A prefix shows that the model is causal, and calls for masks anyway. On CUDA, a tree's many
    calls of attention would keep the device waiting.
    """
    if prefix.ids and not is_cuda(device):
        return as_prefix_tree(batch)
    return end_to_end(batch)


@contextmanager
def packed_inputs(
    network: Any, device: torch.device, layout: PackLayout, prefix: PrefixCache, checks: FlashChecks
) -> Iterator[Mapping[str, Any]]:
    """Switch a network to packed attention, and give the arguments of one packed pass.

    The caller must check that the network gives the same as in plain passes.

    Args:
        network: One for which `can_pack` holds.
        device: Where its inputs go.
        layout: The pack's tokens.
        prefix: What comes before each sequence. If it has ids but no keys and values yet, the pack
            must be the prefix itself, and the pass fills them in.
        checks: What is known of flash attention in this network.
    """
    prefix_length = 0
    prefix_to_read = None
    prefix_to_fill: list[KeysAndValues] | None = None
    if prefix.attentions is not None:
        prefix_length = len(prefix.ids)
        prefix_to_read = iter(prefix.attentions)
    elif prefix.ids:
        prefix_to_fill = []
        prefix.attentions = prefix_to_fill

    way = choose_attention(layout, prefix_length, device, checks)
    positions = layout.positions + first_position(network) + prefix_length

    plain_implementation = network.config._attn_implementation
    network.config._attn_implementation = _IMPLEMENTATION
    try:
        yield {
            "input_ids": indices_on(device, layout.ids[None]),
            "position_ids": indices_on(device, positions[None]),
            "packed_attention": _PackedPass(way, prefix_to_read, prefix_to_fill),
        }
    finally:
        network.config._attn_implementation = plain_implementation


def _packed_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    packed_attention: _PackedPass,
    **options: Any,
) -> tuple[Tensor, None]:
    """Compute attention for transformers, as (1, tokens, heads, head width) and no weights."""
    own = KeysAndValues(key, value)
    if packed_attention.prefix_to_fill is not None:
        packed_attention.prefix_to_fill.append(own)
    prefix = next(packed_attention.prefix_to_read) if packed_attention.prefix_to_read else None
    return packed_attention.way(Attention(module, options), query, own, prefix)[None], None


AttentionInterface.register(_IMPLEMENTATION, _packed_attention)
