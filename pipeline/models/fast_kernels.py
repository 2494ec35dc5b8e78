"""Faster kernels for a loaded model, used only if they reproduce its plain output.

A module gets its faster kernel by a change of its class, so its weights and hooks stay in place.
"""

import sys
from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation

from pipeline.models import onednn

TOLERANCE = 2e-5
"""The relative error that a fast path may have in float32."""


class _FusedGELU(NewGELUActivation):
    """GPT-2's GELU in one operation instead of five."""

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.gelu(inputs, approximate="tanh")


@torch.no_grad()
def use_fast_kernels(network: nn.Module, run: Callable[[], list[Tensor]]) -> None:
    """Swap the faster kernels in, if `run`, a pass through the network, then gives the same."""
    faster_classes = _find_faster_classes(network)
    if not faster_classes or next(network.parameters()).dtype != torch.float32:
        return
    plain_classes = {module: type(module) for module in faster_classes}
    plain_states = run()
    _set_classes(faster_classes)
    # Another release of torch may lack an operator.
    with suppress(RuntimeError, AttributeError):
        if agree(run(), plain_states):
            return
    _set_classes(plain_classes)
    print("The fast kernels do not reproduce this model, so it runs plainly.", file=sys.stderr)


def agree(fast: list[Tensor], plain: list[Tensor], tolerance: float = TOLERANCE) -> bool:
    """Tell whether each fast result is within a relative error of its plain one. NaN never is."""
    for result, expected in zip(fast, plain, strict=True):
        is_close = (result - expected).norm() <= tolerance * expected.norm()
        if not is_close:
            return False
    return True


def _find_faster_classes(network: nn.Module) -> dict[nn.Module, type[nn.Module]]:
    """Return the faster class of each module that has one."""
    classes: dict[nn.Module, type[nn.Module]] = {}
    uses_onednn = onednn.is_faster_here()
    for module in network.modules():
        if type(module) is NewGELUActivation:
            classes[module] = _FusedGELU
        elif uses_onednn:
            onednn_class = onednn.faster_class(module)
            if onednn_class:
                classes[module] = onednn_class
    return classes


def _set_classes(classes: dict[nn.Module, type[nn.Module]]) -> None:
    for module, module_class in classes.items():
        module.__class__ = module_class
