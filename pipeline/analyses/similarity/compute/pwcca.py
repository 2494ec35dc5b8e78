"""Projection-weighted canonical correlation analysis as in Sarti 2020, §2.3.3."""

import torch
from torch import Tensor

from pipeline.analyses.similarity.compute.layer import Layer, Measure, Pair

# Below this, squaring the matrix has cost a singular vector too many digits.
_SMALLEST_SAFE_CORRELATION = 1e-6
# float32 cannot tell apart the variates of correlations above this, and the weights depend on them.
_NEARLY_ONE = 1 - 1e-4


def pwcca(pair: Pair) -> tuple[float, float]:
    """Σ α_i ρ_i with α_i ∝ Σ_j |⟨h_i, x_j⟩|: weighted by the first argument, then by the second."""
    pair.require_more_rows_than(pair.x.width, pair.y.width)
    raw = pair.raw
    # Scaling the neurons changes only the weights, unless it changes what counts as rounding.
    if not raw or _ranks(raw) != _ranks(pair):
        raw = pair
    left, correlations, right = raw.once(_canonical)
    return (
        _weighted(left if raw is pair else left * raw.x.scale[:, None], correlations),
        _weighted(right if raw is pair else right * raw.y.scale[:, None], correlations),
    )


def _ranks(pair: Pair) -> list[int]:
    return [len(layer.decomposition.values) for layer in (pair.x, pair.y)]


def _canonical(pair: Pair) -> tuple[Tensor, Tensor, Tensor]:
    """The correlations, between each side's |⟨h_i, x_j⟩| as (neurons, variates)."""
    left, correlations, right = _svd(pair.whitened)
    if left.dtype == torch.float32 and 1 < (correlations > _NEARLY_ONE).sum() < len(correlations):
        left, correlations, right = _svd(_orthonormal(pair.x).T @ _orthonormal(pair.y))
    # With Xc = U S Vᵀ and h = U a, the projections Xcᵀ h are V S a.
    x, y = (layer.decomposition.loadings.to(left) for layer in (pair.x, pair.y))
    return (x @ left).abs_(), correlations.double().clamp(max=1), (y @ right).abs_()


def _orthonormal(layer: Layer) -> Tensor:
    """Its basis in float64, without the rounding that float32 left in its inner products."""
    basis = layer.decomposition.basis.double()
    return basis - basis @ (basis.T @ basis - torch.eye(basis.shape[1]).to(basis)) / 2


def _svd(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """By the symmetric eigenproblem, which takes half the time."""
    if matrix.shape[0] > matrix.shape[1]:
        right, values, left = _svd(matrix.T)
        return left, values, right
    _, left = torch.linalg.eigh(matrix @ matrix.T)
    scaled = matrix.T @ left
    values = scaled.norm(dim=0)
    if values.min() >= _SMALLEST_SAFE_CORRELATION:
        return left, values, scaled / values
    left, values, right = torch.linalg.svd(matrix, full_matrices=False)
    return left, values, right.T


def _weighted(projections: Tensor, correlations: Tensor) -> float:
    weights = projections.double().sum(0)
    return float(weights @ correlations / weights.sum())


MEASURE = Measure(
    pwcca,
    "PWCCA",
    "PWCCA (Morcos et al. 2018) is weighted by its first argument, as in Sarti 2020.",
    decomposes=lambda rows, x_width, y_width: rows > x_width + y_width,
)
