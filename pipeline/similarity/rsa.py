"""Representational similarity analysis as in Sarti 2020, §2.3.2."""

from torch import Tensor

from pipeline.similarity.layer import Layer, Measure, Pair, Undefined


def rsa(pair: Pair) -> tuple[float, float]:
    """The mean over k of Pearson's r between row k of X Xᵀ and row k of Y Yᵀ.

    r_k = x_kᵀ Cxy y_k / √(x_kᵀ Cxx x_k · y_kᵀ Cyy y_k), with x_k and y_k not centred.
    """
    x, y = pair.x, pair.y
    spread = x.once(_row_spread) * y.once(_row_spread)
    if not spread.all():
        raise Undefined("an example is equally similar to all others, as a zero vector is")
    projected = (x.mean @ pair.cross).addmm(x.centred, pair.cross)
    covariance = projected @ y.mean + projected.mul_(y.centred).sum(1)
    value = float((covariance / spread).mean().clamp(-1, 1))
    return value, value


def _row_spread(layer: Layer) -> Tensor:
    """The centred norm of each row of X Xᵀ."""
    raw = layer.centred + layer.mean
    return ((raw @ layer.scatter) * raw).sum(1).clamp_min(0).sqrt()


MEASURE = Measure(rsa, "RSA", "RSA follows Sarti 2020.")
