"""Faster kernels for a loaded model, kept only if they reproduce its plain output.

Linear layers go through oneDNN where that pays, and GPT-2's GELU takes one pass instead of five.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from pipeline.runtime.products import has_onednn, linear

TOLERANCE = 2e-5


def _linear(module: Any, inputs: Tensor) -> Tensor:
    return linear(
        inputs, module.weight.t() if isinstance(module, Conv1D) else module.weight, module.bias
    )


def _kernels(model: nn.Module) -> dict[nn.Module, Callable[..., Tensor]]:
    weight, kernels = next(model.parameters()), dict[nn.Module, Callable[..., Tensor]]()
    for module in model.modules():
        if type(module) in (nn.Linear, Conv1D) and has_onednn(weight):
            kernels[module] = partial(_linear, module)
        elif type(module) is NewGELUActivation and weight.dtype == torch.float32:
            kernels[module] = partial(nn.functional.gelu, approximate="tanh")
    return kernels


@torch.no_grad()
def accelerate(model: nn.Module, run: Callable[[], list[Tensor]]) -> None:
    """Swaps the kernels in if `run`, a first batch through `model`, gives the same with them."""
    if not (kernels := _kernels(model)):
        return
    plain = run()
    for module, kernel in kernels.items():
        module.forward = kernel
    with suppress(RuntimeError, AttributeError):
        if agree(run(), plain):
            return
    for module in kernels:
        del module.forward
    print("The fast kernels do not reproduce this model, so it runs plainly.", file=sys.stderr)


def agree(fast: list[Tensor], plain: list[Tensor], tolerance: float = TOLERANCE) -> bool:
    return all(
        bool((a - b).norm() <= tolerance * b.norm()) for a, b in zip(fast, plain, strict=True)
    )
