"""A record of one forward pass: what each module took and gave, and the arithmetic between.

The record lets us follow the residual stream through a model whose code we have never seen. Two
tensors count as the same states if their values are equal.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from pipeline.models.sites import Place

SAMPLE_SEQUENCES = 2
"""The number of sequences in the pass that is recorded."""
_ADDITIONS = ("add", "add_", "__add__", "__iadd__", "__radd__")
_PRODUCTS = ("mul", "mul_", "__mul__", "__imul__", "__rmul__")
_ATTENTIONS = ("softmax", "scaled_dot_product_attention")


@dataclass(eq=False)
class Call:
    """One call of a module.

    `start` and `end` are ticks of the trace's clock. `input` and `output` are copies of the shape
    (tokens, width), or None where the width is not that of the residual stream. `input_width` and
    `output_width` are None only where there is no tensor.
    """

    module: nn.Module
    number: int
    """How often the module was called earlier in the pass."""
    start: int
    input: Tensor | None
    input_width: int | None
    end: int = -1
    output: Tensor | None = None
    output_width: int | None = None

    @property
    def input_place(self) -> Place:
        return Place(self.module, self.number, is_input=True)

    @property
    def output_place(self) -> Place:
        return Place(self.module, self.number)

    @property
    def is_leaf(self) -> bool:
        """Whether the module contains no other module."""
        return not list(self.module.children())

    @property
    def is_norm(self) -> bool:
        """Whether the module normalises, as its name says."""
        return "norm" in type(self.module).__name__.lower()


@dataclass(eq=False)
class Operation:
    """A sum or a multiple of states: `output` is `factor` times the sum of `inputs`.

    All tensors are (tokens, width), and `end` is a tick of the trace's clock.
    """

    end: int
    inputs: list[Tensor]
    factor: float
    output: Tensor


def same_states(first: Tensor | None, second: Tensor | None) -> bool:
    """Tell whether both tensors were recorded and are equal."""
    return first is not None and second is not None and torch.equal(first, second)


def find_producer(calls: Sequence[Call], states: Tensor | None) -> Call | None:
    """Find the first call to give `states`, or the outermost one around it that passes them on."""
    producers = [call for call in calls if same_states(call.output, states)]
    if not producers:
        return None
    first = min(producers, key=lambda call: call.end)
    return next(call for call in producers if call.start <= first.start and call.end >= first.end)


class Trace(TorchFunctionMode):
    """Every call of a module, in the order of its start, and every sum or multiple of states."""

    def __init__(self, width: int) -> None:
        """Start an empty record, which copies only tensors of the residual stream's `width`."""
        super().__init__()
        self.width = width
        self.calls: list[Call] = []
        self.operations: list[Operation] = []
        self.attention_shapes: dict[int, torch.Size] = {}
        """By their tick, the shapes of attention's weights or results. One axis is the heads'."""
        self._clock = count()

    @contextmanager
    def watching(self, network: nn.Module) -> Iterator[Self]:
        """Record all that the network does inside this context."""
        open_calls: list[Call] = []
        call_counts: Counter[nn.Module] = Counter()

        def on_start(module: nn.Module, args: tuple, kwargs: dict) -> None:
            argument = args or kwargs.get("hidden_states")
            states = self.copy_states(argument)
            call = Call(module, call_counts[module], next(self._clock), states, _width(argument))
            open_calls.append(call)
            self.calls.append(call)
            call_counts[module] += 1

        def on_end(module: nn.Module, args: tuple, output: Any) -> None:
            call = open_calls.pop()
            call.end = next(self._clock)
            call.output = self.copy_states(output)
            call.output_width = _width(output)

        with self, ExitStack() as stack:
            for module in network.modules():
                stack.enter_context(module.register_forward_pre_hook(on_start, with_kwargs=True))
                stack.enter_context(module.register_forward_hook(on_end))
            yield self

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Run one of torch's functions, and record it if it attends, or adds or scales states."""
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if name in _ATTENTIONS:
            result = func(*args, **kwargs)
            self.attention_shapes[next(self._clock)] = result.shape
            return result
        if name not in _ADDITIONS and name not in _PRODUCTS:
            return func(*args, **kwargs)
        # The operands are copied first, because the operation may work in place.
        copies = [self.copy_states(operand) for operand in args]
        inputs = [states for states in copies if states is not None]
        numbers = [float(operand) for operand in args if _is_number(operand)]
        result = func(*args, **kwargs)
        output = self.copy_states(result)
        is_sum = name in _ADDITIONS and len(inputs) == 2
        is_multiple = name in _PRODUCTS and len(inputs) == 1 and len(numbers) == 1
        if output is not None and (is_sum or is_multiple):
            factor = numbers[0] if is_multiple else 1.0
            self.operations.append(Operation(next(self._clock), inputs, factor, output))
        return result

    def copy_states(self, value: Any) -> Tensor | None:
        """Copy a tensor, or a tuple's first, as (tokens, width). Other widths give None."""
        tensor = _first_tensor(value)
        if tensor is None or tensor.shape[-1:] != (self.width,):
            return None
        return tensor.reshape(-1, self.width).to("cpu", torch.float32, copy=True)

    def calls_inside(self, outer: Call) -> list[Call]:
        """Return the calls that `outer` made, at any depth."""
        return [call for call in self.calls if outer.start < call.start < outer.end]

    def call_at(self, place: Place) -> Call:
        """Return the call whose input or output a place is."""
        calls = (call for call in self.calls if call.module is place.module)
        return next(call for call in calls if call.number == place.call)

    def width_at(self, place: Place) -> int:
        """Return the width that the states had at a place."""
        call = self.call_at(place)
        width = call.input_width if place.is_input else call.output_width
        if width is None:
            raise ValueError(f"No states passed this {type(place.module).__name__}.")
        return width

    def find_block(self, before: Tensor | None, after: Tensor | None, since: int) -> Call | None:
        """Find the outermost call that leads from one layer of the stream to the next.

        Args:
            before: The states that the call must take. None accepts any of the stream's width.
            after: The states that it should give. With `before`, a call that gives others will do
                if none gives these, since a norm may follow the last block.
            since: The call must start after this tick.
        """
        candidates = []
        for call in self.calls:
            if call.start <= since or call.input is None or call.output is None or call.is_leaf:
                continue
            if before is None or same_states(call.input, before):
                candidates.append(call)
        for call in candidates:
            if same_states(call.output, after):
                return call
        if candidates and before is not None:
            return candidates[0]
        return None


def _first_tensor(value: Any) -> Tensor | None:
    """Return the states among a module's arguments or results, which by custom come first."""
    if isinstance(value, tuple | list) and value:
        value = value[0]
    return value if isinstance(value, Tensor) else None


def _width(value: Any) -> int | None:
    tensor = _first_tensor(value)
    if tensor is None or tensor.dim() == 0:
        return None
    return tensor.shape[-1]


def _is_number(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.numel() == 1 and not value.is_meta
    return isinstance(value, int | float)
