"""Sites inside a model, and the torch hooks that read or alter the states there.

A `Site` is the name that users know, such as the MLP of block 3. A `Place` is where that site
lies among one model's modules. `site_kinds.py` lists the kinds of site, and `layout.py` finds
their places.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

Hook = Callable[[Tensor], Tensor]
"""Maps the states (..., width) of many texts at once, and so must treat each token alone."""


class Site(NamedTuple):
    """A kind of site, such as `residual` or `mlp`, at one layer. Blocks count from 1."""

    kind: str
    layer: int


class SiteShape(NamedTuple):
    """The size of one token's vector at a site."""

    width: int
    units: int = 1
    """How many equal parts, such as heads, lie one after another in the vector."""


class Place(NamedTuple):
    """Where a site lies among the model's modules."""

    module: nn.Module
    call: int
    """Which of the module's calls in a pass, from 0. ALBERT's blocks are all one module."""
    is_input: bool = False
    """Whether the site is the module's input, and not its output."""
    summed_with: tuple["Place", ...] = ()
    """Earlier outputs that belong to the same site, as routed experts do beside a shared one."""


@contextmanager
def hooked(hooks: Sequence[tuple[Place, Hook]]) -> Iterator[None]:
    """Attach hooks for one forward pass. Several hooks at one place apply in their order."""
    with ExitStack() as stack:
        for place, hook in hooks:
            for handle in _attach_to_sum(place, hook):
                stack.enter_context(handle)
        yield


def _attach_to_sum(place: Place, hook: Hook) -> list[RemovableHandle]:
    """Attach a hook to a site that may be the sum of several modules' outputs.

    The earlier outputs are replaced by zeros, and the last one carries the altered sum.
    """
    summands: list[Tensor] = []

    def withhold(states: Tensor) -> Tensor:
        summands.append(states)
        return torch.zeros_like(states)

    def alter_sum(states: Tensor) -> Tensor:
        for summand in summands:
            states = states + summand.to(states.device).view_as(states)
        return hook(states)

    handles = [_attach(earlier_place, withhold) for earlier_place in place.summed_with]
    handles.append(_attach(place, alter_sum))
    return handles


def _attach(place: Place, hook: Hook) -> RemovableHandle:
    """Attach a hook to the input or the output of one call of a module."""
    call_numbers = count()

    def on_input(module: nn.Module, args: tuple, kwargs: dict) -> tuple[tuple, dict]:
        if next(call_numbers) != place.call:
            return args, kwargs
        if args:
            return (hook(args[0]), *args[1:]), kwargs
        return args, kwargs | {"hidden_states": hook(kwargs["hidden_states"])}

    def on_output(module: nn.Module, args: tuple, output: Any) -> Any:
        if next(call_numbers) != place.call:
            return output
        if isinstance(output, Tensor):
            return hook(output)
        altered = [hook(output[0]), *output[1:]]
        return altered if isinstance(output, list) else tuple(altered)

    if place.is_input:
        return place.module.register_forward_pre_hook(on_input, with_kwargs=True)
    return place.module.register_forward_hook(on_output)
