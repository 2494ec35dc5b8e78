"""Linear centred kernel alignment, with the unbiased estimator of HSIC."""

from torch import Tensor

from pipeline.similarity.layer import Layer, Measure, Pair, Undefined


def cka(pair: Pair) -> tuple[float, float]:
    """HSIC(X, Y) / √(HSIC(X, X) · HSIC(Y, Y)). Unrelated inputs may fall a little below zero."""
    x, y = pair.x, pair.y
    if x.rows < 4:
        raise Undefined("unbiased CKA needs at least 4 examples")
    own = [_hsic(layer.scatter, layer, layer) for layer in (x, y)]
    if any(
        h <= 1e-12 * layer.row_energy.sum() ** 2 / x.rows
        for h, layer in zip(own, (x, y), strict=True)
    ):
        raise Undefined("the examples are all equally far apart, or differ in one row only")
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


MEASURE = Measure(cka, "CKA", "CKA is linear, with the unbiased estimator.")
