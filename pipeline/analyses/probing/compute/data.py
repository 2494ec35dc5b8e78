"""What a kind of probe is given, and what it returns.

`Kind.fit` takes `Features` and `Targets`, and returns a `Solution`. One call fits an independent
probe to each of several layers, so layers are the first axis of every tensor but the labels.
"""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

# A probe's tensors by name. Each begins with the axes (layers, seeds).
Weights = dict[str, Tensor]


class Basis(Enum):
    """The coordinates in which a kind wants its features."""

    PROTOCOL = auto()
    """Standardised, or raw under the paper's protocol."""
    MODEL = auto()
    """The model's own units, under either protocol. The origin may have moved."""
    PRINCIPAL = auto()
    """Standardised and on their principal axes, then a constant one. For linear probes only."""


def _weights_of_layers(weights: Weights, layers: slice) -> Weights:
    """Select some layers of each tensor."""
    return {name: weight[layers] for name, weight in weights.items()}


class Refitted(NamedTuple):
    """The plain probe as it is reported, where it was fitted to dev too."""

    weights: Weights
    losses: Tensor
    held_out_odds: Tensor
    """These two are as `Solution` has them."""

    def of_layers(self, layers: slice) -> "Refitted":
        """Select some layers."""
        weights = _weights_of_layers(self.weights, layers)
        return Refitted(weights, self.losses[layers], self.held_out_odds[layers])


class Features(NamedTuple):
    """The vectors that a probe may learn from, as float32 tensors on the run's device."""

    train: Tensor
    """As (layers, train rows, width)."""
    dev: Tensor
    """As (layers, dev rows, width)."""
    variances: Tensor | None = None
    """On the principal basis, the mean square along each axis, as (layers, width)."""
    plain: Weights | None = None
    """For a kind that `extends_plain`, that probe of train alone, on the protocol's basis."""
    refitted: Refitted | None = None
    """For such a kind, the plain probe of train and dev, if dev is small."""

    def of_layers(self, layers: slice) -> "Features":
        """Select some layers."""
        return Features(
            self.train[layers],
            self.dev[layers],
            None if self.variances is None else self.variances[layers],
            None if self.plain is None else _weights_of_layers(self.plain, layers),
            None if self.refitted is None else self.refitted.of_layers(layers),
        )


@dataclass(frozen=True)
class Targets:
    """The labels that a probe may learn from, and the ways to judge its outputs against them.

    Labels are class numbers from 0, or for regression values that are standardised on train. The
    methods take `outputs` of shape (..., rows, outputs) and `values` of shape (rows,), and give
    one result for each row, as (..., rows). A joint label is (rows, columns), and each of its
    columns is standardised alone.
    """

    train: Tensor
    dev: Tensor
    classes: int | None
    """How many classes there are, or None for regression. Train may lack some of them."""
    metric: str = "loss"
    """What the probe will be judged by: accuracy, auroc, macro_f1, r2, or its loss itself."""
    folds: Tensor | None = None
    """Where dev is too small to choose alone, the inner fold of each row of train and then dev."""
    positive: int | None = None
    """Of two classes, the one that is to be caught."""
    is_joint: bool = False
    """Whether a row's label is several numbers."""

    @property
    def outputs(self) -> int:
        """How many numbers a probe gives for each row."""
        return self.train.shape[1] if self.is_joint else self.classes or 1

    def as_columns(self, values: Tensor) -> Tensor:
        """Return a regression's values as (..., rows, outputs), even if there is one output."""
        return values if self.is_joint else values[..., None]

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
        """Return the targets of a probe that is fitted on train and tuned on dev."""
        return replace(self, folds=None)

    def log_prior(self, rows: Tensor | slice = slice(None)) -> Tensor:
        """Return logits (classes,) that give the classes' shares in these rows of `fitted`."""
        counts = torch.bincount(self.fitted[rows], minlength=self.outputs)
        return (counts + 0.01).log()

    def loss(self, outputs: Tensor, values: Tensor) -> Tensor:
        """Return the cross-entropy in nats, or the squared error summed over any columns."""
        if self.classes is None:
            return (outputs - self.as_columns(values)).square().sum(-1)
        gold_index = values.expand(outputs.shape[:-1]).unsqueeze(-1)
        return -outputs.log_softmax(-1).gather(-1, gold_index)[..., 0]

    def held_out_loss(self, outputs: Tensor, values: Tensor) -> Tensor:
        """Return the `loss` against labels that are softened by `smoothing`."""
        if self.classes is None:
            return self.loss(outputs, values)
        log_p = outputs.log_softmax(-1)
        gold_index = values.expand(outputs.shape[:-1]).unsqueeze(-1)
        gold_log_p = log_p.gather(-1, gold_index)[..., 0]
        return -torch.lerp(gold_log_p, log_p.mean(-1), self.smoothing)

    def odds(self, outputs: Tensor) -> Tensor:
        """Return the log-odds of the second of two classes. With other labels, return no rows."""
        if self.classes != 2:
            return outputs[..., :0, 0]
        return outputs[..., 1] - outputs[..., 0]

    def score(self, outputs: Tensor, values: Tensor) -> Tensor:
        """Return 1 for a right class and 0 for a wrong one, or the negated squared error."""
        if self.classes is None:
            return -self.loss(outputs, values)
        return (outputs.argmax(-1) == values).float()

    def answers(self, outputs: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the predictions, and the bits that each gold label costs (NaN for regression)."""
        if self.classes is None:
            predicted = outputs if self.is_joint else outputs[..., 0]
            return predicted, torch.full_like(outputs[..., 0], math.nan)
        train_rows = len(self.train)
        probability = (-self.loss(outputs, values)).exp()
        # One example's worth of uniform mass keeps the cost of an unseen class finite.
        smoothed = (train_rows * probability + 1 / self.classes) / (train_rows + 1)
        return outputs.argmax(-1), -smoothed.log2()


class Solution(NamedTuple):
    """What `Kind.fit` returns. Only `weights` is needed: `Solution(affine(weights, bias))`."""

    weights: Weights
    """All that `Kind.outputs` needs, as only these are saved. Each is (layers, seeds, ...)."""
    l2: Tensor | float = math.nan
    """The penalty that was chosen, as one number or as (layers, seeds)."""
    converged: Tensor | bool = True
    """Likewise. The report warns of a probe that did not converge."""
    losses: Tensor | None = None
    """As (layers, seeds, rows of `Targets.held_out`). They choose the layer. None takes dev's."""
    held_out_odds: Tensor | None = None
    """`Targets.odds` of the same rows, or of dev's. They go with `losses`, and set thresholds."""


def affine(weights: Tensor | NDArray, bias: Tensor | NDArray) -> Weights:
    """Make the `Solution.weights` of a linear probe without seeds: x @ weightsᵀ + bias.

    Args:
        weights: As (layers, outputs, width). There is an output for each class, even of two
            classes, and for regression one for each column of the label.
        bias: As (layers, outputs).
    """
    head = torch.as_tensor(weights)
    head_bias = torch.as_tensor(bias)
    if head.dim() != 3 or head_bias.shape != head.shape[:2]:
        raise ValueError(
            "affine takes weights of shape (layers, outputs, width) and a bias of shape (layers, "
            f"outputs), not {tuple(head.shape)} and {tuple(head_bias.shape)}."
        )
    return {"head": head[:, None], "head_bias": head_bias[:, None, :, None]}


def affine_outputs(weights: Weights, x: Tensor) -> Tensor:
    """Apply a linear probe to (layers, rows, width), giving (layers, seeds, rows, outputs)."""
    return x[:, None] @ weights["head"].mT + weights["head_bias"].mT
