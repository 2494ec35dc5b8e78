"""What a kind of probe is given, and what it returns."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import torch
from torch import Tensor

# Each tensor begins with the axes (layers, seeds).
Weights = dict[str, Tensor]


class Basis(Enum):
    """The coordinates in which a kind wants its features."""

    PROTOCOL = auto()
    """Standardised on train, or raw under the paper's protocol."""
    MODEL = auto()
    """The model's own units, under either protocol; the origin may have moved."""
    PRINCIPAL = auto()
    """Standardised, on train's principal axes, then a constant one. For linear probes only."""


class Features(NamedTuple):
    """Each as (layers, rows, width)."""

    train: Tensor
    dev: Tensor
    variances: Tensor | None = None
    """On the principal basis, the mean square along each axis, as (layers, width)."""


@dataclass(frozen=True)
class Targets:
    """Class numbers, or with `classes` None, values standardised on train."""

    train: Tensor
    dev: Tensor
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

    def answers(self, outputs: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Predictions, and for classes the bits that each gold label costs."""
        if self.classes is None:
            return outputs[..., 0], torch.full_like(outputs[..., 0], math.nan)
        # One example's worth of uniform mass keeps the cost of an unseen class finite.
        seen, probability = len(self.train), (-self.loss(outputs, values)).exp()
        return outputs.argmax(-1), -((seen * probability + 1 / self.classes) / (seen + 1)).log2()


class Solution(NamedTuple):
    weights: Weights
    l2: Tensor | float = math.nan
    """The penalty that dev chose, as (layers, seeds)."""
    converged: Tensor | bool = True


def affine(weights: Tensor, bias: Tensor) -> Weights:
    """A linear probe without seeds, from (layers, outputs, width) and (layers, outputs)."""
    return {"head": weights[:, None], "head_bias": bias[:, None, :, None]}
