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
    losses: Tensor
    dev_outputs: Tensor
    """These two are those of `HeldOut`. Only a probe that another may extend keeps its outputs."""
    tested: Tested

    def arrays(self) -> Arrays:
        tensors = {_WEIGHT + name: weight for name, weight in self.weights.items()}
        tensors |= {"mean": self.mean, "spread": self.spread}
        tensors |= {"losses": self.losses, "dev_outputs": self.dev_outputs}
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
            torch.from_numpy(joined("dev_outputs")),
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
    kept: Kept

    def fits(self, kind: Kind, condition: str, plain: Fit | None) -> Iterator[tuple[slice, Fit]]:
        """For each run of layers that the kind takes at once. `plain` is what it extends."""
        labels = self.labels[condition]
        targets = Targets(labels.train, labels.dev, self.classes, self.metric, self.folds)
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
        features = Features(x.train, x.dev, prepared.variances)
        if plain:
            start = {name: weight.to(x.train) for name, weight in plain.weights.items()}
            plain_dev = None if self.folds is None else plain.dev_outputs.to(x.train)
            features = features._replace(plain=start, plain_dev=plain_dev)
        test = x.test[part], gold
        weights, held_out, tested = fit_and_test(
            kind, features.of_layers(part), targets, test, self.ranked
        )
        losses, dev_outputs = held_out
        if plain and self.folds is not None:
            losses = _carried_over(plain.losses[part], losses.cpu())
            tested = tested._replace(dev_scores=-losses.mean(-1, keepdim=True).numpy())
        if not kind.is_plain or self.folds is None:
            dev_outputs = dev_outputs[..., :0]
        scale = prepared.mean[part], prepared.spread[part]
        return Fit(prepared.off_axes(weights, part), *scale, losses, dev_outputs, tested).arrays()


def _carried_over(plain: Tensor, on_dev: Tensor) -> Tensor:
    """The plain probe's cross-validated losses, less what its extension gains on dev.

    An extension that gains nothing then has the plain probe's layer, and not that of a small dev.

    Args:
        plain: As (layers, 1, rows of train and then dev).
        on_dev: The extension's losses, as (layers, seeds, dev rows).
    """
    dev_rows = on_dev.shape[2]
    gain = (plain[..., -dev_rows:] - on_dev).mean(-1, keepdim=True)
    return plain - gain
