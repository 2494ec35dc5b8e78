"""Representational similarity analysis, as in Sarti 2020, §2.3.2.

RSA is the mean over k of Pearson's r between row k of X Xᵀ and row k of Y Yᵀ. So it is also the
cosine between those two matrices once each row is centred and scaled to length 1.
"""

import torch
from torch import Tensor

from pipeline.analyses.similarity.compute.layer import GramForm, Layer, Measure, Pair, Undefined

_FLAT_ROW = "an example is equally similar to all others, as a zero vector is"


def rsa(pair: Pair) -> tuple[float, float]:
    """Computes RSA without forming a (rows, rows) matrix.

    r_k = x_kᵀ Cxy y_k / √(x_kᵀ Cxx x_k · y_kᵀ Cyy y_k), where Cxy is Xcᵀ Yc, and the rows x_k and
    y_k are not centred.
    """
    x = pair.x
    y = pair.y
    norms = x.once(_row_norms) * y.once(_row_norms)
    if not norms.all():
        raise Undefined(_FLAT_ROW)
    # Row k is x_kᵀ Cxy. The mean is multiplied apart, which saves an uncentred copy of each layer.
    projected = (x.mean @ pair.cross).addmm(x.centred, pair.cross)
    covariance_with_mean = projected @ y.mean
    covariance = covariance_with_mean + projected.mul_(y.centred).sum(1)
    value = float((covariance / norms).mean().clamp(-1, 1))
    return value, value


def _row_norms(layer: Layer) -> Tensor:
    """Gives the length of each row of X Xᵀ, after that row's mean is subtracted."""
    vectors = layer.centred + layer.mean
    return ((vectors @ layer.scatter) * vectors).sum(1).clamp_min(0).sqrt()


def _row_shift(layer: Layer) -> Tensor:
    """Gives what to add to a row of Xc Xcᵀ to get that of X Xcᵀ, the centred row of X Xᵀ."""
    return layer.centred @ layer.mean


def _shift_and_normalise(gram_rows: Tensor, first_row: int, shift: Tensor) -> None:
    gram_rows += shift
    gram_rows /= torch.linalg.vector_norm(gram_rows, dim=1, keepdim=True)


def _threshold(layer: Layer) -> float:
    """Rules out a layer that has a zero vector.

    The sum of squares would not show it: after centring and shifting, its row is not quite zero.
    """
    is_standardised = layer.raw is not None
    if not is_standardised and layer.has_zero_vector():
        return torch.inf
    return 0


MEASURE = Measure(
    compute=rsa,
    title="RSA",
    description="RSA follows Sarti 2020.",
    gram=GramForm(_row_shift, _shift_and_normalise, _threshold, _FLAT_ROW),
)
