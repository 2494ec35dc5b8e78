"""Linear centred kernel alignment, with the unbiased estimator of HSIC.

The unbiased HSIC is the inner product of two U-centred Gram matrices, so CKA is their cosine.
"""

from torch import Tensor

from pipeline.analyses.similarity.compute.layer import GramForm, Layer, Measure, Pair, Undefined

_NO_STRUCTURE = "the examples are all equally far apart, or differ in one row only"


def cka(pair: Pair) -> tuple[float, float]:
    """Computes HSIC(X, Y) / √(HSIC(X, X) · HSIC(Y, Y)). Unrelated layers may fall just below 0."""
    x = pair.x
    y = pair.y
    if x.rows < 4:
        raise Undefined("unbiased CKA needs at least 4 examples")
    x_hsic = _hsic(x.scatter, x, x)
    y_hsic = _hsic(y.scatter, y, y)
    if x_hsic <= _threshold(x) or y_hsic <= _threshold(y):
        raise Undefined(_NO_STRUCTURE)
    value = min(1.0, float(_hsic(pair.cross, x, y) / (x_hsic * y_hsic).sqrt()))
    return value, value


def _hsic(cross: Tensor, x: Layer, y: Layer) -> Tensor:
    """Computes the unbiased HSIC from Xcᵀ Yc, but for the factor 1 / (n (n - 3)), which cancels."""
    n = x.rows
    return (
        cross.square().sum()
        - n / (n - 2) * (x.row_energy @ y.row_energy)
        + x.row_energy.sum() * y.row_energy.sum() / ((n - 1) * (n - 2))
    )


def _threshold(layer: Layer) -> float:
    """Gives the HSIC of a layer with itself that rounding error could account for."""
    return 1e-12 * float(layer.row_energy.sum()) ** 2


def _u_centring_offsets(layer: Layer) -> Tensor:
    """Gives the numbers o for which U-centring adds o_i + o_j to entry (i, j) of Xc Xcᵀ."""
    n = layer.rows
    energy = layer.row_energy.double()
    return (energy - energy.sum() / (2 * (n - 1))) / (n - 2)


def _u_centre(gram_rows: Tensor, first_row: int, offsets: Tensor) -> None:
    """U-centres rows of the Gram matrix, which also sets its diagonal to zero."""
    gram_rows += offsets
    gram_rows += offsets[first_row : first_row + len(gram_rows), None]
    gram_rows.diagonal(first_row).zero_()


MEASURE = Measure(
    compute=cka,
    title="CKA",
    description="CKA is linear, with the unbiased estimator.",
    gram=GramForm(_u_centring_offsets, _u_centre, _threshold, _NO_STRUCTURE),
)
