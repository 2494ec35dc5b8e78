"""Named sites inside a model, and the hooks that read or alter the states there."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

Hook = Callable[[Tensor], Tensor]


class Site(NamedTuple):
    """`residual` is the stream after a block, for layers 1 to L, and the embeddings as layer 0.

    `attention` and `mlp` are what the two parts of blocks 1 to L give, before the residual sum.
    """

    kind: str
    layer: int


class Place(NamedTuple):
    """Where a site lies among the model's modules."""

    module: nn.Module
    call: int
    """Which of the module's calls in a pass: ALBERT's blocks are all one module."""
    is_input: bool = False
    summed_with: tuple["Place", ...] = ()
    """Earlier outputs that belong to the same site, as routed experts do beside a shared one."""


@contextmanager
def hooked(functions: Sequence[tuple[Place, Hook]]) -> Iterator[None]:
    """For one pass. Functions at one place apply in their order."""
    with ExitStack() as stack:
        for place, function in functions:
            for handle in _hooks(place, function):
                stack.enter_context(handle)
        yield


def _hooks(place: Place, function: Hook) -> list[RemovableHandle]:
    """The earlier summands are held back, so that the last one can carry the altered sum."""
    held_back: list[Tensor] = []

    def hold_back(states: Tensor) -> Tensor:
        held_back.append(states)
        return torch.zeros_like(states)

    def on_sum(states: Tensor) -> Tensor:
        for summand in held_back:
            states = states + summand.to(states.device).view_as(states)
        return function(states)

    earlier = [_hook(summand, hold_back) for summand in place.summed_with]
    return [*earlier, _hook(place, on_sum)]


def _hook(place: Place, function: Hook) -> RemovableHandle:
    calls = count()

    def on_input(module: nn.Module, args: tuple, kwargs: dict) -> tuple[tuple, dict]:
        if next(calls) != place.call:
            return args, kwargs
        if args:
            return (function(args[0]), *args[1:]), kwargs
        return args, kwargs | {"hidden_states": function(kwargs["hidden_states"])}

    def on_output(module: nn.Module, args: tuple, output: Any) -> Any:
        if next(calls) != place.call:
            return output
        if isinstance(output, Tensor):
            return function(output)
        altered = [function(output[0]), *output[1:]]
        return altered if isinstance(output, list) else tuple(altered)

    if place.is_input:
        return place.module.register_forward_pre_hook(on_input, with_kwargs=True)
    return place.module.register_forward_hook(on_output)
