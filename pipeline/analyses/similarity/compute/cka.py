"""Linear centred kernel alignment, with the unbiased estimator of HSIC."""

from torch import Tensor

from pipeline.analyses.similarity.compute.layer import GramForm, Layer, Measure, Pair, Undefined

_NO_STRUCTURE = "the examples are all equally far apart, or differ in one row only"


def cka(pair: Pair) -> tuple[float, float]:
    """HSIC(X, Y) / √(HSIC(X, X) · HSIC(Y, Y)). Unrelated inputs may fall a little below zero."""
    x, y = pair.x, pair.y
    if x.rows < 4:
        raise Undefined("unbiased CKA needs at least 4 examples")
    own = [_hsic(layer.scatter, layer, layer) for layer in (x, y)]
    if own[0] <= _least(x) or own[1] <= _least(y):
        raise Undefined(_NO_STRUCTURE)
    value = min(1.0, float(_hsic(pair.cross, x, y) / (own[0] * own[1]).sqrt()))
    return value, value


def _hsic(cross: Tensor, x: Layer, y: Layer) -> Tensor:
    """Up to the factor 1 / (n (n - 3)), which cancels."""
    n = x.rows
    return (
        cross.square().sum()
        - n / (n - 2) * (x.row_energy @ y.row_energy)
        + x.row_energy.sum() * y.row_energy.sum() / ((n - 1) * (n - 2))
    )


def _least(layer: Layer) -> float:
    return 1e-12 * float(layer.row_energy.sum()) ** 2


def _offsets(layer: Layer) -> Tensor:
    n, energy = layer.rows, layer.row_energy.double()
    return (energy - energy.sum() / (2 * (n - 1))) / (n - 2)


def _u_centre(rows: Tensor, first: int, offsets: Tensor) -> None:
    """The unbiased HSIC is the inner product of U-centred matrices."""
    rows.add_(offsets).add_(offsets[first : first + len(rows), None]).diagonal(first).zero_()


MEASURE = Measure(
    cka,
    "CKA",
    "CKA is linear, with the unbiased estimator.",
    GramForm(_offsets, _u_centre, _least, _NO_STRUCTURE),
)
