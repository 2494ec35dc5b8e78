"""Running a half-precision model in float32, one operation at a time.

Its own rounding would hide a fault from the checks of the fast paths. No float32 copy of the model
is ever held.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakIdKeyDictionary

_HALF = (torch.bfloat16, torch.float16)
_WEIGHT_ROWS = 8192


class Widened(TorchFunctionMode):
    """Embeddings come out in float32, and so does all that is computed from them.

    Work on weights alone is left as it is, since accelerate loads offloaded ones during a pass.
    """

    def __init__(self) -> None:
        super().__init__()
        self._states = WeakIdKeyDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is functional.embedding:
            result = func(*args, **kwargs).float()
        elif not any(x in self._states for x in _tensors((args, kwargs))):
            return func(*args, **kwargs)
        elif func is functional.linear and len(args) == 3 and args[2] is None:
            # A vocabulary's weights would take gigabytes at once.
            parts = args[1].split(_WEIGHT_ROWS)
            result = torch.cat([func(_widened(args[0]), _widened(part)) for part in parts], -1)
        else:
            args, kwargs = tree_map(_widened, (args, kwargs))
            result = func(*args, **kwargs)
        for tensor in _tensors(args[0] if func is Tensor.__setitem__ else result):
            self._states[tensor] = True
        return result


def _tensors(values: Any) -> list[Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


def _widened(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.float() if value.dtype in _HALF else value
    return torch.float32 if isinstance(value, torch.dtype) and value in _HALF else value
