"""Adam's update, in one fused call for each group of weights.

`torch.optim.Adam` ends in the same kernel, but takes seconds to import its compiler. The public
function `torch.optim.adam.adam` does not, but takes about twice as long as the kernel over a step
of a small probe. So the kernel is called directly while this version of torch has it, and through
that function otherwise. Both give the same bits.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

_DEFAULTS = {"amsgrad": False, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "maximize": False}


@cache
def _has_kernel() -> bool:
    """Tell whether torch's private kernel exists, and takes the arguments that it is given here."""
    weight, gradient, mean, square = ([torch.zeros(1)] for _ in range(4))
    options: dict[str, Any] = _DEFAULTS | {"lr": 1.0, "weight_decay": 0.0}
    try:
        torch._fused_adam_(weight, gradient, mean, square, [], [torch.ones(())], **options)
    except (AttributeError, TypeError, RuntimeError):
        return False
    return True


class FusedAdam:
    """Adam for some weights, which it updates in place from gradients that it is given.

    Args:
        weights: They must be contiguous, since the kernel reads memory in order.
        rate: The learning rate, which may be changed between steps.
        penalty: The λ of λ/2 ‖W‖², which is added to the loss.
    """

    def __init__(self, weights: Sequence[Tensor], rate: float, penalty: float = 0) -> None:
        self.weights = [weight.detach() for weight in weights]
        self.rate = rate
        self.penalty = penalty
        self._means = [torch.zeros_like(weight) for weight in weights]
        self._squares = [torch.zeros_like(weight) for weight in weights]
        self._step_count = self.weights[0].new_zeros(())
        self._one = self.weights[0].new_ones(())
        self._uses_kernel = _has_kernel()

    def narrow(self, part: tuple[slice, ...]) -> None:
        """Go on with only this part of each weight."""
        for tensors in (self.weights, self._means, self._squares):
            tensors[:] = [tensor[part].contiguous() for tensor in tensors]

    def step(self, gradients: Sequence[Tensor]) -> None:
        """Update the weights by one gradient each."""
        contiguous = [gradient.contiguous() for gradient in gradients]
        options: dict[str, Any] = _DEFAULTS | {"lr": self.rate, "weight_decay": self.penalty}
        means = self._means
        squares = self._squares
        if self._uses_kernel:
            counts = [self._step_count.add_(self._one)] * len(self.weights)
            torch._fused_adam_(self.weights, contiguous, means, squares, [], counts, **options)
        else:
            # The function adds one to each weight's count, so they cannot share a tensor.
            counts = [self._step_count.clone() for _ in self.weights]
            adam(self.weights, contiguous, means, squares, [], counts, fused=True, **options)
            self._step_count.add_(self._one)
