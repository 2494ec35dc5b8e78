"""Float32 matrix products on the CPU through oneDNN.

torch sends them to MKL, which leaves AVX-512 idle on AMD processors. oneDNN, which torch also
ships, is twice as fast there, and computes in the same precision. Without AVX-512 it is the
slower of the two. The choice goes by the processor, not by a timing, so that reruns give the
same bytes.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor

# Below these, oneDNN's set-up and the copies around it cost more than it saves.
_MIN_MULTIPLICATIONS = 2_000_000
_MIN_WHEN_TRAINING = 20_000_000


def _onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return result


@cache
def _onednn_works() -> bool:
    """The operator is not part of torch's stable interface, so it is tried before it is trusted."""
    a, b = torch.arange(12.0).view(3, 4), torch.arange(8.0).view(4, 2)
    try:
        return torch.equal(_onednn(a, b.t()), a @ b)
    except (RuntimeError, AttributeError):
        return False


@cache
def _onednn_pays() -> bool:
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)()
    is_amd = "AMD" in capabilities.get("cpu_name", "")
    return is_amd and torch.backends.cpu.get_cpu_capability() == "AVX512"


def has_onednn(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32 and _onednn_pays() and _onednn_works()


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs, weight)
        return _onednn(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = context.saved_tensors
        flat, needed = slope.reshape(-1, slope.shape[-1]), context.needs_input_grad
        return (
            _onednn(slope, weight.t()) if needed[0] else None,
            _onednn(flat.t(), inputs.reshape(len(flat), -1).contiguous().t())
            if needed[1]
            else None,
            flat.sum(0) if needed[2] else None,
        )


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `torch.nn.functional.linear`, where `has_onednn`."""
    result: Tensor = (_Linear.apply if torch.is_grad_enabled() else _onednn)(inputs, weight, bias)
    return result


def products(a: Tensor, b: Tensor) -> Tensor:
    """a @ b.mT for stacks of matrices with the same leading axes, on any device."""
    least = _MIN_WHEN_TRAINING if a.requires_grad or b.requires_grad else _MIN_MULTIPLICATIONS
    if a.shape[-2] * a.shape[-1] * b.shape[-2] < least or not has_onednn(a):
        # Taken this way round, a weight's gradient comes in the weight's own layout.
        return (b @ a.mT).mT if b.requires_grad and b.stride(-1) == 1 else a @ b.mT
    parts = [linear(*pair) for pair in zip(a.flatten(0, -3), b.flatten(0, -3), strict=True)]
    return (parts[0] if len(parts) == 1 else torch.stack(parts)).view(*a.shape[:-1], b.shape[-2])
