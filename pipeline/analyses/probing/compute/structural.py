"""The structural probes (Hewitt and Manning 2019).

A rank-k projection B is trained with an L1 loss so that ‖B(h_i - h_j)‖² is the distance between
two words in the tree, or so that ‖B h_i‖² is a word's depth. Whenever an epoch gains little on
dev, the learning rate is cut to a tenth, and the third such epoch ends the training.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.probing.compute.solvers.fused import FusedAdam
from pipeline.analyses.probing.compute.stack import standardise_in_place
from pipeline.stats.splitting.splits import Splits

MAX_EPOCHS = 40
_BATCH_SENTENCES = 20
_LEARNING_RATE = 1e-3
_MAX_RATE_CUTS = 2
# An epoch gains little if its dev loss is above this share of the best so far.
_PROGRESS = 0.995


class Parse(NamedTuple):
    """One sentence's words, and what its tree says of them."""

    rows: NDArray
    """The words' rows among the features."""
    gold: NDArray
    """Distances (words, words), or depths (words,)."""


class StructuralFit(NamedTuple):
    """One seed's probe on one layer."""

    dev: list[NDArray]
    test: list[NDArray]
    """Each sentence's predictions, in the shape of its `Parse.gold`."""
    converged: bool
    projection: Tensor
    """As (width, rank)."""
    shift: Tensor
    """As (rank,). It is added to the projected vectors before depth is measured."""


class _Batch(NamedTuple):
    """Sentences of one length."""

    sentences: list[int]
    """Their places in their split."""
    vectors: Tensor
    """As (sentences, words, width)."""
    gold: Tensor


def fit_structural(
    vectors: Tensor, parses: Splits[list[Parse]], rank: int, seeds: Sequence[int]
) -> tuple[list[StructuralFit], Tensor, Tensor]:
    """Fit a probe for each seed to one layer's word vectors (words, width).

    Returns:
        The fits, and the mean and spread (width,) of train, which standardise what they read.
    """
    train_rows = torch.from_numpy(np.concatenate([parse.rows for parse in parses.train]))
    spread, mean = torch.std_mean(vectors[train_rows], dim=0)
    vectors = standardise_in_place(vectors.clone(), mean, spread)
    batches = Splits(*(_make_batches(vectors, split) for split in parses))
    rank = min(rank, vectors.shape[1])
    return [_fit(batches, rank, seed) for seed in seeds], mean, spread


def _make_batches(vectors: Tensor, parses: Sequence[Parse]) -> list[_Batch]:
    """Put sentences of one length together, so that nothing is padded."""
    by_length: dict[int, list[int]] = defaultdict(list)
    for index, parse in enumerate(parses):
        by_length[len(parse.rows)].append(index)
    batches = []
    for same_length in by_length.values():
        for start in range(0, len(same_length), _BATCH_SENTENCES):
            sentences = same_length[start : start + _BATCH_SENTENCES]
            rows = torch.from_numpy(np.stack([parses[index].rows for index in sentences]))
            gold = torch.from_numpy(np.stack([parses[index].gold for index in sentences]))
            batches.append(_Batch(sentences, vectors[rows], gold.to(vectors)))
    return batches


def _predict(batch: _Batch, projection: Tensor, shift: Tensor) -> Tensor:
    """Return squared depths or squared distances, in the shape of `batch.gold`."""
    points = batch.vectors.flatten(0, 1)[None] @ projection[None]
    points = points.view(*batch.vectors.shape[:2], -1)
    if batch.gold.dim() == 2:
        # Standardising moved the origin, from which depth is measured, so the origin is learned.
        return (points + shift).square().sum(-1)
    norms = points.square().sum(-1)
    return norms[:, :, None] + norms[:, None, :] - 2 * points @ points.mT


def _loss(batch: _Batch, projection: Tensor, shift: Tensor) -> Tensor:
    """Sum the sentences' mean absolute errors, so that each weighs the same in any batch."""
    errors = (_predict(batch, projection, shift) - batch.gold).abs()
    return errors.flatten(1).mean(1).sum()


def _fit(batches: Splits[list[_Batch]], rank: int, seed: int) -> StructuralFit:
    """Train one probe, and keep the weights of the epoch that did best on dev."""
    generator = torch.Generator().manual_seed(seed)
    example = batches.train[0].vectors
    width = example.shape[-1]
    start = torch.randn(width, rank, generator=generator) / (width * rank) ** 0.5
    weights = [start.to(example).requires_grad_(), example.new_zeros(rank).requires_grad_()]
    optimiser = FusedAdam(weights, _LEARNING_RATE)

    best_weights = [weight.detach().clone() for weight in weights]
    best_loss = np.inf
    rate_cuts = 0
    for _ in range(MAX_EPOCHS):
        for index in torch.randperm(len(batches.train), generator=generator).tolist():
            loss = _loss(batches.train[index], *weights) / _BATCH_SENTENCES
            optimiser.step(torch.autograd.grad(loss, weights, materialize_grads=True))
        with torch.no_grad():
            dev_loss = float(sum(_loss(batch, *weights) for batch in batches.dev))
        if dev_loss > _PROGRESS * best_loss:
            rate_cuts += 1
            optimiser.rate /= 10
        if dev_loss < best_loss:
            best_weights = [weight.detach().clone() for weight in weights]
            best_loss = dev_loss
        if rate_cuts > _MAX_RATE_CUTS:
            break

    projection, shift = best_weights
    return StructuralFit(
        dev=_predict_split(batches.dev, projection, shift),
        test=_predict_split(batches.test, projection, shift),
        converged=rate_cuts > _MAX_RATE_CUTS,
        projection=projection,
        shift=shift,
    )


def _predict_split(batches: Sequence[_Batch], projection: Tensor, shift: Tensor) -> list[NDArray]:
    """Return each sentence's predictions, in the split's own order."""
    by_sentence: dict[int, NDArray] = {}
    for batch in batches:
        predictions = _predict(batch, projection, shift).cpu().numpy()
        by_sentence.update(zip(batch.sentences, predictions, strict=True))
    return [by_sentence[index] for index in range(len(by_sentence))]
