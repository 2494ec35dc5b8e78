"""Finds each block's attention and MLP by what they do, whatever their names.

There are two tests. First, the residual stream is followed through the block, and all that is
added to it must be the output of modules. Second, some tokens are disturbed. The attention is the
part that carries the disturbance to other tokens, and the MLP is the part that does not.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.models.sites import Hook, Place, hooked
from pipeline.models.tracing import (
    SAMPLE_SEQUENCES,
    Call,
    Operation,
    Trace,
    find_producer,
    same_states,
)

# A relative change below this is rounding. Even in float32, an expert rounds differently when
# other tokens are routed differently.
_ROUNDING = 1e-4


class BlockParts(NamedTuple):
    """The places of the two parts, by layer, in the blocks where they pass both tests."""

    attention: dict[int, Place]
    mlp: dict[int, Place]


class _Term(NamedTuple):
    """A module's output, which the block multiplies by `factor` and adds to the stream."""

    call: Call
    factor: float
    addition: int
    """The tick of the sum in which it joins the stream."""


class _Stream(NamedTuple):
    """The residual stream at some point in a block, and all that the block has added so far."""

    states: Tensor | None
    terms: list[_Term]


def find_parts(
    trace: Trace, blocks: Sequence[Call], run: Callable[[], Sequence[Tensor]]
) -> BlockParts:
    """Find the attention and the MLP of each block.

    Args:
        trace: The record of a pass of `run`.
        blocks: Its calls of blocks 1, 2 and so on.
        run: Passes two short sequences of one length through the model.
    """
    terms = {block: _terms_of_block(trace, block) for block in blocks}
    mixing_calls = _find_mixing_calls(terms, run)
    parts = BlockParts(attention={}, mlp={})
    for layer, block in enumerate(blocks, start=1):
        attention_terms = [term for term in terms[block] if term.call in mixing_calls]
        mlp_terms = [term for term in terms[block] if term.call not in mixing_calls]
        if not attention_terms or not mlp_terms:
            continue
        if _is_plain_sum(attention_terms):
            parts.attention[layer] = _place_of_sum(attention_terms)
        if _is_plain_sum(mlp_terms):
            parts.mlp[layer] = _place_of_sum(mlp_terms)
    return parts


def _is_plain_sum(terms: list[_Term]) -> bool:
    """Tell whether the terms join the stream together and with one factor, as one part does."""
    return len({(term.addition, term.factor) for term in terms}) == 1


def _place_of_sum(terms: list[_Term]) -> Place:
    """Return the place of the last term, which stands for the sum of all."""
    calls = [term.call for term in terms]
    *earlier_calls, last_call = sorted(calls, key=lambda call: call.end)
    summed_with = tuple(call.output_place for call in earlier_calls)
    return Place(last_call.module, last_call.number, summed_with=summed_with)


def _terms_of_block(trace: Trace, block: Call) -> list[_Term]:
    """List all that a block adds to the stream, or nothing if that does not explain its output.

    The stream may pass through norms, be scaled, or have something added to it.
    """
    calls = trace.calls_inside(block)
    operations = [step for step in trace.operations if block.start < step.end < block.end]
    norms = [call for call in calls if call.is_norm]
    steps: list[Call | Operation] = [*norms, *operations]

    streams = [_Stream(block.input, [])]
    for step in sorted(steps, key=lambda step: step.end):
        operands = [step.input] if isinstance(step, Call) else list(step.inputs)
        matches = [_find_stream(streams, operand) for operand in operands]
        continued_streams = [stream for stream in matches if stream is not None]
        if len(continued_streams) != 1:
            continue
        terms = continued_streams[0].terms
        if len(operands) == 2:
            addend = operands[matches.index(None)]
            summands = _find_summands(addend, calls, operations, before=step.end)
            if not summands:
                continue
            terms = terms + [_Term(call, factor, step.end) for call, factor in summands]
        streams.append(_Stream(step.output, terms))

    final_stream = _find_stream(streams, block.output)
    return final_stream.terms if final_stream else []


def _find_stream(streams: list[_Stream], states: Tensor | None) -> _Stream | None:
    for stream in streams:
        if same_states(stream.states, states):
            return stream
    return None


def _find_summands(
    states: Tensor | None, calls: list[Call], operations: list[Operation], before: int
) -> list[tuple[Call, float]]:
    """Find the calls whose outputs, each times a factor, sum to `states`.

    Only what ended before the tick `before` counts. The list is empty if there are no such calls.
    """
    producer = find_producer([call for call in calls if call.end < before], states)
    if producer:
        return [(producer, 1.0)]
    for operation in operations:
        if operation.end >= before or not same_states(operation.output, states):
            continue
        summands = []
        for operand in operation.inputs:
            operand_summands = _find_summands(operand, calls, operations, operation.end)
            if not operand_summands:
                return []
            for call, factor in operand_summands:
                summands.append((call, operation.factor * factor))
        return summands
    return []


def _find_mixing_calls(terms: dict[Call, list[_Term]], run: Callable[[], object]) -> set[Call]:
    """Find the terms that carry information from earlier tokens to the last one.

    One pass tests all blocks. Each block gets its recorded input, with the neurons of the earlier
    tokens rotated. The last two tokens are left alone, since RWKV's MLP reads the token before.
    Each term is compared with its record and then replaced by it, so that no term inherits a
    change from another.
    """
    mixing_calls: set[Call] = set()
    if not any(terms.values()):
        return mixing_calls

    def disturb(block: Call, states: Tensor) -> Tensor:
        disturbed = _by_sequence(block.input).clone()
        disturbed[:, :-2] = disturbed[:, :-2].roll(1, dims=-1)
        return disturbed.to(states).reshape(states.shape)

    def compare_and_restore(call: Call, states: Tensor) -> Tensor:
        recorded = _by_sequence(call.output)
        change = _by_sequence(states).to(recorded)[:, -1] - recorded[:, -1]
        tolerance = max(_ROUNDING, torch.finfo(states.dtype).eps)
        if change.norm() > tolerance * recorded[:, -1].norm():
            mixing_calls.add(call)
        return recorded.to(states, copy=True).reshape(states.shape)

    hooks: list[tuple[Place, Hook]] = []
    for block, block_terms in terms.items():
        hooks.append((block.input_place, partial(disturb, block)))
        for term in block_terms:
            hooks.append((term.call.output_place, partial(compare_and_restore, term.call)))
    with hooked(hooks):
        run()
    return mixing_calls


def _by_sequence(states: Tensor | None) -> Tensor:
    """Reshape the states of the sample pass to (sequences, tokens, width)."""
    assert states is not None, "a call of another width is neither a block nor a term"
    return states.reshape(SAMPLE_SEQUENCES, -1, states.shape[-1])
