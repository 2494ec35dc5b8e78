"""Faster kernels for a loaded model, kept only if they reproduce its plain output."""

import sys
from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation

from pipeline.models import onednn

TOLERANCE = 2e-5


class _FusedGELU(NewGELUActivation):
    """GPT-2's GELU in one pass instead of five."""

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.gelu(inputs, approximate="tanh")


def _faster_classes(network: nn.Module) -> dict[nn.Module, type[nn.Module]]:
    classes, has_onednn = dict[nn.Module, type[nn.Module]](), onednn.pays()
    for module in network.modules():
        if type(module) is NewGELUActivation:
            classes[module] = _FusedGELU
        elif has_onednn and (faster := onednn.faster_class(module)):
            classes[module] = faster
    return classes


@torch.no_grad()
def use_fast_kernels(network: nn.Module, run: Callable[[], list[Tensor]]) -> None:
    """Swaps the kernels in if `run`, a pass through `network`, gives the same with them."""
    faster = _faster_classes(network)
    if not faster or next(network.parameters()).dtype != torch.float32:
        return
    plain, before = run(), {module: type(module) for module in faster}
    for module, kind in faster.items():
        module.__class__ = kind
    # Another release of torch may lack an operator.
    with suppress(RuntimeError, AttributeError):
        if agree(run(), plain):
            return
    for module, kind in before.items():
        module.__class__ = kind
    print("The fast kernels do not reproduce this model, so it runs plainly.", file=sys.stderr)


def agree(fast: list[Tensor], plain: list[Tensor], tolerance: float = TOLERANCE) -> bool:
    return all(
        bool((a - b).norm() <= tolerance * b.norm()) for a, b in zip(fast, plain, strict=True)
    )
