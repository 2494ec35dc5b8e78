"""Projection-weighted canonical correlation analysis as in Sarti 2020, §2.3.3."""

import torch
from torch import Tensor

from pipeline.similarity.layer import Layer, Measure, Pair

# Below this, squaring the matrix has cost a singular vector too many digits.
_SMALLEST_SAFE_CORRELATION = 1e-6


def pwcca(pair: Pair) -> tuple[float, float]:
    """Σ α_i ρ_i with α_i ∝ Σ_j |⟨h_i, x_j⟩|: weighted by the first argument, then by the second."""
    pair.require_more_rows_than(pair.x.width, pair.y.width)
    left, correlations, right = _svd(pair.whitened)
    return _weighted(pair.x, left, correlations), _weighted(pair.y, right, correlations)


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


def _weighted(layer: Layer, variates: Tensor, correlations: Tensor) -> float:
    # With Xc = U S Vᵀ and h = U a, the projections hᵀ Xc are aᵀ S Vᵀ.
    values, directions = layer.spectrum
    weights = ((directions * values) @ variates).abs().sum(0)
    return float(weights @ correlations.clamp(max=1) / weights.sum())


MEASURE = Measure(
    pwcca,
    "PWCCA",
    "PWCCA (Morcos et al. 2018) is weighted by its first argument, as in Sarti 2020.",
)
