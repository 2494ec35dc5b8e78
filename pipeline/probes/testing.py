"""Fitting one kind of probe, and reading its answers on rows that it never saw."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.probes.choosing import dev_score, log_odds
from pipeline.probes.data import Features, Targets, Weights
from pipeline.probes.kind import Kind

_ROWS_AT_ONCE = 1024


class Tested(NamedTuple):
    """Each array begins with the axes (layers, seeds)."""

    predicted: NDArray
    bits: NDArray
    """These two go on by test example."""
    odds: NDArray
    """By test example and class, or with no class if they were not asked for."""
    dev_scores: NDArray
    """By fold."""
    l2: NDArray
    converged: NDArray

    @classmethod
    def over_layers(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def over_folds(cls, parts: Sequence[Self]) -> Self:
        *answers, l2, converged = zip(*parts, strict=True)
        joined = (np.concatenate(arrays, 2) for arrays in answers)
        return cls._make([*joined, np.median(l2, 0), np.all(converged, 0)])


def fit_and_test(
    kind: Kind, x: Features, targets: Targets, test: tuple[Tensor, Tensor], ranked: bool = False
) -> tuple[Weights, Tested]:
    """`test` holds features and labels. `ranked` asks for the log-odds that AUROC needs."""
    weights, l2, converged = kind.fit(x, targets)
    with torch.no_grad():
        dev = dev_score(targets, _outputs(kind, weights, x.dev, targets.dev))
        answers = [
            (
                *targets.answers(outputs, gold),
                log_odds(outputs) if ranked else outputs[..., :0].clone(),
            )
            for outputs, gold in _outputs(kind, weights, *test)
        ]
    joined = (torch.cat(blocks, 2) for blocks in zip(*answers, strict=True))
    facts = (torch.as_tensor(fact).expand(dev.shape) for fact in (l2, converged))
    return weights, Tested(*(tensor.cpu().numpy() for tensor in (*joined, dev[..., None], *facts)))


def _outputs(
    kind: Kind, weights: Weights, x: Tensor, gold: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    for block, values in zip(x.split(_ROWS_AT_ONCE, 1), gold.split(_ROWS_AT_ONCE), strict=True):
        yield kind.outputs(weights, block), values
