"""The unit of work that is kept: one kind of probe on some layers, for one condition and seed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.probing.compute.code_length import online_code_length
from pipeline.analyses.probing.compute.data import Basis, Features, Refitted, Targets, Weights
from pipeline.analyses.probing.compute.kind import Kind
from pipeline.analyses.probing.compute.solvers.convex import fit_to_train
from pipeline.analyses.probing.compute.stack import Stack
from pipeline.analyses.probing.compute.testing import Tested, fit_and_test
from pipeline.stats.splitting.splits import Splits
from pipeline.store.cache import Arrays, Cache

_WEIGHT = "weight "


class Fit(NamedTuple):
    """On the CPU. The weights read features that `mean` and `spread` have standardised."""

    weights: Weights
    mean: Tensor
    spread: Tensor
    losses: Tensor
    """On held-out rows, as (layers, seeds, rows)."""
    tested: Tested

    def arrays(self) -> Arrays:
        tensors = {_WEIGHT + name: weight for name, weight in self.weights.items()}
        tensors |= {"mean": self.mean, "spread": self.spread, "losses": self.losses}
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
            torch.from_numpy(joined("losses")),
            Tested(*map(joined, Tested._fields)),
        )


@dataclass
class Cells:
    """Those of one stack. `kept` stands for its vectors, their splits and their inner folds."""

    stack: Stack
    labels: Mapping[str, Splits[Tensor]]
    """By condition."""
    classes: int | None
    metric: str
    ranked: bool
    folds: Tensor | None
    """The inner folds, as `Targets` has them."""
    kept: Cache

    def fits(self, kind: Kind, condition: str, plain: Fit | None) -> Iterator[tuple[slice, Fit]]:
        """For each run of layers that the kind takes at once. `plain` is what it extends."""
        labels = self.labels[condition]
        targets = Targets(labels.train, labels.dev, self.classes, self.metric, self.folds)
        kinds = self._by_seed(kind)
        together = kinds[0].layers_at_once(Features(*self.stack.raw[:2]), targets)
        # Only if some fit is not kept, and then once for all seeds.
        features = cache(partial(self._features, kind, targets, plain))
        for first in range(0, len(self.stack.raw.train), together):
            part, found = slice(first, first + together), []
            for own in kinds:
                piece = self._piece(own, condition).under(self.metric, self.ranked, part)
                fit = partial(self._fit, own, features, targets, labels.test, part)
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

    def _piece(self, kind: Kind, condition: str) -> Cache:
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

    def _features(self, kind: Kind, targets: Targets, plain: Fit | None) -> Features:
        """Those of all layers, with the plain probe if the kind extends it."""
        prepared = self.stack.on(kind.basis)
        train, dev, _ = prepared.features
        features = Features(train, dev, prepared.variances)
        if not plain:
            return features
        weights = {name: weight.to(train) for name, weight in plain.weights.items()}
        if self.folds is None:
            return features._replace(plain=weights)
        # The plain probe has seen dev, which could then not judge what is added to it.
        principal = self.stack.on(Basis.PRINCIPAL)
        rotated = Features(*principal.features[:2], principal.variances)
        of_train = fit_to_train(rotated, targets, torch.tensor(plain.tested.l2[:, 0]).to(train))
        return features._replace(
            plain=principal.off_axes(of_train, slice(None)),
            refitted=Refitted(weights, plain.losses.to(train)),
        )

    def _fit(
        self,
        kind: Kind,
        features: Callable[[], Features],
        targets: Targets,
        gold: Tensor,
        part: slice,
    ) -> Arrays:
        prepared = self.stack.on(kind.basis)
        test = prepared.features.test[part], gold
        weights, losses, tested = fit_and_test(
            kind, features().of_layers(part), targets, test, self.ranked
        )
        scale = prepared.mean[part], prepared.spread[part]
        return Fit(prepared.off_axes(weights, part), *scale, losses, tested).arrays()
