"""The mass-mean probe (Marks and Tegmark 2023): the difference of the class means."""

import torch
from torch import Tensor

from pipeline.probes.data import Basis, Features, Solution, Targets, affine
from pipeline.probes.kind import Kind
from pipeline.probes.settings import ProbeSettings

# Multiples of the sharpness that would be right if every class were a round Gaussian.
_SHARPNESS = torch.logspace(-4, 1, 21)
_NEVER = -1e30


class MassMean(Kind):
    """The logit of class c is t (μ_cᵀh − ‖μ_c‖²/2), which is highest for the nearest mean.

    With two classes that is the direction μ₁ − μ₀, cut halfway. t changes no answer; dev loss
    chooses it, so that the probabilities can be read as information.
    """

    title = "mass-mean probe"
    regresses = False

    def __init__(self, key: str, settings: ProbeSettings) -> None:
        super().__init__(key, settings)
        self.basis = Basis.MODEL

    def describe(self) -> str:
        return (
            "The mass-mean probe (Marks and Tegmark 2023) gives the class whose mean on train is "
            "nearest, in the model's own units. Dev loss chooses the sharpness of its "
            "probabilities."
        )

    def fit(self, features: Features, targets: Targets) -> Solution:
        x = features.train
        # A product, since sums by index are not repeatable on a GPU.
        members = (torch.arange(targets.outputs, device=x.device)[:, None] == targets.train).to(x)
        counts = members.sum(1)
        means = members @ x / counts.clamp_min(1)[:, None]
        # Far from the origin, as raw vectors are, the logits would lose their digits.
        origin = x.mean(1, keepdim=True)
        weights = means - origin
        bias = -(weights * (means + origin)).sum(-1) / 2
        never = torch.where(counts > 0, 0, _NEVER)

        variance = x.var(1, correction=0).mean(-1)
        unit = torch.where(variance > 0, 1 / variance, 0)
        logits = (features.dev @ weights.mT + bias[:, None]) * unit[:, None, None]
        sharpness = unit * _best_multiple(logits, never, targets)
        return Solution(
            affine(weights * sharpness[:, None, None], bias * sharpness[:, None] + never)
        )


def _best_multiple(logits: Tensor, never: Tensor, targets: Targets) -> Tensor:
    """For each layer, from dev's logits (layers, rows, classes), on the classes that train has."""
    seen, multiples = never[targets.dev] == 0, _SHARPNESS.to(logits)
    losses = [targets.loss(t * logits + never, targets.dev)[:, seen].sum(1) for t in multiples]
    return multiples[torch.stack(losses).argmin(0)]
