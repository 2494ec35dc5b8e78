"""Adam's update in one fused call for each group of weights.

torch.optim.Adam does the same, but takes seconds to import its compiler, and longer over a step
of a small probe than the arithmetic does.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam

_DEFAULTS = {"amsgrad": False, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "maximize": False}


class FusedAdam:
    def __init__(self, weights: Sequence[Tensor], rate: float, penalty: float = 0) -> None:
        """`penalty` is the λ of λ/2 ‖W‖², which is added to the loss."""
        self.weights, self.rate, self.penalty = list(weights), rate, penalty
        self._moments = [[torch.zeros_like(weight) for weight in weights] for _ in range(2)]
        self._steps = [weight.new_zeros(()) for weight in weights]

    @torch.no_grad()
    def step(self) -> None:
        """Uses up the gradients. A weight without one stays."""
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in self.weights]
        state = (*self._moments, [], self._steps)
        options = {"fused": True, "lr": self.rate, "weight_decay": self.penalty} | _DEFAULTS
        adam(self.weights, gradients, *state, **options)  # type: ignore[arg-type]
        for weight in self.weights:
            weight.grad = None
