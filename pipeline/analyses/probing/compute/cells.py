"""Fitting probes through the cache.

The unit of work that is cached is a cell: one kind of probe on some layers, for one condition and
one seed. Its key holds all that decides it, so a later run fits only the cells that are new.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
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
from pipeline.registry import loaded_code_digest
from pipeline.stats.splitting.splits import Splits
from pipeline.store.cache import Arrays, Cache

_WEIGHT_PREFIX = "weight "


class Fit(NamedTuple):
    """The probes of some layers, with their results."""

    weights: Weights
    """They read features that `mean` and `spread` have standardised."""
    mean: Tensor
    spread: Tensor
    losses: Tensor
    """On held-out rows, as (layers, seeds, rows)."""
    held_out_odds: Tensor
    """As `Solution` has them."""
    tested: Tested

    def to_arrays(self) -> Arrays:
        """Flatten it into named arrays, for the cache."""
        tensors = {_WEIGHT_PREFIX + name: weight for name, weight in self.weights.items()}
        tensors |= {"mean": self.mean, "spread": self.spread, "losses": self.losses}
        tensors["held_out_odds"] = self.held_out_odds
        arrays = {}
        for name, tensor in tensors.items():
            arrays[name] = tensor.detach().contiguous().cpu().numpy()
        return arrays | self.tested._asdict()

    @classmethod
    def over_seeds(cls, cells: Sequence[Arrays]) -> Self:
        """Join the arrays of several seeds into one fit, on the CPU."""

        def join(name: str) -> NDArray:
            """Join one array along the axis of seeds."""
            return np.concatenate([cell[name] for cell in cells], 1)

        weights = {}
        for name in cells[0]:
            if name.startswith(_WEIGHT_PREFIX):
                weights[name.removeprefix(_WEIGHT_PREFIX)] = torch.from_numpy(join(name))
        return cls(
            weights=weights,
            mean=torch.from_numpy(cells[0]["mean"]),
            spread=torch.from_numpy(cells[0]["spread"]),
            losses=torch.from_numpy(join("losses")),
            held_out_odds=torch.from_numpy(join("held_out_odds")),
            tested=Tested(*(join(name) for name in Tested._fields)),
        )


@dataclass
class Cells:
    """The cells of one stack of layers."""

    stack: Stack
    labels: Mapping[str, Splits[Tensor]]
    """By condition."""
    classes: int | None
    metric: str
    ranked: bool
    """Whether the answers need their log-odds."""
    folds: Tensor | None
    """The inner folds, as `Targets` has them."""
    cache: Cache
    """Its key already stands for the stack's vectors, their splits and their inner folds."""
    positive: int | None = None

    def targets(self, condition: str) -> Targets:
        """Return what a probe may know of a condition's labels."""
        labels = self.labels[condition]
        is_joint = labels.train.dim() == 2
        return Targets(
            labels.train, labels.dev, self.classes, self.metric, self.folds, self.positive, is_joint
        )

    def fits(self, kind: Kind, condition: str, plain: Fit | None) -> Iterator[tuple[slice, Fit]]:
        """Fit a kind to every layer, or read it from the cache.

        Args:
            kind: What to fit.
            condition: Which labels to fit it to.
            plain: The plain probe, if the kind extends it.

        Yields:
            Each run of layers that the kind takes at once, as a slice of the stack, and its fit.
        """
        labels = self.labels[condition]
        raw = self.stack.raw
        targets = self.targets(condition)
        seed_kinds = self._split_by_seed(kind)
        run_length = seed_kinds[0].layers_at_once(Features(raw.train, raw.dev), targets)
        # The features are prepared only if some cell is not cached, and then once for all seeds.
        get_features = functools.cache(functools.partial(self._features, kind, targets, plain))
        for first in range(0, len(raw.train), run_length):
            layers = slice(first, first + run_length)
            cells = []
            for seed_kind in seed_kinds:
                cache = self.cache_of(seed_kind, condition).under(self.metric, self.ranked, layers)
                fit = functools.partial(
                    self._fit, seed_kind, get_features, targets, labels.test, layers
                )
                probe_count = len(raw.train[layers]) * len(seed_kind.seeds)
                cells.append(cache.get(fit, "probes", probe_count))
            yield layers, Fit.over_seeds(cells)

    def code_length(self, kind: Kind) -> NDArray:
        """Return the online code length of the task's labels in bits, as (layers,)."""

        def compute() -> Arrays:
            """Compute what the cache lacks."""
            prepared = self.stack.on_basis(kind.basis)
            bits = online_code_length(kind, prepared, self.labels["task"], self.classes or 0)
            return {"bits": bits}

        cache = self.cache_of(kind, "task").under("code length", kind.settings.seeds[0])
        return cache.get(compute, "code lengths", len(self.stack.raw.train))["bits"]

    def cache_of(self, kind: Kind, condition: str) -> Cache:
        """Add the kind, the source of a user's kind, and the labels to the cache's key."""
        labels = [split.cpu().numpy() for split in self.labels[condition]]
        user_code = loaded_code_digest(kind.key)
        if user_code:
            # No built-in kind of this cache reads the positive class, but a user's may.
            user_code += str(self.positive)
        return self.cache.under(
            kind.key, user_code, kind.decided_by(), kind.seeds, self.classes, *labels
        )

    def _split_by_seed(self, kind: Kind) -> list[Kind]:
        """Make a copy of the kind for each seed, so that each seed's fit can be reused alone.

        Seeds stay together if they share their batches, and on a GPU, which one seed leaves idle.
        """
        if not self.stack.raw.train.is_cpu or kind.settings.adam.shared_batches:
            return [kind]
        seed_kinds = []
        for seed in kind.seeds:
            seed_kind = copy(kind)
            seed_kind.seeds = [seed]
            seed_kinds.append(seed_kind)
        return seed_kinds

    def _features(self, kind: Kind, targets: Targets, plain: Fit | None) -> Features:
        """Prepare the features of all layers, with the plain probe if the kind extends it."""
        features = self.train_and_dev(kind.basis)
        if plain is None:
            return features
        train = features.train
        weights = {name: weight.to(train) for name, weight in plain.weights.items()}
        if self.folds is None:
            return features._replace(plain=weights)
        # The plain probe has seen dev, which could then not judge what is added to it.
        penalties = torch.tensor(plain.tested.l2[:, 0]).to(train)
        train_weights = fit_to_train(self.train_and_dev(Basis.PRINCIPAL), targets, penalties)
        return features._replace(
            plain=self.stack.on_basis(Basis.PRINCIPAL).unrotate(train_weights, slice(None)),
            refitted=Refitted(weights, plain.losses.to(train), plain.held_out_odds.to(train)),
        )

    def train_and_dev(self, basis: Basis) -> Features:
        """Return what a probe may see of the stack."""
        prepared = self.stack.on_basis(basis)
        return Features(prepared.features.train, prepared.features.dev, prepared.variances)

    def _fit(
        self,
        kind: Kind,
        get_features: Callable[[], Features],
        targets: Targets,
        test_labels: Tensor,
        layers: slice,
    ) -> Arrays:
        """Compute one cell."""
        prepared = self.stack.on_basis(kind.basis)
        features = get_features().of_layers(layers)
        test_features = prepared.features.test[layers]
        result = fit_and_test(kind, features, targets, test_features, test_labels, self.ranked)
        fit = Fit(
            weights=prepared.unrotate(result.weights, layers),
            mean=prepared.mean[layers],
            spread=prepared.spread[layers],
            losses=result.losses,
            held_out_odds=result.held_out_odds,
            tested=result.tested,
        )
        return fit.to_arrays()
