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
    plain: Weights | None = None
    """For a kind that `extends_plain`, that probe's weights on the protocol's basis."""

    def of_layers(self, part: slice) -> "Features":
        return Features(
            self.train[part],
            self.dev[part],
            None if self.variances is None else self.variances[part],
            self.plain and {name: weight[part] for name, weight in self.plain.items()},
        )


@dataclass(frozen=True)
class Targets:
    """Class numbers, or with `classes` None, values standardised on train."""

    train: Tensor
    dev: Tensor
    classes: int | None
    metric: str = "loss"
    """What the probe will be judged by: accuracy, auroc, macro_f1, r2, or its loss itself."""

    @property
    def outputs(self) -> int:
        return self.classes or 1

    def loss(self, outputs: Tensor, values: Tensor) -> Tensor:
        """Per example, from outputs of shape (..., examples, outputs)."""
        if self.classes is None:
            return (outputs[..., 0] - values).square()
        chosen = values.expand(outputs.shape[:-1]).unsqueeze(-1)
        return -outputs.log_softmax(-1).gather(-1, chosen)[..., 0]

    def dev_loss(self, outputs: Tensor, values: Tensor) -> Tensor:
        """As `loss`, but as if dev held one more row, of any class (after Platt 1999).

        A dev set without an error would otherwise reward confidence without bound.
        """
        if self.classes is None:
            return self.loss(outputs, values)
        log_p = outputs.log_softmax(-1)
        own = log_p.gather(-1, values.expand(outputs.shape[:-1]).unsqueeze(-1))[..., 0]
        return -torch.lerp(own, log_p.mean(-1), 1 / (len(self.dev) + 1))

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
