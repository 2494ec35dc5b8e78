"""Procrustes similarity: how well one layer, rotated and scaled, fits the other."""

import torch

from pipeline.analyses.similarity.compute.layer import Measure, Pair


def procrustes(pair: Pair) -> tuple[float, float]:
    """Computes the nuclear norm of Xcᵀ Yc, over the Frobenius norms of Xc and Yc."""
    nuclear_norm = torch.linalg.svdvals(pair.cross).sum()
    frobenius_norms = (pair.x.row_energy.sum() * pair.y.row_energy.sum()).sqrt()
    value = min(1.0, float(nuclear_norm / frobenius_norms))
    return value, value


MEASURE = Measure(
    compute=procrustes,
    title="Procrustes",
    description=(
        "Procrustes similarity is the cosine between two centred layers under their best rotation."
    ),
)
