"""What a probe is given and what it returns."""

import math
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

T = TypeVar("T")
# A feature whose spread is this small a part of its size is a constant with rounding error.
_CONSTANT = 1e-6


class Splits(NamedTuple, Generic[T]):
    train: T
    dev: T
    test: T


@dataclass
class Targets:
    """Class numbers, or with `classes` None, values standardised on train."""

    values: Splits[Tensor]
    classes: int | None

    @property
    def outputs(self) -> int:
        return self.classes or 1

    def loss(self, outputs: Tensor, values: Tensor) -> Tensor:
        """Per example, from outputs of shape (..., examples, outputs)."""
        if self.classes is None:
            return (outputs[..., 0] - values).square()
        chosen = values.expand(outputs.shape[:-1]).unsqueeze(-1)
        return -outputs.log_softmax(-1).gather(-1, chosen)[..., 0]

    def score(self, outputs: Tensor, values: Tensor) -> Tensor:
        """Per example; higher is better."""
        if self.classes is None:
            return -self.loss(outputs, values)
        return (outputs.argmax(-1) == values).float()

    def read_test(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Predictions, and for classes the bits that each gold label costs."""
        if self.classes is None:
            return outputs[..., 0], torch.full_like(outputs[..., 0], math.nan)
        # One example's worth of uniform mass keeps the cost of an unseen class finite.
        seen = len(self.values.train)
        probability = (-self.loss(outputs, self.values.test)).exp()
        return outputs.argmax(-1), -((seen * probability + 1 / self.classes) / (seen + 1)).log2()


@dataclass
class Fit:
    """Arrays of shape (layers, seeds), with test examples as a further axis where they apply."""

    predicted: NDArray
    bits: NDArray
    dev_score: NDArray
    l2: NDArray
    converged: NDArray

    @classmethod
    def of(cls, *tensors: Tensor) -> "Fit":
        return cls(*(tensor.cpu().numpy() for tensor in tensors))

    @classmethod
    def over_layers(cls, fits: "list[Fit]") -> "Fit":
        return cls(
            *(
                np.concatenate(parts)
                for parts in zip(*(vars(f).values() for f in fits), strict=True)
            )
        )


def standardise(features: Splits[Tensor]) -> tuple[Tensor, Tensor]:
    """In place, by train's statistics, which it returns. Features are (layers, rows, width)."""
    spread, mean = torch.std_mean(features.train, dim=1, keepdim=True, correction=0)
    varies = spread > _CONSTANT * mean.abs()
    scale = torch.where(varies, 1 / spread, 0)
    for part in features:
        part.sub_(mean).mul_(scale)
    return mean, spread
