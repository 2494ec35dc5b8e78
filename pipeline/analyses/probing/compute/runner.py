"""One task through every kind of probe, layer, seed and fold.

The work nests in this order:

    round       One division of the rows into train, dev and test. Each fold has one.
    stack       As many layers as fit in memory, or on a CPU one layer for each core.
    kind        The plain probe comes first, since others may extend it.
    condition   The task's labels, and perhaps the control's.
    cell        One seed on a run of layers, which `cells.py` fits or reads from the cache. A token
                probe's cells are those of `tokens/cells.py`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.probing.compute.cells import Cells, Fit
from pipeline.analyses.probing.compute.choosing import choice_shares
from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.compute.header import ProbeHeader
from pipeline.analyses.probing.compute.keeper import Keeper
from pipeline.analyses.probing.compute.kind import Kind, chosen_kinds
from pipeline.analyses.probing.compute.negatives import Negatives, with_threshold
from pipeline.analyses.probing.compute.spreading import CPU_FLOATS, across_cores, denormals_flushed
from pipeline.analyses.probing.compute.stack import Stack
from pipeline.analyses.probing.compute.testing import Tested
from pipeline.analyses.probing.compute.tokens.cells import TokenCells
from pipeline.analyses.probing.compute.tokens.kinds import TokenKind
from pipeline.analyses.probing.compute.user_kinds import UserKind
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.errors import InputError
from pipeline.registry import short_name
from pipeline.runtime.device import is_gpu, within_memory
from pipeline.runtime.forking import map_in_order
from pipeline.stats.splitting.folds import inner_folds
from pipeline.stats.splitting.splits import Splits
from pipeline.store.cache import NO_CACHE, Cache
from pipeline.vectors.source import Vectors
from pipeline.vectors.token_vectors import NEEDS_TOKENS

# How many numbers a stack's features may hold on a GPU.
_GPU_FLOATS = 400_000_000


class TaskResult(NamedTuple):
    """What every probe answered for a task's test examples."""

    rows: NDArray
    """The examples that were tested, in the order of the answers."""
    tested: dict[tuple[str, str], Tested]
    """By the probe's name and the condition."""
    choice_shares: dict[tuple[str, str], NDArray]
    """Likewise, as (layers, folds): how often other held-out rows would have chosen each layer."""
    probes: dict[str, Probe]
    """By name, at the layers to keep and the chosen one. With folds, they are the first fold's."""
    code_length: NDArray | None
    """The plain probe's, in bits, as (layers,)."""
    negatives: dict[str, list[Negatives]]
    """With two classes, by the probe's name, the held-out negatives of each fold."""


class _Round(NamedTuple):
    """One division of the rows, with its labels as the probes see them."""

    rows: Splits[NDArray]
    labels: dict[str, Splits[Tensor]]
    """By condition. Values are z-scores by `target_mean` and `target_spread`."""
    target_mean: NDArray
    target_spread: NDArray
    """Each is one number, or one for each column of a joint label."""
    groups: NDArray
    inner_folds: NDArray | None


class _LayersFit(NamedTuple):
    """The fit of one kind and condition on some layers."""

    kind: Kind
    condition: str
    layers: Sequence[int]
    fit: Fit


class _StackResult(NamedTuple):
    """All that was fitted on one stack."""

    fits: Iterable[_LayersFit]
    code_length: NDArray | None


@dataclass
class TaskRunner:
    """Fits and tests the probes of one classification or regression task."""

    vectors: Vectors
    labels: Mapping[str, NDArray]
    """Class numbers or values by condition: `task`, and perhaps `control`."""
    classes: list[str] | None
    """The names of the classes, or None for regression."""
    settings: ProbeSettings
    device: torch.device
    control_all: bool = True
    """Whether every kind gets the control, or only the plain probe."""
    keep: Sequence[int] = ()
    """The layers whose probes are returned beside the chosen layer's."""
    metric: str = "accuracy"
    """What the probes of a classification will be judged by."""
    ranked: bool = False
    """Whether the answers need their log-odds."""
    kinds: Sequence[Kind] = ()
    """By default, those that the settings choose."""
    emphasis: NDArray | None = None
    """Each feature's spread after standardising. The penalty spares one that has more."""
    memory_share: float = 1
    """The share of the layers that a stack would usually hold."""
    cache: Cache = NO_CACHE
    groups: NDArray | None = None
    """Each example's group. An inner fold holds whole groups."""
    positive: str | None = None
    """Of two classes, the one that is to be caught."""
    is_narrow: bool = False
    """Whether the layers are so small that even a CPU is faster with many at once."""
    columns: Sequence[str] = ()
    """The names of a joint label's columns. Its `labels` are then (examples, columns)."""

    def __post_init__(self) -> None:
        kinds = self.kinds or chosen_kinds(self.settings)
        self.kinds = [kind for kind in kinds if self.classes or kind.takes_values(self.columns)]

    def layers_of(self, kind: Kind) -> Sequence[int]:
        """Return the layers that a kind is fitted to. Fewer layers may have tokens."""
        if not kind.reads_tokens:
            return self.vectors.layers
        if self.vectors.tokens is None:
            raise InputError(f"The {kind.name} probe {NEEDS_TOKENS}")
        return self.vectors.tokens.layers

    @property
    def _positive_number(self) -> int | None:
        return self.classes.index(self.positive) if self.classes and self.positive else None

    def run(self, rounds: Sequence[Splits[NDArray]]) -> TaskResult:
        """Probe each division of the rows, with fewer layers at a time if memory runs out."""
        for kind in self.kinds:
            self.layers_of(kind)

        def attempt(device: torch.device, memory_share: float) -> TaskResult:
            """Run all rounds within this much of the device's memory."""
            return replace(self, device=device, memory_share=memory_share)._run_rounds(rounds)

        return within_memory(attempt, self.device, "probes")

    def _run_rounds(self, rounds: Sequence[Splits[NDArray]]) -> TaskResult:
        """Run every round, and join their results."""
        with denormals_flushed():
            # The first fold's probes are kept, at the layer of the least loss over all folds. So
            # the first fold runs last, when the others' losses are known.
            later = [self._run_round(rows, keeps_probes=False) for rows in rounds[1:]]
            first = self._run_round(rounds[0], keeps_probes=True, other_folds=later)
        results = [first, *later]
        tested = {}
        shares = {}
        for key in first.tested:
            tested[key] = Tested.over_folds([result.tested[key] for result in results])
            shares[key] = np.hstack([result.choice_shares[key] for result in results])
        lengths = [result.code_length for result in results if result.code_length is not None]
        negatives = {}
        for name in first.negatives:
            negatives[name] = [result.negatives[name][0] for result in results]
        return TaskResult(
            rows=np.concatenate([result.rows for result in results]),
            tested=tested,
            choice_shares=shares,
            probes=first.probes,
            code_length=np.mean(lengths, 0) if lengths else None,
            negatives=negatives,
        )

    def _run_round(
        self, rows: Splits[NDArray], keeps_probes: bool, other_folds: Sequence[TaskResult] = ()
    ) -> TaskResult:
        """Fit and test every probe on one division of the rows."""
        division = self._prepare_round(rows)
        keepers = {}
        if keeps_probes:
            keepers = {kind.name: Keeper(self.keep) for kind in self.kinds}
        tested_parts: dict[tuple[str, str], list[Tested]] = defaultdict(list)
        loss_parts: dict[tuple[str, str], list[NDArray]] = defaultdict(list)
        odds_parts: dict[str, list[NDArray]] = defaultdict(list)
        code_lengths = []
        for stack_result in self._probe_stacks(division):
            for part in stack_result.fits:
                key = (part.kind.name, part.condition)
                tested_parts[key].append(part.fit.tested)
                loss_parts[key].append(part.fit.losses.mean(1).numpy())
                if self.positive and part.condition == "task":
                    odds_parts[part.kind.name].append(part.fit.held_out_odds.mean(1).numpy())
                if keeps_probes and part.condition == "task":
                    self._offer(keepers[part.kind.name], part, division, other_folds)
            if stack_result.code_length is not None:
                code_lengths.append(stack_result.code_length)

        tested = {}
        shares = {}
        for key, parts in tested_parts.items():
            tested[key] = self._in_label_units(Tested.over_layers(parts), division)
            shares[key] = _layer_choice_shares(np.concatenate(loss_parts[key]), division)
        probes = {name: keeper.probe() for name, keeper in keepers.items()}
        negatives = {}
        for kind in self.kinds if self.positive else ():
            odds = np.concatenate(odds_parts[kind.name])
            negatives[kind.name] = [self._negatives(kind, odds, division)]
            if keeps_probes:
                probes[kind.name] = with_threshold(probes[kind.name], negatives[kind.name][0])
        return TaskResult(
            rows=rows.test,
            tested=tested,
            choice_shares=shares,
            probes=probes,
            code_length=np.concatenate(code_lengths) if code_lengths else None,
            negatives=negatives,
        )

    def _negatives(self, kind: Kind, odds: NDArray, division: _Round) -> Negatives:
        """Pick the negatives' scores from the held-out rows' log-odds of the second class."""
        rows = _held_out_rows(division, odds.shape[1])
        is_negative = self.labels["task"][rows] != self._positive_number
        scores = odds[:, is_negative] if self._positive_number else -odds[:, is_negative]
        return Negatives(self.layers_of(kind), division.groups[rows[is_negative]], scores)

    def _prepare_round(self, rows: Splits[NDArray]) -> _Round:
        """Draw the inner folds, and put each condition's labels on the device."""
        task_values = self.labels["task"]
        groups = np.arange(len(task_values)) if self.groups is None else self.groups
        folds = inner_folds(rows, groups, task_values if self.classes else None)
        mean = np.array(0)
        spread = np.array(1)
        if not self.classes:
            mean = task_values[rows.train].mean(0)
            spread = task_values[rows.train].std(0)
            spread = np.where(spread > 0, spread, 1)
        dtype = torch.long if self.classes else torch.float32
        labels = {}
        for condition, values in self.labels.items():
            tensors = [torch.as_tensor((values[split] - mean) / spread) for split in rows]
            labels[condition] = Splits(*(tensor.to(dtype).to(self.device) for tensor in tensors))
        return _Round(rows, labels, mean, spread, groups, folds)

    def _in_label_units(self, tested: Tested, division: _Round) -> Tested:
        """Convert a regression's predictions back from z-scores."""
        if self.classes:
            return tested
        predicted = tested.predicted.astype(float) * division.target_spread + division.target_mean
        return tested._replace(predicted=predicted)

    def _offer(
        self, keeper: Keeper, part: _LayersFit, division: _Round, other_folds: Sequence[TaskResult]
    ) -> None:
        """Show the keeper each layer of a fit, with its scores in this fold and all the others."""
        header = ProbeHeader(
            kind=short_name(part.kind.key),
            settings=self.settings.resolved(),
            layers=[],
            classes=self.classes,
            positive=self.positive,
            columns=list(self.columns) or None,
            target_mean=division.target_mean.tolist(),
            target_spread=division.target_spread.tolist(),
            user_kind=UserKind.of(part.kind),
        )
        for index, layer in enumerate(part.layers):
            scores = [part.fit.tested.dev_scores[index]]
            for fold in other_folds:
                fold_scores = fold.tested[part.kind.name, "task"].dev_scores
                scores.append(fold_scores[self.layers_of(part.kind).index(layer)])
            keeper.offer(layer, scores, partial(_probe_of_layer, header, part.fit, index, layer))

    def _probe_stacks(self, division: _Round) -> Iterator[_StackResult]:
        """Divide the layers into stacks, and probe each."""
        layers = self.vectors.layers
        outputs = len(self.classes or self.columns) or 1
        row_count = sum(len(split) for split in division.rows)
        floats_per_layer = row_count * (self.vectors.width + 4 * outputs)
        is_cpu = not is_gpu(self.device)

        if is_cpu and self.settings.exact and not self.is_narrow:
            # The layers go one by one, so that each can be reused alone.
            probe_layer = partial(self._probe_layer, division)
            yield from across_cores(
                probe_layer, layers, floats_per_layer, self.cache, self.memory_share
            )
            return
        layers_that_fit = (CPU_FLOATS if is_cpu else _GPU_FLOATS) // floats_per_layer
        size = max(1, int(self.memory_share * min(layers_that_fit, len(layers))))
        runs = [layers[first : first + size] for first in range(0, len(layers), size)]
        load = partial(self._load_stack, division)
        stacks: Iterator[Stack] = map(load, runs)
        if not is_cpu and self.memory_share == 1:
            # The next layers are read while the device fits these.
            stacks = map_in_order(ThreadPoolExecutor(1), load, runs, ahead=1)
        for run in runs:
            yield self._probe_stack(division, run, next(stacks), self.cache)

    def _probe_layer(self, division: _Round, layer: int, cache: Cache) -> _StackResult:
        """Finish all fits of one layer, so that they can be sent from another process."""
        result = self._probe_stack(division, [layer], self._load_stack(division, [layer]), cache)
        return result._replace(fits=list(result.fits))

    def _load_stack(self, division: _Round, layers: Sequence[int]) -> Stack:
        standardise = self.settings.protocol == "default"
        with_dev = division.inner_folds is not None
        return Stack(
            self.vectors, layers, division.rows, standardise, self.device, self.emphasis, with_dev
        )

    def _probe_stack(
        self, division: _Round, layers: Sequence[int], stack: Stack, cache: Cache
    ) -> _StackResult:
        """Set up the fits of some layers. They are computed as they are asked for."""
        folds = division.inner_folds
        cells = Cells(
            stack=stack,
            labels=division.labels,
            classes=len(self.classes) if self.classes else None,
            metric=self.metric if self.classes else "r2",
            ranked=self.ranked,
            folds=None if folds is None else torch.as_tensor(folds, device=self.device),
            cache=cache.under(stack.digest, folds),
            positive=self._positive_number,
        )
        code_length = None
        if self.settings.code_length and self.classes:
            for kind in self.kinds:
                if kind.is_plain:
                    code_length = cells.code_length(kind)
        return _StackResult(self._fit_kinds(cells, layers, division.rows), code_length)

    def _fit_kinds(
        self, cells: Cells, layers: Sequence[int], rows: Splits[NDArray]
    ) -> Iterator[_LayersFit]:
        """Fit each kind under each of its conditions."""
        tokens = self.vectors.tokens
        token_cells = TokenCells(cells, layers, tokens, rows) if tokens else None
        plain_fits: dict[str, Fit] = {}
        for kind in self.kinds:
            has_control = self.control_all or kind.is_plain or kind.reads_tokens
            for condition in self.labels if has_control else ["task"]:
                if token_cells and isinstance(kind, TokenKind):
                    fits = token_cells.fits(kind, condition, plain_fits[condition])
                else:
                    plain = plain_fits[condition] if kind.extends_plain else None
                    fits = cells.fits(kind, condition, plain)
                for part, fit in fits:
                    if kind.is_plain and self.settings.exact:
                        plain_fits[condition] = fit
                    yield _LayersFit(kind, condition, layers[part], fit)


def _held_out_rows(division: _Round, count: int) -> NDArray:
    """Return the rows of `count` held-out results, which are train's and dev's, or dev's alone."""
    rows = np.concatenate([division.rows.train, division.rows.dev])
    return rows[len(rows) - count :]


def _layer_choice_shares(losses: NDArray, division: _Round) -> NDArray:
    """Return `choice_shares` as (layers, 1), from held-out losses (layers, rows)."""
    groups = division.groups[_held_out_rows(division, losses.shape[1])]
    return choice_shares(losses, groups)[:, None]


def _probe_of_layer(header: ProbeHeader, fit: Fit, index: int, layer: int) -> Probe:
    """Copy one layer's probe out of a fit, in which it has the place `index`."""
    weights = {name: tensor[[index]] for name, tensor in fit.weights.items()}
    header = header.model_copy(update={"layers": [layer]})
    return Probe(header, weights, fit.mean[[index]], fit.spread[[index]])
