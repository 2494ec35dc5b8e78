"""Representational similarity analysis as in Sarti 2020, §2.3.2."""

import torch
from torch import Tensor

from pipeline.analyses.similarity.compute.layer import GramForm, Layer, Measure, Pair, Undefined

_FLAT_ROW = "an example is equally similar to all others, as a zero vector is"


def rsa(pair: Pair) -> tuple[float, float]:
    """The mean over k of Pearson's r between row k of X Xᵀ and row k of Y Yᵀ.

    r_k = x_kᵀ Cxy y_k / √(x_kᵀ Cxx x_k · y_kᵀ Cyy y_k), with x_k and y_k not centred.
    """
    x, y = pair.x, pair.y
    spread = x.once(_row_spread) * y.once(_row_spread)
    if not spread.all():
        raise Undefined(_FLAT_ROW)
    projected = (x.mean @ pair.cross).addmm(x.centred, pair.cross)
    covariance = projected @ y.mean + projected.mul_(y.centred).sum(1)
    value = float((covariance / spread).mean().clamp(-1, 1))
    return value, value


def _row_spread(layer: Layer) -> Tensor:
    """The centred norm of each row of X Xᵀ."""
    raw = layer.centred + layer.mean
    return ((raw @ layer.scatter) * raw).sum(1).clamp_min(0).sqrt()


def _shift(layer: Layer) -> Tensor:
    """What makes a row of Xc Xcᵀ one of X Xcᵀ, which is that of X Xᵀ centred."""
    return layer.centred @ layer.mean


def _normalise(rows: Tensor, first: int, shift: Tensor) -> None:
    rows += shift
    rows /= torch.linalg.vector_norm(rows, dim=1, keepdim=True)


def _least(layer: Layer) -> float:
    """A zero vector's row is not quite zero once it has been centred and shifted back."""
    return 0 if layer.raw or layer.given.any(1).all() else torch.inf


MEASURE = Measure(
    rsa, "RSA", "RSA follows Sarti 2020.", GramForm(_shift, _normalise, _least, _FLAT_ROW)
)
