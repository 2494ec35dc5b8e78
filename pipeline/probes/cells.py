"""The unit of work that is kept: one kind of probe on some layers, for one condition and seed."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.evaluation.splits import Splits
from pipeline.probes.code_length import online_code_length
from pipeline.probes.data import Features, Targets, Weights
from pipeline.probes.kind import Kind
from pipeline.probes.stack import Stack
from pipeline.probes.testing import Tested, fit_and_test
from pipeline.store.kept import Arrays, Kept

_WEIGHT = "weight "


class Fit(NamedTuple):
    """On the CPU. The weights read features that `mean` and `spread` have standardised."""

    weights: Weights
    mean: Tensor
    spread: Tensor
    tested: Tested

    def arrays(self) -> Arrays:
        tensors = {_WEIGHT + name: weight for name, weight in self.weights.items()}
        tensors |= {"mean": self.mean, "spread": self.spread}
        arrays = {
            name: tensor.detach().contiguous().cpu().numpy() for name, tensor in tensors.items()
        }
        return arrays | self.tested._asdict()

    @classmethod
    def over_seeds(cls, parts: Sequence[Arrays]) -> Self:
        def joined(name: str) -> NDArray:
            return np.concatenate([part[name] for part in parts], 1)

        names = (name for name in parts[0] if name.startswith(_WEIGHT))
        return cls(
            {name.removeprefix(_WEIGHT): torch.from_numpy(joined(name)) for name in names},
            torch.from_numpy(parts[0]["mean"]),
            torch.from_numpy(parts[0]["spread"]),
            Tested(*map(joined, Tested._fields)),
        )


@dataclass
class Cells:
    """Those of one stack. `kept` stands for its vectors and their splits."""

    stack: Stack
    labels: Mapping[str, Splits[Tensor]]
    """By condition."""
    classes: int | None
    metric: str
    ranked: bool
    kept: Kept

    def fits(self, kind: Kind, condition: str, plain: Fit | None) -> Iterator[tuple[slice, Fit]]:
        """For each run of layers that the kind takes at once. `plain` is what it extends."""
        labels = self.labels[condition]
        targets = Targets(labels.train, labels.dev, self.classes, self.metric)
        kinds = self._by_seed(kind)
        together = kinds[0].layers_at_once(Features(*self.stack.raw[:2]), targets)
        for first in range(0, len(self.stack.raw.train), together):
            part, found = slice(first, first + together), []
            for own in kinds:
                piece = self._piece(own, condition).under(self.metric, self.ranked, part)
                fit = partial(self._fit, own, targets, labels.test, part, plain)
                count = len(self.stack.raw.train[part]) * len(own.seeds)
                found.append(piece.get(fit, "probes", count))
            yield part, Fit.over_seeds(found)

    def code_length(self, kind: Kind) -> NDArray:
        def compute() -> Arrays:
            prepared = self.stack.on(kind.basis)
            return {
                "bits": online_code_length(kind, prepared, self.labels["task"], self.classes or 0)
            }

        piece = self._piece(kind, "task").under("code length", kind.settings.seeds[0])
        return piece.get(compute, "code lengths", len(self.stack.raw.train))["bits"]

    def _piece(self, kind: Kind, condition: str) -> Kept:
        labels = (part.cpu().numpy() for part in self.labels[condition])
        return self.kept.under(kind.key, kind.decided_by(), kind.seeds, self.classes, *labels)

    def _by_seed(self, kind: Kind) -> list[Kind]:
        """A GPU would idle on one seed at a time."""
        if not self.stack.raw.train.is_cpu or kind.settings.adam.shared_batches:
            return [kind]
        kinds = [copy(kind) for _ in kind.seeds]
        for own, seed in zip(kinds, kind.seeds, strict=True):
            own.seeds = [seed]
        return kinds

    def _fit(
        self, kind: Kind, targets: Targets, gold: Tensor, part: slice, plain: Fit | None
    ) -> Arrays:
        prepared = self.stack.on(kind.basis)
        x = prepared.features
        start = plain and {name: weight.to(x.train) for name, weight in plain.weights.items()}
        features = Features(x.train, x.dev, prepared.variances, start).of_layers(part)
        weights, tested = fit_and_test(kind, features, targets, (x.test[part], gold), self.ranked)
        scale = prepared.mean[part], prepared.spread[part]
        return Fit(prepared.off_axes(weights, part), *scale, tested).arrays()
