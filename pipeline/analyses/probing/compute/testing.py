"""Fitting one kind of probe, and reading its answers on rows that it never saw."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.probing.compute.data import Features, Targets, Weights
from pipeline.analyses.probing.compute.kind import Kind
from pipeline.analyses.probing.compute.solvers.temperature import best_multiple, tempered

_ROWS_AT_ONCE = 1024


class Tested(NamedTuple):
    """Each array begins with the axes (layers, seeds)."""

    predicted: NDArray
    bits: NDArray
    """These two go on by test example."""
    odds: NDArray
    """By test example and class, or with no class if they were not asked for."""
    dev_scores: NDArray
    """By fold, the mean held-out loss, negated so that the best layer's is the highest."""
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
) -> tuple[Weights, Tensor, Tested]:
    """`test` holds features and labels. `ranked` asks for the log-odds that AUROC needs.

    Returns the weights, the held-out losses (layers, seeds, rows), and the answers.
    """
    weights, l2, converged, losses = kind.fit(x, targets)
    with torch.no_grad():
        if losses is None:
            losses = _on_dev(kind, weights, x, targets)
        answers = [
            (
                *targets.answers(outputs, gold),
                log_odds(outputs) if ranked else outputs[..., :0].clone(),
            )
            for outputs, gold in _outputs(kind, weights, *test)
        ]
    joined = (torch.cat(blocks, 2) for blocks in zip(*answers, strict=True))
    dev_scores = -losses.mean(-1, keepdim=True)
    facts = (torch.as_tensor(fact).expand(dev_scores.shape[:2]) for fact in (l2, converged))
    tested = Tested(*(tensor.cpu().numpy() for tensor in (*joined, dev_scores, *facts)))
    return weights, losses, tested


def _on_dev(kind: Kind, weights: Weights, x: Features, targets: Targets) -> Tensor:
    """For a kind that is not cross-validated. Its losses are dev's alone."""
    outputs = torch.cat([block for block, _ in _outputs(kind, weights, x.dev, targets.dev)], 2)
    if targets.classes:
        outputs = tempered(outputs, best_multiple(outputs, targets.dev, targets)[1], targets)
    return targets.held_out_loss(outputs, targets.dev)


def log_odds(logits: Tensor) -> Tensor:
    """Of each class. They rank examples as probabilities do, which round to 1 far sooner."""
    top, first = logits.max(-1, keepdim=True)
    shifted = logits - top
    others = shifted.scatter(-1, first, -torch.inf).logsumexp(-1, keepdim=True)
    rest = (1 + others.exp() - shifted.exp()).clamp_min(1).log()
    return (shifted - rest).scatter(-1, first, -others)


def _outputs(
    kind: Kind, weights: Weights, x: Tensor, gold: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    for block, values in zip(x.split(_ROWS_AT_ONCE, 1), gold.split(_ROWS_AT_ONCE), strict=True):
        yield kind.outputs(weights, block), values
