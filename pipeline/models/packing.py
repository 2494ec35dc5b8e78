"""Sequences of several lengths in one forward pass, without padding.

They are joined end to end with their positions restarted. Everything but attention sees one
long sequence, and attention runs on the sequences of each length as an ordinary batch. In a causal
model they may all follow one opening, whose keys and values are computed once.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count, groupby
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from pipeline.models.loading import first_position
from pipeline.runtime.device import indices_on

Batch = Sequence[Sequence[int]]
_NAME = "layerscope_packed"
# After an opening, this many tokens share one mask. Its cost is their square, but a GPU waits
# longer for many small calls.
_MASKED_TOKENS = {"cpu": 128, "other": 1024}


@dataclass
class PrefixCache:
    """Tokens that come before every sequence of some batches, and whose states nobody needs."""

    ids: list[int] = field(default_factory=list)
    memory: list[tuple[Tensor, Tensor]] | None = None
    """The keys and values of each attention in turn, once a pass has computed them."""


def can_pack(model: Any) -> bool:
    return (
        model.config._attn_implementation == "sdpa"
        and "position_ids" in inspect.signature(model.forward).parameters
    )


@contextmanager
def packed_inputs(
    model: Any, device: torch.device, batch: Batch, opening: PrefixCache
) -> Iterator[Mapping[str, object]]:
    """The arguments of a packed pass. The caller must check that the model treats it rightly.

    For an opening without a memory, `batch` must be the opening itself, and the pass fills it.
    """
    first, lengths = first_position(model), [*map(len, batch)]
    attend: Callable[..., Tensor] = partial(_by_length, lengths)
    if opening.memory is not None:
        first += len(opening.ids)
        masks = [*_masks(lengths, len(opening.ids), device)]
        attend = partial(_after_opening, opening.memory, count(), masks)
    elif opening.ids:
        opening.memory = []
        attend = partial(_remembering, opening.memory, attend)
    positions = [first + at for length in lengths for at in range(length)]
    plain, model.config._attn_implementation = model.config._attn_implementation, _NAME
    try:
        yield {
            "input_ids": indices_on(device, [[token for ids in batch for token in ids]]),
            "position_ids": indices_on(device, [positions]),
            "packed_attention": attend,
        }
    finally:
        model.config._attn_implementation = plain


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    packed_attention: Callable[..., Tensor],
    **options: Any,
) -> tuple[Tensor, None]:
    """From (1, heads, tokens, head width) to (1, tokens, heads, head width)."""

    def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
        output: Tensor = sdpa_attention_forward(module, q, k, v, mask, **options)[0]
        return output.flatten(0, 1)

    return packed_attention(attend, query, key, value)[None], None


def _by_length(lengths: list[int], attend: Callable[..., Tensor], *qkv: Tensor) -> Tensor:
    shapes = [(len(list(same)), length) for length, same in groupby(lengths)]
    sizes = [rows * length for rows, length in shapes]
    groups = zip(shapes, *(x[0].split(sizes, 1) for x in qkv), strict=True)
    return torch.cat(
        [
            attend(*(part.unflatten(1, shape).transpose(0, 1) for part in parts))
            for shape, *parts in groups
        ]
    )


def _remembering(
    memory: list[tuple[Tensor, Tensor]], then: Callable[..., Tensor], attend: Any, *qkv: Tensor
) -> Tensor:
    memory.append((qkv[1], qkv[2]))
    return then(attend, *qkv)


def _after_opening(
    memory: list[tuple[Tensor, Tensor]],
    calls: Iterator[int],
    masks: list[Tensor],
    attend: Callable[..., Tensor],
    *qkv: Tensor,
) -> Tensor:
    keys, values = memory[next(calls)]
    sizes = [mask.shape[2] for mask in masks]
    return torch.cat(
        [
            attend(q, torch.cat([keys, k], 2), torch.cat([values, v], 2), mask.to(q.device))
            for mask, q, k, v in zip(masks, *(x.split(sizes, 2) for x in qkv), strict=True)
        ]
    )


def _masks(lengths: list[int], opening: int, device: torch.device) -> Iterator[Tensor]:
    """For a few sequences at a time, (1, 1, tokens, opening + tokens): what each token sees."""
    most = _MASKED_TOKENS.get(device.type, _MASKED_TOKENS["other"])
    groups: list[list[int]] = [[]]
    for number, length in enumerate(lengths):
        if groups[-1] and len(groups[-1]) + length > most:
            groups.append([])
        groups[-1] += [number] * length
    for group in groups:
        owners = indices_on(device, group)
        own = (owners[:, None] == owners).tril()
        yield torch.nn.functional.pad(own, (opening, 0), value=True)[None, None]


AttentionInterface.register(_NAME, _attention)
