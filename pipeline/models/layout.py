"""Where a model's layers lie, found by watching it run rather than by its architecture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from pipeline.models.block_parts import find_parts
from pipeline.models.sites import Place, Site, hooked
from pipeline.models.tracing import Call, Trace, producer, same

_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Layout:
    places: dict[Site, Place]
    """The sites that can be told apart."""
    is_regular: bool
    """Whether `hidden_states` are the layers, as they are in most models."""
    final_norm: bool


@torch.no_grad()
def find_layout(
    network: nn.Module, run: Callable[[], Sequence[Tensor]], width: int, parts: bool = True
) -> Layout:
    """Finds the residual stream at each layer, and each block's attention and MLP.

    Args:
        network: The model to watch.
        run: Passes two short sequences of one length through it, and gives `hidden_states`.
        width: That of the residual stream.
        parts: Whether to look for the attention and the MLP, which takes a second pass.
    """
    with Trace(width).watching(network) as trace:
        given = run()
    states = [trace.copy(layer) for layer in given]
    is_regular = True
    lists = (module for module in network.modules() if isinstance(module, nn.ModuleList))
    listed = {inner for module in lists for inner in module.modules()}
    leaves = [call for call in trace.calls if call.is_leaf]
    first = trace.block(None, states[0], since=-1)
    if first and first.module in listed and not same(first.input, states[0]):
        # Mamba and RWKV leave out the embeddings, and give the last block twice.
        states = [first.input, *states[:-2], states[-1]]
        is_regular = False
    projection = None
    if states[-1] is None:
        # OPT-350m narrows its last layer for the head.
        narrowing = [call for call in leaves if call.input is not None and call.output is None]
        if narrowing:
            projection = narrowing[-1]
            states[-1] = projection.input
            is_regular = False

    blocks = _blocks(trace, states)
    places = {
        Site("residual", layer): Place(block.module, block.number, is_input=True)
        for layer, block in enumerate(blocks)
    }
    if len(blocks) == len(states) - 1:
        # The last layer comes from the last block, or from a norm after it.
        later = [call for call in trace.calls if not blocks or call.end >= blocks[-1].end]
        last = projection or producer(later, states[-1])
        if last:
            place = Place(last.module, last.number, is_input=last is projection)
            places[Site("residual", len(blocks))] = place
    if parts:
        places |= find_parts(trace, blocks, run)
    ending = next((call.module for call in leaves if same(call.output, states[-1])), None)
    final_norm = ending not in listed and "norm" in type(ending).__name__.lower()
    return Layout(places, is_regular, final_norm)


def _blocks(trace: Trace, states: Sequence[Tensor | None]) -> list[Call]:
    """The calls that lead from each layer to the next, as far as they can be found."""
    blocks: list[Call] = []
    for before, after in pairwise(states):
        since = blocks[-1].end if blocks else -1
        block = None if before is None else trace.block(before, after, since)
        if block is None:
            break
        blocks.append(block)
    return blocks


@torch.no_grad()
def carries_all(place: Place, run: Callable[[], Sequence[Tensor]]) -> bool:
    """Swapping the two sequences at `place` must swap the last layer, or the stream goes around."""

    def swapped(states: Tensor) -> Tensor:
        return states.reshape(2, -1).flip(0).reshape(states.shape)

    last = run()[-1]
    with hooked([(place, swapped)]):
        error = run()[-1] - swapped(last)
    tolerance = max(_TOLERANCE, 8 * torch.finfo(last.dtype).eps)
    return bool(error.float().norm() <= tolerance * (last - swapped(last)).float().norm())
