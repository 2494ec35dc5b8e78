"""The singular value decomposition of a centred layer, from which every kind of CCA starts.

It is taken from the eigenvectors of Xcᵀ Xc. Directions that hold only rounding error are dropped,
because CCA gives every direction the same weight, however little variance it has.
"""

from typing import NamedTuple

import torch
from torch import Tensor

# Directions with a smaller share of the top variance are rounding error, such as the one that
# layer norm removes.
_RANK_TOLERANCE = 1e-12


class Decomposition(NamedTuple):
    """Xc = U S Vᵀ, with the largest singular value first."""

    basis: Tensor
    """U, as (rows, rank)."""
    values: Tensor
    """The diagonal of S, as (rank,)."""
    loadings: Tensor
    """V S, as (width, rank)."""


def decompose(centred: Tensor, rounding_scatter: Tensor, dtype: torch.dtype) -> Decomposition:
    """Decomposes a layer, without the directions that are only rounding error.

    Args:
        centred: Xc, as (rows, width).
        rounding_scatter: For each neuron, the sum of squares that rounding could account for.
        dtype: That of the basis and the loadings. The singular values keep that of `centred`.
    """
    variances, directions = torch.linalg.eigh(centred.T @ centred)
    rounding_variances = rounding_scatter @ directions.square()
    is_signal = variances > rounding_variances.clamp_min(_RANK_TOLERANCE * variances[-1])
    # The eigenvalues ascend. The largest direction always stays, so that the rank is never 0.
    is_signal[-1] = True
    values = variances[is_signal].sqrt().flip(0)
    directions = directions[:, is_signal].flip(1)
    basis = centred @ (directions / values)
    loadings = directions * values
    return Decomposition(basis.to(dtype), values, loadings.to(dtype))
