"""Mutual k-nearest neighbours (Huh et al. 2024)."""

import torch
from torch import Tensor

from pipeline.analyses.similarity.compute.layer import Layer, Measure, Pair, Undefined

NEIGHBOURS = 10
_ROWS_AT_ONCE = 512


def mutual_knn(pair: Pair) -> tuple[float, float]:
    """The mean share of a row's k nearest rows, by cosine, that both spaces have."""
    if pair.x.rows <= NEIGHBOURS + 1:
        raise Undefined(f"{NEIGHBOURS} neighbours need more than {NEIGHBOURS + 1} examples")
    x, y = pair.x.once(_neighbours), pair.y.once(_neighbours)
    value = int((x[:, :, None] == y[:, None, :]).sum()) / x.numel()
    return value, value


def _neighbours(layer: Layer) -> Tensor:
    """Row numbers, as (rows, k)."""
    # Repeated vectors tie, as a word's do at layer 0. Rows lie in the order of their texts, so
    # ties that went by that order would favour texts of like length in every layer.
    order = torch.randperm(layer.rows, generator=torch.Generator().manual_seed(0))
    order = order.to(layer.centred.device)
    vectors = (layer.centred + layer.mean)[order]
    lengths = vectors.norm(dim=1, keepdim=True)
    if not lengths.all():
        raise Undefined("an example is a zero vector, which has no cosine")
    vectors /= lengths
    nearest = []
    for start in range(0, layer.rows, _ROWS_AT_ONCE):
        cosines = vectors[start : start + _ROWS_AT_ONCE] @ vectors.T
        cosines.diagonal(start).fill_(-torch.inf)
        nearest.append(cosines.topk(NEIGHBOURS).indices)
    return order[torch.cat(nearest)][order.argsort()]


MEASURE = Measure(
    mutual_knn,
    "Mutual kNN",
    f"Mutual kNN (Huh et al. 2024) is the share of an example's {NEIGHBOURS} nearest neighbours, "
    "by cosine, that two layers have in common.",
)
