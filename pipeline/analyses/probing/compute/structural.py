"""The structural probes (Hewitt and Manning 2019).

A rank-k projection B is trained with an L1 loss so that ‖B(h_i - h_j)‖² is the distance between
two words in the tree, or so that ‖B h_i‖² is a word's depth.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.probing.compute.solvers.fused import FusedAdam
from pipeline.analyses.probing.compute.stack import standardised
from pipeline.stats.splitting.splits import Splits

MAX_EPOCHS = 40
_BATCH_SENTENCES = 20
_RATE = 1e-3
_RATE_CUTS = 2
_PROGRESS = 0.995


class Parse(NamedTuple):
    rows: NDArray
    """The words' rows among the features."""
    gold: NDArray
    """Distances (words, words), or depths (words,)."""


class StructuralFit(NamedTuple):
    dev: list[NDArray]
    test: list[NDArray]
    converged: bool
    projection: Tensor
    """(width, rank)."""
    shift: Tensor


class _Batch(NamedTuple):
    members: list[int]
    vectors: Tensor
    gold: Tensor


def fit_structural(
    vectors: Tensor, parses: Splits[list[Parse]], rank: int, seeds: Sequence[int]
) -> tuple[list[StructuralFit], Tensor, Tensor]:
    """One fit a seed on one layer's word vectors, and train's mean and spread."""
    train_rows = torch.from_numpy(np.concatenate([parse.rows for parse in parses.train]))
    spread, mean = torch.std_mean(vectors[train_rows], dim=0)
    vectors = standardised(vectors.clone(), mean, spread)
    batches = Splits(*(_batches(vectors, part) for part in parses))
    return [_fit(batches, min(rank, vectors.shape[1]), seed) for seed in seeds], mean, spread


def _batches(vectors: Tensor, parses: Sequence[Parse]) -> list[_Batch]:
    """Sentences of one length go together, so nothing is padded."""
    by_length: dict[int, list[int]] = defaultdict(list)
    for index, parse in enumerate(parses):
        by_length[len(parse.rows)].append(index)
    batches = []
    for members in by_length.values():
        for start in range(0, len(members), _BATCH_SENTENCES):
            chosen = members[start : start + _BATCH_SENTENCES]
            rows = torch.from_numpy(np.stack([parses[index].rows for index in chosen]))
            gold = torch.from_numpy(np.stack([parses[index].gold for index in chosen]))
            batches.append(_Batch(chosen, vectors[rows], gold.to(vectors)))
    return batches


def _predict(batch: _Batch, projection: Tensor, shift: Tensor) -> Tensor:
    points = batch.vectors.flatten(0, 1)[None] @ projection[None]
    points = points.view(*batch.vectors.shape[:2], -1)
    if batch.gold.dim() == 2:
        # Standardising moved the origin, from which depth is measured, so it is learned.
        return (points + shift).square().sum(-1)
    norms = points.square().sum(-1)
    return norms[:, :, None] + norms[:, None, :] - 2 * points @ points.mT


def _loss(batch: _Batch, projection: Tensor, shift: Tensor) -> Tensor:
    """Summed over sentences, so that each weighs the same whatever its batch."""
    return (_predict(batch, projection, shift) - batch.gold).abs().flatten(1).mean(1).sum()


def _fit(batches: Splits[list[_Batch]], rank: int, seed: int) -> StructuralFit:
    generator = torch.Generator().manual_seed(seed)
    example = batches.train[0].vectors
    width = example.shape[-1]
    start = torch.randn(width, rank, generator=generator) / (width * rank) ** 0.5
    weights = [start.to(example).requires_grad_(), example.new_zeros(rank).requires_grad_()]
    optimiser = FusedAdam(weights, _RATE)
    best, best_loss, cuts = [weight.detach().clone() for weight in weights], np.inf, 0
    for _ in range(MAX_EPOCHS):
        for index in torch.randperm(len(batches.train), generator=generator).tolist():
            mean = _loss(batches.train[index], *weights) / _BATCH_SENTENCES
            optimiser.step(torch.autograd.grad(mean, weights, materialize_grads=True))
        with torch.no_grad():
            loss = float(sum(_loss(batch, *weights) for batch in batches.dev))
        if loss > _PROGRESS * best_loss:
            cuts += 1
            optimiser.rate /= 10
        if loss < best_loss:
            best, best_loss = [weight.detach().clone() for weight in weights], loss
        if cuts > _RATE_CUTS:
            break

    def predictions(part: list[_Batch]) -> list[NDArray]:
        found: dict[int, NDArray] = {}
        for batch in part:
            found.update(zip(batch.members, _predict(batch, *best).cpu().numpy(), strict=True))
        return [found[index] for index in range(len(found))]

    converged = cuts > _RATE_CUTS
    return StructuralFit(predictions(batches.dev), predictions(batches.test), converged, *best)
