"""Named places inside a model, found by watching one pass rather than by its architecture."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

Alteration = Callable[[Tensor], Tensor]
_ADDITIONS = ("add", "add_", "__add__", "__iadd__", "__radd__")
_TOLERANCE = 1e-3


class Site(NamedTuple):
    """`residual` is the stream after a block, for layers 1 to L, and the embeddings as layer 0.

    `attention` and `mlp` are what the two parts of blocks 1 to L add to that stream.
    """

    kind: str
    layer: int


class Place(NamedTuple):
    module: nn.Module
    call: int
    """Which of the module's calls in a pass: ALBERT's blocks are all one module."""
    is_input: bool = False


@contextmanager
def hooked(functions: Sequence[tuple[Place, Alteration]]) -> Iterator[None]:
    """For one pass. Functions at one place apply in their order."""
    with ExitStack() as stack:
        for place, function in functions:
            stack.enter_context(_hook(place, function))
        yield


def _hook(place: Place, function: Alteration) -> Any:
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
        return (function(output[0]), *output[1:])

    if place.is_input:
        return place.module.register_forward_pre_hook(on_input, with_kwargs=True)
    return place.module.register_forward_hook(on_output)


@dataclass(frozen=True)
class Layout:
    places: dict[Site, Place]
    """The sites that can be told apart."""
    is_regular: bool
    """Whether `hidden_states` are the layers, as they are in most models."""
    final_norm: bool


def find_layout(network: nn.Module, run: Callable[[], Sequence[Tensor]], width: int) -> Layout:
    """`run` passes two short sequences of one length, and gives `hidden_states`."""
    with torch.no_grad(), _Trace(width).watching(network) as trace:
        given = run()
    states, is_regular = [*map(trace.copy, given)], True
    lists = (module for module in network.modules() if isinstance(module, nn.ModuleList))
    listed = {inner for module in lists for inner in module.modules()}
    leaves = [call for call in trace.calls if not list(call.module.children())]
    first = trace.block(None, states[0], since=-1)
    if first and first.module in listed and not _same(first.input, states[0]):
        # Mamba and RWKV leave out the embeddings, and give the last block twice.
        states, is_regular = [first.input, *states[:-2], states[-1]], False
    projection = None
    if states[-1] is None:
        # OPT-350m narrows its last layer for the head.
        narrowing = [call for call in leaves if call.input is not None and call.output is None]
        if projection := next(reversed(narrowing), None):
            states[-1], is_regular = projection.input, False

    places: dict[Site, Place] = {}
    finished = -1
    for layer, (before, after) in enumerate(pairwise(states), start=1):
        if before is None or (block := trace.block(before, after, since=finished)) is None:
            break
        finished = block.end
        places[Site("residual", layer - 1)] = Place(block.module, block.number, is_input=True)
        if len(branches := trace.branches(block)) == 2:
            for kind, call in zip(("attention", "mlp"), branches, strict=True):
                places[Site(kind, layer)] = Place(call.module, call.number)
    else:
        # The last layer comes from the last block, or from a norm after it.
        later = [call for call in trace.calls if call.end >= finished]
        if last := projection or _producer(later, states[-1]):
            place = Place(last.module, last.number, is_input=last is projection)
            places[Site("residual", len(states) - 1)] = place
    ending = next((call.module for call in leaves if _same(call.output, states[-1])), None)
    final_norm = ending not in listed and "norm" in type(ending).__name__.lower()
    return Layout(places, is_regular, final_norm)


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


@dataclass(eq=False)
class _Call:
    """`start` and `end` are ticks of the trace's clock. Tensors of another width are None."""

    module: nn.Module
    number: int
    start: int
    input: Tensor | None
    end: int = -1
    output: Tensor | None = None


def _same(a: Tensor | None, b: Tensor | None) -> bool:
    return a is not None and b is not None and torch.equal(a, b)


def _producer(calls: Sequence[_Call], tensor: Tensor | None) -> _Call | None:
    """The first call to give `tensor`, or the outermost one around it that passes it on."""
    giving = [call for call in calls if _same(call.output, tensor)]
    if not giving:
        return None
    first = min(giving, key=lambda call: call.end)
    return next(call for call in giving if call.start <= first.start and call.end >= first.end)


class _Trace(TorchFunctionMode):
    """Every call of a module in the order of its start, and the operands of every sum."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width, self.clock = width, count()
        self.calls: list[_Call] = []
        self.summands: list[tuple[int, Tensor | None]] = []

    def copy(self, value: Any) -> Tensor | None:
        """As (tokens, width), and safe from later changes in place."""
        if isinstance(value, tuple | list) and value:
            value = value[0]
        if isinstance(value, Tensor) and value.shape[-1:] == (self.width,):
            return value.reshape(-1, self.width).to("cpu", torch.float32, copy=True)
        return None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in _ADDITIONS:
            self.summands += [(next(self.clock), self.copy(operand)) for operand in args[:2]]
        return func(*args, **kwargs or {})

    @contextmanager
    def watching(self, network: nn.Module) -> Iterator["_Trace"]:
        running: list[_Call] = []
        numbers: Counter[nn.Module] = Counter()

        def enter(module: nn.Module, args: tuple, kwargs: dict) -> None:
            given = self.copy(args or kwargs.get("hidden_states"))
            running.append(_Call(module, numbers[module], next(self.clock), given))
            self.calls.append(running[-1])
            numbers[module] += 1

        def leave(module: nn.Module, args: tuple, output: Any) -> None:
            call = running.pop()
            call.end, call.output = next(self.clock), self.copy(output)

        with self, ExitStack() as stack:
            for module in network.modules():
                stack.enter_context(module.register_forward_pre_hook(enter, with_kwargs=True))
                stack.enter_context(module.register_forward_hook(leave))
            yield self

    def block(self, before: Tensor | None, after: Tensor | None, since: int) -> _Call | None:
        """The outermost call that takes the stream `before`, by preference giving `after`.

        Without `before`, it takes any stream and must give `after`.
        """
        taking = [
            call
            for call in self.calls
            if call.start > since
            and call.output is not None
            and list(call.module.children())
            and (call.input is not None if before is None else _same(call.input, before))
        ]
        exact = [call for call in taking if _same(call.output, after)]
        return next(iter(exact if before is None else exact or taking), None)

    def branches(self, block: _Call) -> list[_Call]:
        """The calls inside a block whose outputs are summed and not otherwise computed with."""
        inside = [call for call in self.calls if block.start < call.start < block.end]
        read = [call.input for call in inside if list(call.module.parameters(recurse=False))]
        summed = {
            _producer([call for call in inside if call.end < tick], operand)
            for tick, operand in self.summands
            if block.start < tick < block.end and not any(_same(operand, x) for x in read)
        }
        return [call for call in inside if call in summed]
