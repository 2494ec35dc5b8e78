"""Running a model in a wider type than its own, one operation at a time.

Its own rounding would hide a fault from the checks of the fast paths, or look like one. No wide
copy of the model is ever held.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakIdKeyDictionary

_NARROW = (torch.bfloat16, torch.float16, torch.float32)
_WEIGHT_ROWS = 8192


class Widened(TorchFunctionMode):
    """Embeddings come out in `dtype`, and so does all that is computed from them.

    Work on weights alone is left as it is, since accelerate loads offloaded ones during a pass.
    """

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype, self._states = dtype, WeakIdKeyDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is functional.embedding:
            result = func(*args, **kwargs).to(self._dtype)
        elif not any(x in self._states for x in _tensors((args, kwargs))):
            return func(*args, **kwargs)
        elif func is Tensor.float:
            result = args[0].to(self._dtype)
        elif func is functional.linear and len(args) == 3 and args[2] is None:
            # A vocabulary's weights would take gigabytes at once.
            parts = args[1].split(_WEIGHT_ROWS)
            result = torch.cat([func(*map(self._widened, (args[0], part))) for part in parts], -1)
        else:
            args, kwargs = tree_map(self._widened, (args, kwargs))
            result = func(*args, **kwargs)
        for tensor in _tensors(args[0] if func is Tensor.__setitem__ else result):
            self._states[tensor] = True
        return result

    def _widened(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return value.to(self._dtype) if value.dtype in _NARROW else value
        return self._dtype if isinstance(value, torch.dtype) and value in _NARROW else value


def _tensors(values: Any) -> list[Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]
