"""Faster CPU kernels for a loaded model, kept only if they reproduce its plain output.

torch sends float32 matrix products to MKL, which leaves AVX-512 idle on AMD processors;
oneDNN, which torch also ships, does not. GPT-2's GELU is five passes where one will do.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

TOLERANCE = 2e-5


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return result


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs, weight)
        return _product(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        inputs, weight = context.saved_tensors
        flat = slope.reshape(-1, slope.shape[-1])
        by_weight = _product(flat.t().contiguous(), inputs.reshape(len(flat), -1).t())
        by_bias = flat.sum(0) if context.needs_input_grad[2] else None
        return _product(slope.contiguous(), weight.t()), by_weight, by_bias


def _linear(module: Any, inputs: Tensor) -> Tensor:
    weight = module.weight.t() if isinstance(module, Conv1D) else module.weight
    result: Tensor = (_Linear.apply if torch.is_grad_enabled() else _product)(
        inputs, weight, module.bias
    )
    return result


def accelerate(model: nn.Module, run: Callable[[], list[Tensor]]) -> bool:
    """Swaps the kernels in if `run`, a first batch through `model`, gives the same with them."""
    weight = next(model.parameters())
    if weight.device.type != "cpu" or weight.dtype != torch.float32:
        return False
    if not torch.backends.mkldnn.is_available():
        return False
    with torch.no_grad():
        plain = run()
        swapped: list[Any] = []
        for module in model.modules():
            if type(module) in (nn.Linear, Conv1D):
                module.forward = partial(_linear, module)
            elif type(module) is NewGELUActivation:
                module.forward = partial(nn.functional.gelu, approximate="tanh")
            else:
                continue
            swapped.append(module)
        try:
            if agree(run(), plain):
                return True
        except (RuntimeError, AttributeError):
            pass
    for module in swapped:
        del module.forward
    print("The fast CPU kernels do not reproduce this model, so it runs plainly.", file=sys.stderr)
    return False


def agree(fast: list[Tensor], plain: list[Tensor], tolerance: float = TOLERANCE) -> bool:
    return all(
        bool((a - b).norm() <= tolerance * b.norm()) for a, b in zip(fast, plain, strict=True)
    )
