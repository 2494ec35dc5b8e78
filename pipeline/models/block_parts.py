"""Each block's attention and MLP, named only after two tests.

First, the residual stream is followed through the block, and all that is added to it must be
the output of modules. Second, some tokens are disturbed. The attention is the part that carries
the disturbance to other tokens, and the MLP is the part that does not.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.models.sites import Hook, Place, Site, hooked
from pipeline.models.tracing import Call, Operation, Trace, producer, same

_SEQUENCES = 2
# In float32. Experts round otherwise when other tokens are routed otherwise.
_ROUNDING = 1e-4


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
) -> dict[Site, Place]:
    """The places of `attention` and `mlp`, in each block where they pass both tests.

    Args:
        trace: A pass of `run`.
        blocks: Its calls of blocks 1, 2 and so on.
        run: Passes two short sequences of one length through the model.
    """
    terms = {block: _terms_of_block(trace, block) for block in blocks}
    mixing = _mixing_calls(terms, run)
    places = {}
    for layer, block in enumerate(blocks, start=1):
        parts = {
            "attention": [term for term in terms[block] if term.call in mixing],
            "mlp": [term for term in terms[block] if term.call not in mixing],
        }
        if not all(parts.values()):
            continue
        for kind, summands in parts.items():
            # Several modules make one part only if they join the stream as a plain sum.
            if len({(term.addition, term.factor) for term in summands}) == 1:
                *earlier, last = sorted((term.call for term in summands), key=lambda c: c.end)
                summed_with = tuple(call.place for call in earlier)
                places[Site(kind, layer)] = last.place._replace(summed_with=summed_with)
    return places


def _terms_of_block(trace: Trace, block: Call) -> list[_Term]:
    """All that the block adds to the stream. Empty if that does not account for its output."""
    calls = [call for call in trace.calls if block.start < call.start < block.end]
    operations = [step for step in trace.operations if block.start < step.end < block.end]
    norms = [call for call in calls if "norm" in type(call.module).__name__.lower()]
    streams = [_Stream(block.input, [])]
    steps: list[Call | Operation] = [*norms, *operations]
    for step in sorted(steps, key=lambda step: step.end):
        inputs = [step.input] if isinstance(step, Call) else list(step.inputs)
        continued = [_stream_with(streams, states) for states in inputs]
        if sum(stream is not None for stream in continued) != 1:
            continue
        terms = next(stream.terms for stream in continued if stream)
        if len(inputs) == 2:
            addend = inputs[continued.index(None)]
            summands = _summands(addend, calls, operations, before=step.end)
            if not summands:
                continue
            terms = terms + [_Term(call, factor, step.end) for call, factor in summands]
        streams.append(_Stream(step.output, terms))
    leaving = _stream_with(streams, block.output)
    return leaving.terms if leaving else []


def _stream_with(streams: list[_Stream], states: Tensor | None) -> _Stream | None:
    return next((stream for stream in streams if same(stream.states, states)), None)


def _summands(
    states: Tensor | None, calls: list[Call], operations: list[Operation], before: int
) -> list[tuple[Call, float]]:
    """The calls whose outputs, each times a factor, sum to `states`. Empty if there are none."""
    call = producer([call for call in calls if call.end < before], states)
    if call:
        return [(call, 1.0)]
    for step in operations:
        if step.end < before and same(step.output, states):
            groups = [_summands(operand, calls, operations, step.end) for operand in step.inputs]
            if not all(groups):
                return []
            return [(call, step.factor * factor) for group in groups for call, factor in group]
    return []


def _mixing_calls(terms: dict[Call, list[_Term]], run: Callable[[], object]) -> set[Call]:
    """The terms whose last token depends on earlier tokens by their own doing.

    One pass tests all blocks. Each gets its recorded input, with the neurons of the earlier
    tokens rotated. The last two stay, since RWKV's MLP reads the token before. Each term is
    compared with its record and then replaced by it, so that none inherits a change from another.
    """
    mixing = set()

    def disturbed(block: Call, states: Tensor) -> Tensor:
        recorded = _by_sequence(block.input).clone()
        recorded[:, :-2] = recorded[:, :-2].roll(1, dims=-1)
        return recorded.to(states).reshape(states.shape)

    def restored(call: Call, states: Tensor) -> Tensor:
        recorded = _by_sequence(call.output)
        change = _by_sequence(states).to(recorded)[:, -1] - recorded[:, -1]
        tolerance = max(_ROUNDING, torch.finfo(states.dtype).eps)
        if change.norm() > tolerance * recorded[:, -1].norm():
            mixing.add(call)
        return recorded.to(states, copy=True).reshape(states.shape)

    def hooks() -> Iterator[tuple[Place, Hook]]:
        for block, added in terms.items():
            yield block.place._replace(is_input=True), partial(disturbed, block)
            for term in added:
                yield term.call.place, partial(restored, term.call)

    if any(terms.values()):
        with hooked(list(hooks())):
            run()
    return mixing


def _by_sequence(states: Tensor | None) -> Tensor:
    """As (sequences, tokens, width)."""
    assert states is not None, "a call of another width is neither a block nor a term"
    return states.reshape(_SEQUENCES, -1, states.shape[-1])
