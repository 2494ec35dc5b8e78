"""Runs the code path for CUDA on the CPU, with real numbers, and counts what would stall a GPU.

The stand-in imitates what that path relies on. A copy to the host is garbage until its event is
waited for. Flash attention refuses what the real kernel refuses. TF32 rounds the factors of a
linear layer. It shows that the logic is right, and nothing about a real device or its speed.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from pipeline.models import onednn
from pipeline.runtime import cuda

_TF32_DROPPED_BITS = 13
# These give the host a value, or a shape that depends on values.
_READS = {
    *"item tolist numpy cpu __bool__ __int__ __float__ __index__ __array__ equal allclose".split(),
    *"nonzero argwhere masked_select unique unique_consecutive bincount".split(),
}


@contextmanager
def as_if_cuda() -> Iterator[None]:
    """Makes the CPU take the path of an H100, inside the context."""
    pending: list[tuple[Tensor, Tensor]] = []
    real_to = Tensor.to
    real_linear = functional.linear
    real_addmm = torch.addmm

    def to(tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if args != ("cpu",) or not kwargs.get("non_blocking"):
            return real_to(tensor, *args, **kwargs)
        copy = torch.ones_like(tensor)
        pending.append((copy, tensor))
        return copy

    class Event:
        """Finishes the copies that came before it, once it is waited for."""

        def __init__(self, blocking: bool) -> None:
            self.copies: list[tuple[Tensor, Tensor]] = []

        def record(self, stream: object) -> None:
            self.copies = pending.copy()
            pending.clear()

        def synchronize(self) -> None:
            for copy, source in self.copies:
                copy.numpy()[...] = source.numpy()

    def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return real_linear(_as_factor(inputs), _as_factor(weight), bias)

    def addmm(bias: Tensor, inputs: Tensor, weight: Tensor) -> Tensor:
        return real_addmm(bias, _as_factor(inputs), _as_factor(weight))

    patches = (
        patch.object(cuda, "CUDA_TYPES", {"cpu"}),
        patch.object(onednn, "is_faster_here", lambda: False),
        patch.object(Tensor, "pin_memory", lambda tensor: tensor),
        patch.object(Tensor, "to", to),
        patch.object(functional, "linear", linear),
        patch.object(torch, "addmm", addmm),
        patch.object(torch.cuda, "Event", Event),
        patch.object(torch.cuda, "current_stream", lambda device: None),
        patch.object(torch.cuda, "get_device_capability", lambda device: (9, 0)),
    )
    with ExitStack() as stack:
        for replacement in patches:
            stack.enter_context(replacement)
        kernels = stack.enter_context(torch.library._scoped_library("aten", "IMPL"))
        kernels.impl("_flash_attention_forward", _flash_attention, "CPU")
        yield


def _as_factor(values: Tensor) -> Tensor:
    """Rounds float32 to TF32's 10 bits, if TF32 is allowed."""
    if values.dtype != torch.float32 or torch.backends.cuda.matmul.fp32_precision != "tf32":
        return values
    bits = values.detach().contiguous().view(torch.int32)
    half_a_step = 1 << (_TF32_DROPPED_BITS - 1)
    return ((bits + half_a_step) >> _TF32_DROPPED_BITS << _TF32_DROPPED_BITS).view(torch.float32)


def _flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    query_bounds: Tensor,
    key_bounds: Tensor,
    longest_query: int,
    longest_key: int,
    dropout: float,
    is_causal: bool,
    return_debug_mask: bool,
    scale: float | None = None,
    **options: Any,
) -> tuple[Tensor, ...]:
    """Attends one sequence at a time by the textbook formula, on (tokens, heads, head width)."""
    head_width = query.shape[2]
    is_half = query.dtype in (torch.bfloat16, torch.float16)
    is_laid_out = all(tensor.stride(2) == 1 for tensor in (query, key, value))
    has_bounds = query_bounds.dtype == torch.int32 and query_bounds.diff().max() <= longest_query
    has_width = head_width % 8 == 0 and head_width <= 256 and value.shape == key.shape
    if not (is_half and is_laid_out and has_bounds and has_width):
        raise RuntimeError("FlashAttention does not support these inputs.")
    repeats = query.shape[1] // key.shape[1]
    keys = key.float().repeat_interleave(repeats, 1)
    values = value.float().repeat_interleave(repeats, 1)
    outputs = []
    for start, end in pairwise(query_bounds.tolist()):
        scores = torch.einsum("qhd,khd->hqk", query[start:end].float(), keys[start:end])
        scores *= scale or head_width**-0.5
        if is_causal:
            scores += torch.full_like(scores[0], -torch.inf).triu(1)
        outputs.append(torch.einsum("hqk,khd->qhd", scores.softmax(-1), values[start:end]))
    unused = [torch.empty(0) for _ in range(4)]
    return torch.cat(outputs).to(query.dtype), *unused


class Stalls(TorchFunctionMode):
    """Counts this thread's calls of attention, and its calls that would wait for a GPU.

    Attributes:
        waits: The name of each call that would have waited.
    """

    def __init__(self) -> None:
        super().__init__()
        self.attention_calls = 0
        self.waits: list[str] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if name.startswith(("scaled_dot_product_attention", "_varlen_attn")):
            self.attention_calls += 1
        is_blocking_copy = name in ("tensor", "as_tensor") and "device" in kwargs
        if name in _READS or is_blocking_copy or _indexes_by_mask(name, args):
            self.waits.append(name)
        return func(*args, **kwargs)


def _indexes_by_mask(name: str, args: Any) -> bool:
    if name not in ("__getitem__", "__setitem__"):
        return False
    indices = args[1] if isinstance(args[1], tuple) else (args[1],)
    return any(isinstance(index, Tensor) and index.dtype == torch.bool for index in indices)
