"""Procrustes similarity: how well one layer, rotated and scaled, fits the other."""

import torch

from pipeline.analyses.similarity.compute.layer import Measure, Pair


def procrustes(pair: Pair) -> tuple[float, float]:
    """The nuclear norm of Xcᵀ Yc, over the Frobenius norms of Xc and Yc."""
    norms = (pair.x.row_energy.sum() * pair.y.row_energy.sum()).sqrt()
    value = min(1.0, float(torch.linalg.svdvals(pair.cross).sum() / norms))
    return value, value


MEASURE = Measure(
    procrustes,
    "Procrustes",
    "Procrustes similarity is the cosine between two centred layers under their best rotation.",
)
