"""Finds a block's heads and neurons, which are the inputs of its two parts' last projections.

The output of a part is followed back, through any norm, to the module that made it. That must be
one linear layer. A mixture of experts ends in a sum, and so has no neurons in this sense.
"""

from collections.abc import Mapping, Sequence

from torch import Size, Tensor

from pipeline.models.sites import Place
from pipeline.models.tracing import SAMPLE_SEQUENCES, Call, Trace, same_states


def find_neurons(
    trace: Trace, blocks: Sequence[Call], mlps: Mapping[int, Place]
) -> dict[int, Place]:
    """Find by layer the input of the MLP's last projection. `mlps` has each MLP's output."""
    projections = _last_projections(trace, blocks, mlps)
    return {layer: projection.input_place for layer, projection in projections.items()}


def find_heads(
    trace: Trace, blocks: Sequence[Call], attentions: Mapping[int, Place], heads: int
) -> dict[int, Place]:
    """Find by layer the input of the attention's output projection.

    A layer counts only if it was seen to attend with that many `heads`. A recurrent layer mixes
    tokens and ends in a projection too, but its input does not divide into heads.
    """
    places = {}
    for layer, projection in _last_projections(trace, blocks, attentions).items():
        ticks = range(blocks[layer - 1].start, projection.start)
        shapes = [shape for tick, shape in trace.attention_shapes.items() if tick in ticks]
        has_attended = any(_has_heads(shape, heads) for shape in shapes)
        if has_attended and (projection.input_width or 0) % heads == 0:
            places[layer] = projection.input_place
    return places


def _has_heads(shape: Size, heads: int) -> bool:
    """Tell whether attention had this many heads, on an axis of their own or on the batch's."""
    return heads in shape[1:-1] or shape[0] == SAMPLE_SEQUENCES * heads


def _last_projections(
    trace: Trace, blocks: Sequence[Call], parts: Mapping[int, Place]
) -> dict[int, Call]:
    """Find the linear layer that ends a part, in each block where there is one."""
    projections = {}
    for layer, place in parts.items():
        calls = trace.calls_inside(blocks[layer - 1])
        maker = _first_to_give(calls, trace.call_at(place).output)
        if maker and maker.is_norm:
            maker = _first_to_give(calls, maker.input)
        if maker and _is_linear(maker) and not place.summed_with:
            projections[layer] = maker
    return projections


def _first_to_give(calls: Sequence[Call], states: Tensor | None) -> Call | None:
    """Find the call that made these states. Later ones only pass them on."""
    givers = [call for call in calls if same_states(call.output, states)]
    return min(givers, key=lambda call: call.end, default=None)


def _is_linear(call: Call) -> bool:
    """Tell whether a module is a linear layer, which may be quantised or carry an adapter."""
    # GPT-2's linear layers call their input width `nx`.
    width = getattr(call.module, "in_features", None) or getattr(call.module, "nx", None)
    return width is not None and width == call.input_width
