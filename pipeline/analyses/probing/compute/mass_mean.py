"""The mass-mean probe (Marks and Tegmark 2023): the difference of the class means."""

import torch
from torch import Tensor

from pipeline.analyses.probing.compute.data import Basis, Features, Solution, Targets, affine
from pipeline.analyses.probing.compute.kind import Kind
from pipeline.analyses.probing.settings import ProbeSettings

# Multiples of the sharpness that would be right if every class were a round Gaussian.
_SHARPNESS = torch.logspace(-4, 1, 21)
_NEVER = -1e30


class MassMean(Kind):
    """The logit of class c is t (μ_cᵀh − ‖μ_c‖²/2), which is highest for the nearest mean.

    With two classes that is the direction μ₁ − μ₀, cut halfway. t changes no answer. Held-out
    loss chooses it, so that the probabilities can be read as information.
    """

    title = "mass-mean probe"
    regresses = False

    def __init__(self, key: str, settings: ProbeSettings) -> None:
        super().__init__(key, settings)
        self.basis = Basis.MODEL

    def describe(self) -> str:
        return (
            "The mass-mean probe (Marks and Tegmark 2023) gives the class whose training mean is "
            "nearest, in the model's own units. Held-out loss chooses the sharpness of its "
            "probabilities."
        )

    def fit(self, features: Features, targets: Targets) -> Solution:
        x = features.train
        if targets.folds is not None:
            x = torch.cat([features.train, features.dev], 1)
        labels = targets.fitted
        weights, bias = _nearest_mean(x, labels, targets.outputs)

        if targets.folds is None:
            logits = features.dev @ weights.mT + bias[:, None]
        else:
            logits = x.new_empty(*x.shape[:2], targets.outputs)
            for fold in targets.folds.unique():
                rows = targets.folds == fold
                fold_weights, fold_bias = _nearest_mean(x[:, ~rows], labels[~rows], targets.outputs)
                logits[:, rows] = x[:, rows] @ fold_weights.mT + fold_bias[:, None]

        variance = x.var(1, correction=0).mean(-1)
        unit = torch.where(variance > 0, 1 / variance, 0)
        never = torch.where(torch.bincount(labels, minlength=targets.outputs) > 0, 0, _NEVER)
        sharpness = unit * _best_multiple(logits * unit[:, None, None], never, targets)
        sharpened = logits * sharpness[:, None, None]
        losses = targets.held_out_loss(sharpened[:, None], targets.held_out)
        head = affine(weights * sharpness[:, None, None], bias * sharpness[:, None] + never)
        return Solution(head, losses=losses)


def _nearest_mean(x: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Weights (layers, classes, width) and biases (layers, classes), from (layers, rows, width).

    A class without rows gets the mean of all.
    """
    # A product, since sums by index are not repeatable on a GPU.
    members = (torch.arange(classes, device=x.device)[:, None] == labels).to(x)
    counts = members.sum(1, keepdim=True)
    # Far from the origin, as raw vectors are, the logits would lose their digits.
    origin = x.mean(1, keepdim=True)
    means = torch.where(counts > 0, members @ x / counts.clamp_min(1), origin)
    weights = means - origin
    return weights, -(weights * (means + origin)).sum(-1) / 2


def _best_multiple(logits: Tensor, never: Tensor, targets: Targets) -> Tensor:
    """For each layer, from held-out logits (layers, rows, classes), on the classes fitted."""
    gold = targets.held_out
    seen, multiples = never[gold] == 0, _SHARPNESS.to(logits)
    losses = [targets.loss(t * logits + never, gold)[:, seen].sum(1) for t in multiples]
    return multiples[torch.stack(losses).argmin(0)]
