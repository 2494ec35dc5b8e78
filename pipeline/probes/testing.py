"""Fitting one kind of probe, and reading its answers on rows that it never saw."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.evaluation.splits import Splits
from pipeline.probes.data import Features, Targets, Weights
from pipeline.probes.kind import Kind

_ROWS_AT_ONCE = 1024


class Tested(NamedTuple):
    """Arrays of shape (layers, seeds), with test examples as a further axis where they apply."""

    predicted: NDArray
    bits: NDArray
    dev_score: NDArray
    l2: NDArray
    converged: NDArray

    @classmethod
    def over_layers(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def over_folds(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.predicted for part in parts], -1),
            np.concatenate([part.bits for part in parts], -1),
            np.mean([part.dev_score for part in parts], 0),
            np.median([part.l2 for part in parts], 0),
            np.all([part.converged for part in parts], 0),
        )


def fit_and_test(
    kind: Kind,
    x: Splits[Tensor],
    variances: Tensor | None,
    labels: Splits[Tensor],
    classes: int | None,
) -> Iterator[tuple[slice, Weights, Tested]]:
    """For each run of layers that the kind takes at once: which they are, and what came of them."""
    targets = Targets(labels.train, labels.dev, classes)
    together = kind.layers_at_once(Features(x.train, x.dev), targets)
    for first in range(0, len(x.train), together):
        part = slice(first, first + together)
        features = Features(
            x.train[part], x.dev[part], None if variances is None else variances[part]
        )
        weights, l2, converged = kind.fit(features, targets)
        with torch.no_grad():
            dev = _outputs(kind, weights, features.dev, labels.dev)
            scores = torch.stack([targets.score(*block).sum(-1) for block in dev])
            dev_score = scores.sum(0) / len(labels.dev)
            test = _outputs(kind, weights, x.test[part], labels.test)
            answers = [targets.answers(*block) for block in test]
        predicted, bits = (torch.cat(blocks, -1) for blocks in zip(*answers, strict=True))
        facts = (torch.as_tensor(fact).expand(dev_score.shape) for fact in (l2, converged))
        tensors = (predicted, bits, dev_score, *facts)
        yield part, weights, Tested(*(tensor.cpu().numpy() for tensor in tensors))


def _outputs(
    kind: Kind, weights: Weights, x: Tensor, gold: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    for block, values in zip(x.split(_ROWS_AT_ONCE, 1), gold.split(_ROWS_AT_ONCE), strict=True):
        yield kind.outputs(weights, block), values
