"""What a kind of probe is given, and what it returns."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import torch
from torch import Tensor

# Each tensor begins with the axes (layers, seeds).
Weights = dict[str, Tensor]


class Basis(Enum):
    """The coordinates in which a kind wants its features."""

    PROTOCOL = auto()
    """Standardised, or raw under the paper's protocol."""
    MODEL = auto()
    """The model's own units, under either protocol; the origin may have moved."""
    PRINCIPAL = auto()
    """Standardised, on their principal axes, then a constant one. For linear probes only."""


class Refitted(NamedTuple):
    """The plain probe as it is reported, where it was fitted to dev too."""

    weights: Weights
    losses: Tensor
    """As `Solution` has them."""

    def of_layers(self, part: slice) -> "Refitted":
        return Refitted(_of_layers(self.weights, part), self.losses[part])


def _of_layers(weights: Weights, part: slice) -> Weights:
    return {name: weight[part] for name, weight in weights.items()}


class Features(NamedTuple):
    """Each as (layers, rows, width)."""

    train: Tensor
    dev: Tensor
    variances: Tensor | None = None
    """On the principal basis, the mean square along each axis, as (layers, width)."""
    plain: Weights | None = None
    """For a kind that `extends_plain`, that probe of train alone, on the protocol's basis."""
    refitted: Refitted | None = None

    def of_layers(self, part: slice) -> "Features":
        return Features(
            self.train[part],
            self.dev[part],
            None if self.variances is None else self.variances[part],
            self.plain and _of_layers(self.plain, part),
            self.refitted and self.refitted.of_layers(part),
        )


@dataclass(frozen=True)
class Targets:
    """Class numbers, or with `classes` None, values standardised on train."""

    train: Tensor
    dev: Tensor
    classes: int | None
    metric: str = "loss"
    """What the probe will be judged by: accuracy, auroc, macro_f1, r2, or its loss itself."""
    folds: Tensor | None = None
    """Where dev is too small to choose alone, the inner fold of each row of train and then dev."""

    @property
    def outputs(self) -> int:
        return self.classes or 1

    @property
    def fitted(self) -> Tensor:
        """The labels that a cross-validated probe is fitted to in the end."""
        return self.train if self.folds is None else torch.cat([self.train, self.dev])

    @property
    def held_out(self) -> Tensor:
        """The labels that choose its penalty and its layer."""
        return self.dev if self.folds is None else self.fitted

    @property
    def smoothing(self) -> float:
        """The weight of one further held-out row, of any class (after Platt 1999).

        Held-out rows without an error would otherwise reward confidence without bound.
        """
        return 1 / (len(self.held_out) + 1)

    def without_folds(self) -> "Targets":
        """For a probe that is fitted on train and tuned on dev."""
        return replace(self, folds=None)

    def log_prior(self, rows: Tensor | slice = slice(None)) -> Tensor:
        """Logits (classes,) that give the shares of the classes in these rows of `fitted`."""
        return (torch.bincount(self.fitted[rows], minlength=self.outputs) + 0.01).log()

    def loss(self, outputs: Tensor, values: Tensor) -> Tensor:
        """Per example, from outputs of shape (..., examples, outputs)."""
        if self.classes is None:
            return (outputs[..., 0] - values).square()
        chosen = values.expand(outputs.shape[:-1]).unsqueeze(-1)
        return -outputs.log_softmax(-1).gather(-1, chosen)[..., 0]

    def held_out_loss(self, outputs: Tensor, values: Tensor) -> Tensor:
        """As `loss`, with the labels' `smoothing`."""
        if self.classes is None:
            return self.loss(outputs, values)
        log_p = outputs.log_softmax(-1)
        own = log_p.gather(-1, values.expand(outputs.shape[:-1]).unsqueeze(-1))[..., 0]
        return -torch.lerp(own, log_p.mean(-1), self.smoothing)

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
    """The penalty that was chosen, as (layers, seeds)."""
    converged: Tensor | bool = True
    losses: Tensor | None = None
    """By layer, seed and row of `Targets.held_out`. They choose the layer. None takes dev's."""


def affine(weights: Tensor, bias: Tensor) -> Weights:
    """A linear probe without seeds, from (layers, outputs, width) and (layers, outputs)."""
    return {"head": weights[:, None], "head_bias": bias[:, None, :, None]}
