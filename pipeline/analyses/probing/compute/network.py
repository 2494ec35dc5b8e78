"""A stack of independent probes, P(h) or P(MLP(h) + h) (Zhou et al. 2024, Eq. 2).

Each matrix has the shape (layers, seeds, units, inputs), and a bias `<name>_bias` of the shape
(layers, seeds, units, 1). Which matrices there are decides the network:

    head       The last layer of P.
    hidden     A hidden layer of P before it, if `head_width` is set.
    up, down   The two layers of the MLP.
    out        In place of `down`: P times it, where the MLP was trained beside a fixed P.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.analyses.probing.compute.data import Weights
from pipeline.analyses.probing.settings import AdamSettings

_RANK_TOLERANCE = 1e-4


def _times_transposed(a: Tensor, b: Tensor) -> Tensor:
    """Return a @ b.mT, taken so that the gradient of a weight `b` comes in that weight's layout."""
    if b.requires_grad and b.stride(-1) == 1:
        return (b @ a.mT).mT
    return a @ b.mT


def dropout_mask(
    shape: Sequence[int], rate: float, generators: Sequence[torch.Generator]
) -> Tensor:
    """Draw a scaled mask from each seed's generator, as (seeds, *shape). All layers share it."""
    draws = [torch.rand(shape, generator=source, device=source.device) for source in generators]
    return torch.stack(draws).lt_(1 - rate).div_(1 - rate)


def initial_weights(
    shape: tuple[int, int, int],
    seeds: Sequence[int],
    adam: AdamSettings,
    mlp: bool,
    device: torch.device,
) -> Weights:
    """Draw weights as torch.nn.Linear does. They depend on the seed, and not on the layer.

    Args:
        shape: (layers, width, outputs).
        seeds: One for each probe of a layer.
        adam: Gives the widths of the hidden layers.
        mlp: Whether a residual MLP comes before the head.
        device: Where the weights go. They are drawn on the CPU, so that it does not change them.
    """
    layers, width, outputs = shape
    inputs_and_units = {"head": (adam.head_width or width, outputs)}
    if adam.head_width:
        inputs_and_units["hidden"] = (width, adam.head_width)
    if mlp:
        inputs_and_units["up"] = (width, adam.width)
        inputs_and_units["down"] = (adam.width, width)

    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    weights = {}
    for matrix, (inputs, units) in inputs_and_units.items():
        for name, columns in ((matrix, inputs), (f"{matrix}_bias", 1)):
            draws = [torch.rand(units, columns, generator=generator) for generator in generators]
            # Uniform within ±1/√inputs.
            start = (2 * torch.stack(draws) - 1) / inputs**0.5
            weights[name] = start.to(device).repeat(layers, 1, 1, 1).requires_grad_()
    return weights


class ProbeStack:
    """One probe for each layer and seed.

    Args:
        weights: As this module describes them.
        adam: Gives the activation and the rate of dropout.
        generators: Each seed's generator of dropout masks. Only learning needs them.
    """

    def __init__(
        self, weights: Weights, adam: AdamSettings, generators: Sequence[torch.Generator] = ()
    ) -> None:
        self.weights = weights
        self.adam = adam
        self.generators = generators
        self.activation = getattr(functional, adam.activation)

    def __call__(self, x: Tensor, learning: bool = False) -> Tensor:
        """Map (layers, seeds or 1, rows, width) to (layers, seeds, rows, outputs)."""
        # P's first layer is linear, so it can read h and MLP(h) apart, and add the results.
        first = "hidden" if "hidden" in self.weights else "head"
        outputs = self._affine(first, x)
        if "up" in self.weights:
            hidden = self._dropout(self.activation(self._affine("up", x)), learning)
            if "out" in self.weights:
                return outputs + self._affine("out", hidden)
            reader = self.weights[first]
            down = self.weights["down"]
            if reader.shape[2] < x.shape[2]:
                # With fewer units than rows, multiplying the two matrices first is far less work.
                from_mlp = _times_transposed(hidden, _times_transposed(reader, down.mT))
            else:
                from_mlp = _times_transposed(_times_transposed(hidden, down), reader)
            outputs = outputs + from_mlp + (reader @ self.weights["down_bias"]).mT
        if first == "hidden":
            outputs = self._affine("head", self._dropout(self.activation(outputs), learning))
        return outputs

    def residual(self, x: Tensor) -> Tensor:
        """Return MLP(h), the term that is added to h, as (layers, seeds, rows, width).

        Where only `out` was learned, this is the shortest vector that has the same effect on P.
        """
        hidden = self.activation(self._affine("up", x))
        if "down" in self.weights:
            return self._affine("down", hidden)
        head = self.weights["head"]
        added_outputs = self._affine("out", hidden)
        if head.shape[2] > 1:
            # A softmax is blind to what all classes share.
            head = head - head.mean(2, keepdim=True)
        return added_outputs @ torch.linalg.pinv(head, rtol=_RANK_TOLERANCE).mT

    def _affine(self, name: str, x: Tensor) -> Tensor:
        """Apply the matrix of this name, and its bias."""
        weight = self.weights[name]
        if x.shape[1] == 1:
            # Seeds that see the same rows share one product.
            product = _times_transposed(x[:, 0], weight.flatten(1, 2))
            product = product.unflatten(2, weight.shape[1:3]).transpose(1, 2)
        else:
            product = _times_transposed(x, weight)
        return product + self.weights[f"{name}_bias"].mT

    def _dropout(self, x: Tensor, learning: bool) -> Tensor:
        """Drop units at random, but only while learning."""
        if not learning or not self.adam.dropout:
            return x
        return x * dropout_mask(x.shape[2:], self.adam.dropout, self.generators)
