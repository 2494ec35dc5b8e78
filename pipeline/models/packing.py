"""Sequences of several lengths in one forward pass, without padding.

They are joined end to end with their positions restarted. Everything but attention sees one
long sequence, and attention runs on the sequences of each length as an ordinary batch.
"""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from pipeline.models.loading import first_position
from pipeline.runtime.device import indices_on

_NAME = "layerscope_packed"


def can_pack(model: Any) -> bool:
    """Not in lower precision, where rounding would hide a fault from the check."""
    return (
        model.dtype == torch.float32
        and model.config._attn_implementation == "sdpa"
        and "position_ids" in inspect.signature(model.forward).parameters
    )


@contextmanager
def packed_inputs(model: Any, sequences: Sequence[Sequence[int]]) -> Iterator[Mapping[str, object]]:
    """The arguments of a packed pass. The caller must check that the model treats it rightly."""
    first = first_position(model)
    ids = [token for sequence in sequences for token in sequence]
    positions = [first + at for sequence in sequences for at in range(len(sequence))]
    batches = [(len(list(same)), length) for length, same in groupby(map(len, sequences))]
    plain, model.config._attn_implementation = model.config._attn_implementation, _NAME
    try:
        yield {
            "input_ids": indices_on(model.device, [ids]),
            "position_ids": indices_on(model.device, [positions]),
            "packed_batches": batches,
        }
    finally:
        model.config._attn_implementation = plain


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    packed_batches: list[tuple[int, int]],
    **options: Any,
) -> tuple[Tensor, None]:
    """From (1, heads, tokens, head width) to (1, tokens, heads, head width)."""
    sizes = [count * length for count, length in packed_batches]
    outputs = []
    for shape, *parts in zip(
        packed_batches, *(x[0].split(sizes, 1) for x in (query, key, value)), strict=True
    ):
        q, k, v = (part.unflatten(1, shape).transpose(0, 1) for part in parts)
        outputs.append(sdpa_attention_forward(module, q, k, v, None, **options)[0].flatten(0, 1))
    return torch.cat(outputs)[None], None


AttentionInterface.register(_NAME, _attention)
