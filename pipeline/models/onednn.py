"""Runs a model's linear layers through oneDNN, on the processors where that is faster.

torch gives float32 products to MKL, which leaves an AMD processor's AVX-512 idle. Without AVX-512,
oneDNN is the slower of the two. The choice goes by the processor and not by a timing, so that
reruns give the same bytes.
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

# For smaller layers, oneDNN's set-up costs more than it saves.
_MIN_WEIGHTS = 2**17


def is_faster_here() -> bool:
    """Tell whether this is an AMD processor with AVX-512."""
    # Older releases of torch cannot name the processor.
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)()
    is_amd = "AMD" in capabilities.get("cpu_name", "")
    return is_amd and torch.backends.cpu.get_cpu_capability() == "AVX512"


def faster_class(module: nn.Module) -> type[nn.Module] | None:
    """Return the class that runs this module through oneDNN, if it is a large layer on the CPU."""
    onednn_class = _ONEDNN_CLASSES.get(type(module))
    if onednn_class is None:
        return None
    weight: Any = module.weight
    return onednn_class if weight.is_cpu and weight.numel() >= _MIN_WEIGHTS else None


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Compute a linear layer with oneDNN's operator, which has no gradient.

    The operator is private to torch. `use_fast_kernels` tries it first, and keeps the model's own
    layers if it is missing or wrong.
    """
    if torch.is_grad_enabled() or inputs.dtype != torch.float32 or not inputs.is_cpu:
        return nn.functional.linear(inputs, weight, bias)
    result: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return result


class _Linear(nn.Linear):
    """torch's linear layer, through oneDNN."""

    def forward(self, inputs: Tensor) -> Tensor:
        return _linear(inputs, self.weight, self.bias)


class _Conv1D(Conv1D):
    """GPT-2's linear layer, whose weights are transposed, through oneDNN."""

    def forward(self, inputs: Tensor) -> Tensor:
        return _linear(inputs, self.weight.t(), self.bias)


_ONEDNN_CLASSES: dict[type, type[nn.Module]] = {nn.Linear: _Linear, Conv1D: _Conv1D}
