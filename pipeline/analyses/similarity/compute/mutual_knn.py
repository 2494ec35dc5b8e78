"""Mutual k-nearest neighbours (Huh et al. 2024)."""

import torch
from torch import Tensor

from pipeline.analyses.similarity.compute.layer import Layer, Measure, Pair, Undefined

NEIGHBOURS = 10
_ROWS_AT_ONCE = 512


def mutual_knn(pair: Pair) -> tuple[float, float]:
    """Computes the mean share of an example's k nearest neighbours that both layers have."""
    if pair.x.rows <= NEIGHBOURS + 1:
        raise Undefined(f"{NEIGHBOURS} neighbours need more than {NEIGHBOURS + 1} examples")
    x_neighbours = pair.x.once(_nearest_neighbours)
    y_neighbours = pair.y.once(_nearest_neighbours)
    is_shared = x_neighbours[:, :, None] == y_neighbours[:, None, :]
    value = int(is_shared.sum()) / x_neighbours.numel()
    return value, value


def _nearest_neighbours(layer: Layer) -> Tensor:
    """Finds the indices of each row's k nearest other rows by cosine, as (rows, k)."""
    # Repeated vectors tie, as a word's do at layer 0. Rows lie in the order of their texts, so
    # breaking ties by that order would favour texts of like length in every layer. A fixed shuffle
    # breaks them instead.
    order = torch.randperm(layer.rows, generator=torch.Generator().manual_seed(0))
    order = order.to(layer.centred.device)
    vectors = (layer.centred + layer.mean)[order]
    lengths = vectors.norm(dim=1, keepdim=True)
    if not lengths.all():
        raise Undefined("an example is a zero vector, which has no cosine")
    vectors /= lengths

    batches = []
    for start in range(0, layer.rows, _ROWS_AT_ONCE):
        cosines = vectors[start : start + _ROWS_AT_ONCE] @ vectors.T
        # A row is not its own neighbour.
        cosines.diagonal(start).fill_(-torch.inf)
        batches.append(cosines.topk(NEIGHBOURS).indices)

    # Undo the shuffle, first in the neighbours' indices and then in the order of the rows.
    neighbours = order[torch.cat(batches)]
    return neighbours[order.argsort()]


MEASURE = Measure(
    compute=mutual_knn,
    title="Mutual kNN",
    description=(
        f"Mutual kNN (Huh et al. 2024) is the share of an example's {NEIGHBOURS} nearest "
        "neighbours, by cosine, that two layers have in common."
    ),
)
