"""Projection-weighted canonical correlation analysis, as in Sarti 2020, §2.3.3."""

from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.analyses.similarity.compute.layer import Layer, Measure, Pair

# For a smaller correlation, squaring the matrix costs its singular vector too many digits.
_SMALLEST_SAFE_CORRELATION = 1e-6
# float32 cannot tell apart the variates of correlations above this, and the weights depend on them.
_NEARLY_ONE = 1 - 1e-4


class _Cca(NamedTuple):
    """The canonical correlations, and how far each variate h_i projects on each neuron x_j."""

    correlations: Tensor
    """As (variates,)."""
    x_projections: Tensor
    """|⟨h_i, x_j⟩|, as (neurons, variates)."""
    y_projections: Tensor


def pwcca(pair: Pair) -> tuple[float, float]:
    """Computes the weighted mean Σ α_i ρ_i of the canonical correlations, α_i ∝ Σ_j |⟨h_i, x_j⟩|.

    Returns:
        The mean under the first layer's weights, and that under the second layer's.
    """
    pair.require_more_rows_than(pair.x.width, pair.y.width)
    # Scaling the neurons changes only the weights, unless it changes what counts as rounding. So a
    # standardised pair can mostly reuse the CCA of its raw pair.
    if pair.raw and _ranks(pair.raw) == _ranks(pair):
        cca = pair.raw.once(_cca)
        forward = _weighted_mean(cca.correlations, cca.x_projections * pair.raw.x.scale[:, None])
        backward = _weighted_mean(cca.correlations, cca.y_projections * pair.raw.y.scale[:, None])
    else:
        cca = pair.once(_cca)
        forward = _weighted_mean(cca.correlations, cca.x_projections)
        backward = _weighted_mean(cca.correlations, cca.y_projections)
    return forward, backward


def _ranks(pair: Pair) -> tuple[int, int]:
    return len(pair.x.decomposition.values), len(pair.y.decomposition.values)


def _cca(pair: Pair) -> _Cca:
    """Finds the canonical correlations and variates, in float64 if float32 cannot."""
    left, correlations, right = _svd(pair.whitened)
    if left.dtype == torch.float32:
        nearly_perfect = int((correlations > _NEARLY_ONE).sum())
        # If all are nearly 1, their weights do not matter.
        if 1 < nearly_perfect < len(correlations):
            whitened = _float64_basis(pair.x).T @ _float64_basis(pair.y)
            left, correlations, right = _svd(whitened)
    # With Xc = U S Vᵀ and h = U a, the projections Xcᵀ h are V S a.
    x_loadings = pair.x.decomposition.loadings.to(left)
    y_loadings = pair.y.decomposition.loadings.to(left)
    return _Cca(
        correlations=correlations.double().clamp(max=1),
        x_projections=(x_loadings @ left).abs_(),
        y_projections=(y_loadings @ right).abs_(),
    )


def _float64_basis(layer: Layer) -> Tensor:
    """Gives a layer's basis without the rounding that float32 left in its inner products."""
    basis = layer.decomposition.basis.double()
    error = basis.T @ basis - torch.eye(basis.shape[1]).to(basis)
    return basis - basis @ error / 2


def _svd(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Takes an SVD by way of the symmetric eigenproblem, which takes half the time.

    Returns:
        The left singular vectors as columns, the singular values, and the right singular vectors
        as columns. They are not sorted.
    """
    if matrix.shape[0] > matrix.shape[1]:
        right, values, left = _svd(matrix.T)
        return left, values, right
    _, left = torch.linalg.eigh(matrix @ matrix.T)
    scaled_right = matrix.T @ left
    values = scaled_right.norm(dim=0)
    if values.min() >= _SMALLEST_SAFE_CORRELATION:
        return left, values, scaled_right / values
    left, values, right = torch.linalg.svd(matrix, full_matrices=False)
    return left, values, right.T


def _weighted_mean(correlations: Tensor, projections: Tensor) -> float:
    """Weights each correlation by its variate's projections, summed over the neurons."""
    weights = projections.double().sum(0)
    return float(weights @ correlations / weights.sum())


def _is_defined(rows: int, x_width: int, y_width: int) -> bool:
    """Tells whether PWCCA gets past its check of the rows, and so needs the decompositions."""
    return rows > x_width + y_width


MEASURE = Measure(
    compute=pwcca,
    title="PWCCA",
    description="PWCCA (Morcos et al. 2018) is weighted by its first argument, as in Sarti 2020.",
    decomposes=_is_defined,
)
