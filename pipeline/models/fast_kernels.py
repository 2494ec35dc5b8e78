"""GPT-2's GELU in one pass instead of five, kept only if it reproduces the model's plain output."""

import sys
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation

TOLERANCE = 2e-5
_fused_gelu = partial(nn.functional.gelu, approximate="tanh")


@torch.no_grad()
def use_fast_kernels(network: nn.Module, run: Callable[[], list[Tensor]]) -> None:
    """Swaps the kernel in if `run`, a pass through `network`, gives the same with it."""
    modules = [module for module in network.modules() if type(module) is NewGELUActivation]
    if not modules or next(network.parameters()).dtype != torch.float32:
        return
    plain = run()
    for module in modules:
        module.forward = _fused_gelu
    if not agree(run(), plain):
        for module in modules:
            del module.forward
        print("The fast kernels do not reproduce this model, so it runs plainly.", file=sys.stderr)


def agree(fast: list[Tensor], plain: list[Tensor], tolerance: float = TOLERANCE) -> bool:
    return all(
        bool((a - b).norm() <= tolerance * b.norm()) for a, b in zip(fast, plain, strict=True)
    )
