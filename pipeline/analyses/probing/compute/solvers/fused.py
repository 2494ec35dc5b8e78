"""Adam's update in one fused call for each group of weights.

torch.optim.Adam ends in the same kernel, but takes seconds to import its compiler, and longer
over a step of a small probe than the arithmetic does.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_DEFAULTS = {"amsgrad": False, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "maximize": False}


class FusedAdam:
    def __init__(self, weights: Sequence[Tensor], rate: float, penalty: float = 0) -> None:
        """`penalty` is the λ of λ/2 ‖W‖², which is added to the loss."""
        self.weights, self.rate, self.penalty = [own.detach() for own in weights], rate, penalty
        self._means, self._squares = ([torch.zeros_like(own) for own in weights] for _ in range(2))
        self._step, self._one = (self.weights[0].new_full((), n) for n in (0, 1))

    def narrow(self, part: tuple[slice, ...]) -> None:
        """Goes on with only this part of each weight."""
        for tensors in (self.weights, self._means, self._squares):
            tensors[:] = [tensor[part].contiguous() for tensor in tensors]

    def step(self, gradients: Sequence[Tensor]) -> None:
        """The kernel reads memory in order, so weights must be contiguous."""
        steps = [self._step.add_(self._one)] * len(self.weights)
        given = [own.contiguous() for own in gradients]
        options: dict[str, Any] = _DEFAULTS | {"lr": self.rate, "weight_decay": self.penalty}
        torch._fused_adam_(self.weights, given, self._means, self._squares, [], steps, **options)
