"""A model's linear layers through oneDNN, on the processors where that pays.

torch gives float32 products to MKL, which leaves an AMD processor's AVX-512 idle. Without AVX-512
oneDNN is the slower. The choice goes by the processor, so that reruns give the same bytes.
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

# For smaller layers, its set-up costs more than it saves.
_MIN_WEIGHTS = 2**17


def pays() -> bool:
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)()
    is_amd = "AMD" in capabilities.get("cpu_name", "")
    return is_amd and torch.backends.cpu.get_cpu_capability() == "AVX512"


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The operator is private to torch, so callers check it first. It has no gradient."""
    if torch.is_grad_enabled() or inputs.dtype != torch.float32 or not inputs.is_cpu:
        return nn.functional.linear(inputs, weight, bias)
    result: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return result


class _Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return _linear(inputs, self.weight, self.bias)


class _Conv1D(Conv1D):
    def forward(self, inputs: Tensor) -> Tensor:
        return _linear(inputs, self.weight.t(), self.bias)


def faster_class(module: nn.Module) -> type[nn.Module] | None:
    faster = {nn.Linear: _Linear, Conv1D: _Conv1D}.get(type(module))
    weight: Any = faster and module.weight
    return faster if faster and weight.is_cpu and weight.numel() >= _MIN_WEIGHTS else None
