"""The mass-mean probe (Marks and Tegmark 2023): the difference of the class means."""

import torch
from torch import Tensor

from pipeline.analyses.probing.compute.data import Basis, Features, Solution, Targets, affine
from pipeline.analyses.probing.compute.kind import Kind

# Multiples of the sharpness that would be right if every class were a round Gaussian.
_SHARPNESS_MULTIPLES = torch.logspace(-4, 1, 21)
# The logit of a class that has no rows to learn from.
_UNSEEN_LOGIT = -1e30


class MassMean(Kind):
    """The logit of class c is t (μ_cᵀh − ‖μ_c‖²/2), which is highest for the nearest mean.

    With two classes that is the direction μ₁ − μ₀, cut halfway. The sharpness t changes no answer.
    Held-out loss chooses it, so that the probabilities can be read as information.
    """

    title = "mass-mean probe"
    regresses = False
    basis = Basis.MODEL

    def describe(self) -> str:
        """Say what it answers, and how its sharpness is chosen."""
        return (
            "The mass-mean probe (Marks and Tegmark 2023) gives the class whose training mean is "
            "nearest, in the model's own units. Held-out loss chooses the sharpness of its "
            "probabilities."
        )

    def fit(self, features: Features, targets: Targets) -> Solution:
        """Take the class means of train, and of dev too if there are inner folds."""
        labels = targets.fitted
        if targets.folds is None:
            x = features.train
            weights, bias = _nearest_mean(x, labels, targets.outputs)
            logits = features.dev @ weights.mT + bias[:, None]
        else:
            x = torch.cat([features.train, features.dev], 1)
            weights, bias = _nearest_mean(x, labels, targets.outputs)
            logits = _cross_validated_logits(x, labels, targets.folds, targets.outputs)

        variance = x.var(1, correction=0).mean(-1)
        precision = torch.where(variance > 0, 1 / variance, 0)
        is_seen = torch.bincount(labels, minlength=targets.outputs) > 0
        unseen_bias = torch.where(is_seen, 0, _UNSEEN_LOGIT)
        multiples = _best_multiples(logits * precision[:, None, None], unseen_bias, targets)
        sharpness = precision * multiples

        sharp_logits = logits * sharpness[:, None, None]
        losses = targets.held_out_loss(sharp_logits[:, None], targets.held_out)
        head = affine(weights * sharpness[:, None, None], bias * sharpness[:, None] + unseen_bias)
        return Solution(head, losses=losses, held_out_odds=targets.odds(sharp_logits[:, None]))


def _nearest_mean(x: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Return weights (layers, classes, width) and biases (layers, classes) for a sharpness of 1.

    `x` is (layers, rows, width). A class without rows gets the mean of all.
    """
    # The sums are taken by a product, since sums by index are not repeatable on a GPU.
    members = (torch.arange(classes, device=x.device)[:, None] == labels).to(x)
    counts = members.sum(1, keepdim=True)
    overall_mean = x.mean(1, keepdim=True)
    means = torch.where(counts > 0, members @ x / counts.clamp_min(1), overall_mean)
    # Raw vectors lie far from the origin, where logits would lose their digits without centring.
    weights = means - overall_mean
    bias = -(weights * (means + overall_mean)).sum(-1) / 2
    return weights, bias


def _cross_validated_logits(x: Tensor, labels: Tensor, folds: Tensor, classes: int) -> Tensor:
    """Return each row's logits from the means of the other folds, as (layers, rows, classes)."""
    logits = x.new_empty(*x.shape[:2], classes)
    for fold in folds.unique():
        in_fold = folds == fold
        weights, bias = _nearest_mean(x[:, ~in_fold], labels[~in_fold], classes)
        logits[:, in_fold] = x[:, in_fold] @ weights.mT + bias[:, None]
    return logits


def _best_multiples(logits: Tensor, unseen_bias: Tensor, targets: Targets) -> Tensor:
    """Choose each layer's multiple of its held-out logits (layers, rows, classes).

    Rows of a class that was never fitted do not count, since no multiple could help them.
    """
    gold = targets.held_out
    is_seen = unseen_bias[gold] == 0
    multiples = _SHARPNESS_MULTIPLES.to(logits)
    total_losses = []
    for multiple in multiples:
        losses = targets.loss(multiple * logits + unseen_bias, gold)
        total_losses.append(losses[:, is_seen].sum(1))
    return multiples[torch.stack(total_losses).argmin(0)]
