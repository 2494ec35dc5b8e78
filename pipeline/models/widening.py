"""Runs a model in a wider type than its own, one operation at a time.

The checks of the fast paths need this, because the model's own rounding would hide a fault or
look like one. Each weight is widened only while it is used, so no wide copy of the model is held.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from accelerate.utils import recursively_apply
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

_NARROW_TYPES = (torch.bfloat16, torch.float16, torch.float32)
_WEIGHT_ROWS_AT_ONCE = 8192


class WidePrecision(TorchFunctionMode):
    """Inside this context, embeddings come out in `dtype`, and so does all that follows from them.

    Work on weights alone is left as it is, since accelerate loads offloaded ones during a pass.
    """

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype
        # The keys are the tensors that were computed from the embeddings.
        self._states = WeakIdKeyDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Run one of torch's functions, in the wide type if it involves the model's states."""
        kwargs = kwargs or {}
        if func is functional.embedding:
            result = func(*args, **kwargs).to(self._dtype)
        elif not any(tensor in self._states for tensor in _tensors_in((args, kwargs))):
            return func(*args, **kwargs)
        elif func is Tensor.float:
            result = args[0].to(self._dtype)
        elif func is functional.linear and len(args) == 3 and args[2] is None:
            result = self._linear_in_parts(args[0], args[1])
        else:
            args, kwargs = recursively_apply(self._widen, (args, kwargs), test_type=_can_widen)
            result = func(*args, **kwargs)
        written = args[0] if func is Tensor.__setitem__ else result
        for tensor in _tensors_in(written):
            self._states[tensor] = True
        return result

    def _linear_in_parts(self, inputs: Tensor, weight: Tensor) -> Tensor:
        """Widen a few rows of weights at a time, since a vocabulary's would take gigabytes."""
        outputs = []
        for rows in weight.split(_WEIGHT_ROWS_AT_ONCE):
            outputs.append(functional.linear(self._widen(inputs), self._widen(rows)))
        return torch.cat(outputs, -1)

    def _widen(self, value: Tensor | torch.dtype) -> Any:
        """Widen a tensor of floats, or an argument that names such a type."""
        if isinstance(value, Tensor):
            return value.to(self._dtype) if value.dtype in _NARROW_TYPES else value
        return self._dtype if value in _NARROW_TYPES else value


def _can_widen(value: object) -> bool:
    return isinstance(value, Tensor | torch.dtype)


def _tensors_in(value: Any) -> Iterator[Tensor]:
    """Yield the tensors in nested tuples, lists and mappings."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _tensors_in(item)
    elif isinstance(value, Mapping):
        yield from _tensors_in(list(value.values()))
