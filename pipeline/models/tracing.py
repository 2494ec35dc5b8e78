"""A record of one forward pass: what each module took and gave, and the arithmetic between."""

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

_ADDITIONS = ("add", "add_", "__add__", "__iadd__", "__radd__")
_PRODUCTS = ("mul", "mul_", "__mul__", "__imul__", "__rmul__")


@dataclass(eq=False)
class Call:
    """One call of a module. `start` and `end` are ticks of the trace's clock.

    `input` and `output` are (tokens, width), or None where they have another width.
    """

    module: nn.Module
    number: int
    start: int
    input: Tensor | None
    end: int = -1
    output: Tensor | None = None

    @property
    def place(self) -> Place:
        """That of its output."""
        return Place(self.module, self.number)

    @property
    def is_leaf(self) -> bool:
        return not list(self.module.children())


@dataclass(eq=False)
class Operation:
    """`output` is `factor` times the sum of `inputs`. All are (tokens, width)."""

    end: int
    inputs: list[Tensor]
    factor: float
    output: Tensor


def same(a: Tensor | None, b: Tensor | None) -> bool:
    return a is not None and b is not None and torch.equal(a, b)


def producer(calls: Sequence[Call], tensor: Tensor | None) -> Call | None:
    """The first call to give `tensor`, or the outermost one around it that passes it on."""
    giving = [call for call in calls if same(call.output, tensor)]
    if not giving:
        return None
    first = min(giving, key=lambda call: call.end)
    return next(call for call in giving if call.start <= first.start and call.end >= first.end)


class Trace(TorchFunctionMode):
    """Every call of a module in the order of its start, and every sum or multiple of states."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.calls: list[Call] = []
        self.operations: list[Operation] = []
        self._clock = count()

    def copy(self, value: Any) -> Tensor | None:
        """As (tokens, width), and safe from later changes in place."""
        if isinstance(value, tuple | list) and value:
            value = value[0]
        if isinstance(value, Tensor) and value.shape[-1:] == (self.width,):
            return value.reshape(-1, self.width).to("cpu", torch.float32, copy=True)
        return None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name not in (*_ADDITIONS, *_PRODUCTS):
            return func(*args, **kwargs or {})
        # Copied first, because the operation may work in place.
        inputs = [states for states in map(self.copy, args) if states is not None]
        numbers = [float(operand) for operand in args if _is_number(operand)]
        result = func(*args, **kwargs or {})
        output = self.copy(result)
        is_sum = name in _ADDITIONS and len(inputs) == 2
        is_multiple = name in _PRODUCTS and len(inputs) == len(numbers) == 1
        if output is not None and (is_sum or is_multiple):
            factor = numbers[0] if is_multiple else 1.0
            self.operations.append(Operation(next(self._clock), inputs, factor, output))
        return result

    @contextmanager
    def watching(self, network: nn.Module) -> Iterator[Self]:
        running: list[Call] = []
        numbers: Counter[nn.Module] = Counter()

        def enter(module: nn.Module, args: tuple, kwargs: dict) -> None:
            given = self.copy(args or kwargs.get("hidden_states"))
            running.append(Call(module, numbers[module], next(self._clock), given))
            self.calls.append(running[-1])
            numbers[module] += 1

        def leave(module: nn.Module, args: tuple, output: Any) -> None:
            call = running.pop()
            call.end = next(self._clock)
            call.output = self.copy(output)

        with self, ExitStack() as stack:
            for module in network.modules():
                stack.enter_context(module.register_forward_pre_hook(enter, with_kwargs=True))
                stack.enter_context(module.register_forward_hook(leave))
            yield self

    def block(self, before: Tensor | None, after: Tensor | None, since: int) -> Call | None:
        """The outermost call that takes the stream `before`, by preference giving `after`.

        Without `before`, it takes any stream and must give `after`.
        """
        taking = [
            call
            for call in self.calls
            if call.start > since
            and call.output is not None
            and not call.is_leaf
            and (call.input is not None if before is None else same(call.input, before))
        ]
        exact = [call for call in taking if same(call.output, after)]
        return next(iter(exact if before is None else exact or taking), None)


def _is_number(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.numel() == 1 and not value.is_meta
    return isinstance(value, int | float)
