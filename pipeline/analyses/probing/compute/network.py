"""A stack of independent probes, P(h) or P(MLP(h) + h) (Zhou et al. 2024, Eq. 2)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.analyses.probing.compute.data import Weights
from pipeline.analyses.probing.settings import AdamSettings

_RANK_TOLERANCE = 1e-4


def _product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b.mT, taken so that the gradient of a weight `b` comes in the weight's own layout."""
    return (b @ a.mT).mT if b.requires_grad and b.stride(-1) == 1 else a @ b.mT


def dropout_mask(shape: Sequence[int], rate: float, noise: Sequence[torch.Generator]) -> Tensor:
    """One of this shape for each seed's generator. Every layer shares it."""
    draws = [torch.rand(shape, generator=g, device=g.device) for g in noise]
    return torch.stack(draws).lt_(1 - rate).div_(1 - rate)


def initial_weights(
    shape: tuple[int, int, int],
    seeds: Sequence[int],
    adam: AdamSettings,
    mlp: bool,
    device: torch.device,
) -> Weights:
    """For `shape` (layers, width, outputs). A probe's start depends on its seed alone."""
    layers, width, outputs = shape
    sizes = {"head": (adam.head_width or width, outputs)}
    if adam.head_width:
        sizes["hidden"] = (width, adam.head_width)
    if mlp:
        sizes |= {"up": (width, adam.width), "down": (adam.width, width)}
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    weights = {}
    for name, (inputs, units) in sizes.items():
        for key, columns in ((name, inputs), (f"{name}_bias", 1)):
            # Uniform within ±1/√inputs, as torch.nn.Linear starts.
            draws = torch.stack([torch.rand(units, columns, generator=g) for g in generators])
            start = ((2 * draws - 1) / inputs**0.5).to(device)
            weights[key] = start.repeat(layers, 1, 1, 1).requires_grad_()
    return weights


class ProbeStack:
    """One probe a layer and seed. For learning, `noise` has each seed's generator of dropout."""

    def __init__(
        self, weights: Weights, adam: AdamSettings, noise: Sequence[torch.Generator] = ()
    ) -> None:
        self.weights, self.adam, self.noise = weights, adam, noise
        self.activation = getattr(functional, adam.activation)

    def __call__(self, x: Tensor, learning: bool = False) -> Tensor:
        """From (layers, seeds or 1, rows, width) to (layers, seeds, rows, outputs)."""
        first = "hidden" if "hidden" in self.weights else "head"
        outputs = self._affine(first, x)
        if "up" in self.weights:
            inner = self._dropout(self.activation(self._affine("up", x)), learning)
            if "out" in self.weights:
                return outputs + self._affine("out", inner)
            reader, down = self.weights[first], self.weights["down"]
            # The head is linear in the MLP's output; multiplying the two matrices first is
            # the same function, and far less work when the head has few units.
            if reader.shape[2] < x.shape[2]:
                through = _product(inner, _product(reader, down.mT))
            else:
                through = _product(_product(inner, down), reader)
            outputs = outputs + through + (reader @ self.weights["down_bias"]).mT
        if first == "hidden":
            outputs = self._affine("head", self._dropout(self.activation(outputs), learning))
        return outputs

    def residual(self, x: Tensor) -> Tensor:
        """MLP(h), the term that the block adds to h. From `out`, the least that would do."""
        inner = self.activation(self._affine("up", x))
        if "down" in self.weights:
            return self._affine("down", inner)
        head, added = self.weights["head"], self._affine("out", inner)
        if head.shape[2] > 1:
            # A softmax is blind to what all classes share.
            head = head - head.mean(2, keepdim=True)
        return added @ torch.linalg.pinv(head, rtol=_RANK_TOLERANCE).mT

    def _affine(self, name: str, x: Tensor) -> Tensor:
        weight = self.weights[name]
        if x.shape[1] == 1:
            # Seeds that see the same rows share one product.
            product = _product(x[:, 0], weight.flatten(1, 2))
            product = product.unflatten(2, weight.shape[1:3]).transpose(1, 2)
        else:
            product = _product(x, weight)
        return product + self.weights[f"{name}_bias"].mT

    def _dropout(self, x: Tensor, learning: bool) -> Tensor:
        if not learning or not self.adam.dropout:
            return x
        return x * dropout_mask(x.shape[2:], self.adam.dropout, self.noise)
