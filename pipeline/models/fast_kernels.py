"""Faster CPU kernels for a loaded model, kept only if they reproduce its plain output.

Linear layers go through oneDNN, and GPT-2's GELU takes one pass instead of five.
"""

import sys
from collections.abc import Callable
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


def accelerate(model: nn.Module, run: Callable[[], list[Tensor]]) -> bool:
    """Swaps the kernels in if `run`, a first batch through `model`, gives the same with them."""
    if not has_onednn(next(model.parameters())):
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
