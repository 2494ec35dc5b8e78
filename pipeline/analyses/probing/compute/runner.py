"""One task through every kind of probe, layer, seed and fold."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.probing.compute.cells import Cells, Fit
from pipeline.analyses.probing.compute.choosing import choice_shares
from pipeline.analyses.probing.compute.fitted import Keeper, Probe, ProbeHeader
from pipeline.analyses.probing.compute.kind import Kind, chosen_kinds
from pipeline.analyses.probing.compute.spreading import CPU_FLOATS, across_cores, denormals_flushed
from pipeline.analyses.probing.compute.stack import Stack
from pipeline.analyses.probing.compute.testing import Tested
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.runtime.device import within_memory
from pipeline.stats.splitting.folds import inner_folds
from pipeline.stats.splitting.splits import Splits
from pipeline.store.cache import NO_CACHE, Cache
from pipeline.vectors.source import Vectors

_GPU_FLOATS = 400_000_000
# A stack's layers; its fits, each with its condition and part of those layers; any code lengths.
_Probed = tuple[Sequence[int], Iterable[tuple[Kind, str, slice, Fit]], list[NDArray]]


class TaskResult(NamedTuple):
    rows: NDArray
    """The examples that were tested, in the order of the answers' last axis."""
    tested: dict[tuple[str, str], Tested]
    """By probe and condition."""
    choice_shares: dict[tuple[str, str], NDArray]
    """Likewise, as (layers, folds): how often other held-out rows would have chosen each layer."""
    probes: dict[str, Probe]
    """By name, at the layers to keep and the chosen one. Of folds, the first's."""
    code_length: NDArray | None


@dataclass
class TaskRunner:
    vectors: Vectors
    labels: Mapping[str, NDArray]
    """Class numbers or values by condition: `task`, and perhaps `control`."""
    classes: list[str] | None
    settings: ProbeSettings
    device: torch.device
    control_all: bool = True
    """Whether every kind gets the control, or only the plain probe."""
    keep: Sequence[int] = ()
    metric: str = "accuracy"
    """What the probes of a classification will be judged by."""
    ranked: bool = False
    """Whether the answers need their log-odds."""
    kinds: Sequence[Kind] = ()
    """If not those that the settings choose."""
    emphasis: NDArray | None = None
    """Each feature's spread after standardising. The penalty spares one that has more."""
    share: float = 1
    """Of the layers that a stack would usually hold."""
    kept: Cache = NO_CACHE
    groups: NDArray | None = None
    """Each example's. An inner fold holds whole groups."""

    def __post_init__(self) -> None:
        kinds = self.kinds or chosen_kinds(self.settings)
        self.kinds = [kind for kind in kinds if self.classes or kind.regresses]

    def run(self, rounds: Sequence[Splits[NDArray]]) -> TaskResult:
        return within_memory(
            lambda device, share: replace(self, device=device, share=share)._run(rounds),
            self.device,
            "probes",
        )

    def _run(self, rounds: Sequence[Splits[NDArray]]) -> TaskResult:
        with denormals_flushed():
            # The first fold's probes are kept, at the layer of the least loss over all folds.
            later = [self._round(rows, keeps=False) for rows in rounds[1:]]
            results = [self._round(rounds[0], keeps=True, other_folds=later), *later]
        tested, shares = {}, {}
        for key in results[0].tested:
            tested[key] = Tested.over_folds([result.tested[key] for result in results])
            shares[key] = np.hstack([result.choice_shares[key] for result in results])
        lengths = [result.code_length for result in results if result.code_length is not None]
        return TaskResult(
            np.concatenate([result.rows for result in results]),
            tested,
            shares,
            results[0].probes,
            np.mean(lengths, 0) if lengths else None,
        )

    def _round(
        self, rows: Splits[NDArray], keeps: bool, other_folds: Sequence[TaskResult] = ()
    ) -> TaskResult:
        """Every probe on one division of the rows. `keeps` asks for the probes themselves."""
        values = self.labels["task"]
        groups = np.arange(len(values)) if self.groups is None else self.groups
        folds = inner_folds(rows, groups, values if self.classes else None)
        centre, scale = 0, 1
        if not self.classes:
            centre, scale = values[rows.train].mean(), values[rows.train].std() or 1
        labels = {
            condition: Splits(*(self._tensor((values[part] - centre) / scale) for part in rows))
            for condition, values in self.labels.items()
        }

        keepers = {kind.name: Keeper(self.keep) for kind in self.kinds if keeps}
        tested: dict[tuple[str, str], list[Tested]] = defaultdict(list)
        losses: dict[tuple[str, str], list[NDArray]] = defaultdict(list)
        lengths = []
        for layers, fits, length in self._each_stack(rows, labels, folds):
            for kind, condition, part, fit in fits:
                tested[kind.name, condition].append(fit.tested)
                losses[kind.name, condition].append(fit.losses.mean(1).numpy())
                if condition == "task" and keeps:
                    header = self._header(kind, centre, scale)
                    others = [fold.tested[kind.name, "task"] for fold in other_folds]
                    self._offer(keepers[kind.name], header, layers[part], fit, others)
            lengths += length

        joined = {key: Tested.over_layers(parts) for key, parts in tested.items()}
        if not self.classes:
            joined = {
                key: answers._replace(predicted=answers.predicted.astype(float) * scale + centre)
                for key, answers in joined.items()
            }
        shares = {}
        choosing_groups = groups[np.concatenate([rows.train, rows.dev])]
        for key, parts in losses.items():
            by_row = np.concatenate(parts)
            # The rows are those of train and dev, or of dev alone.
            shares[key] = choice_shares(by_row, choosing_groups[-by_row.shape[1] :])[:, None]
        return TaskResult(
            rows.test,
            joined,
            shares,
            {name: keeper.probe() for name, keeper in keepers.items()},
            np.concatenate(lengths) if lengths else None,
        )

    def _offer(
        self,
        keeper: Keeper,
        header: ProbeHeader,
        layers: Sequence[int],
        fit: Fit,
        other_folds: Sequence[Tested],
    ) -> None:
        """Show the keeper each layer of `fit`, with its scores in this fold and all the others."""
        for index, layer in enumerate(layers):
            scores = [fit.tested.dev_scores[index]]
            scores += [fold.dev_scores[self.vectors.layers.index(layer)] for fold in other_folds]
            keeper.offer(layer, scores, partial(_one_layer, header, fit, index, layer))

    def _each_stack(
        self, rows: Splits[NDArray], labels: Mapping[str, Splits[Tensor]], folds: NDArray | None
    ) -> Iterator[_Probed]:
        """On a CPU an exact probe's layers go one by one, so that each can be reused alone."""
        outputs, layers = len(self.classes) if self.classes else 1, self.vectors.layers
        floats = sum(map(len, rows)) * (self.vectors.width + 4 * outputs)
        is_cpu = self.device.type == "cpu"

        def probed(own: Sequence[int], kept: Cache) -> _Probed:
            standardise = self.settings.protocol == "default"
            with_dev = folds is not None
            stack = Stack(
                self.vectors, own, rows, standardise, self.device, self.emphasis, with_dev
            )
            inner = None if folds is None else torch.as_tensor(folds, device=self.device)
            metric, classes = (self.metric, outputs) if self.classes else ("r2", None)
            cells = Cells(
                stack, labels, classes, metric, self.ranked, inner, kept.under(stack.digest, folds)
            )
            coded = self.kinds if self.settings.code_length and classes else []
            lengths = [cells.code_length(kind) for kind in coded if kind.is_plain]
            return own, self._fits(cells), lengths

        def alone(layer: int, kept: Cache) -> _Probed:
            own, fits, lengths = probed([layer], kept)
            return own, list(fits), lengths

        if is_cpu and self.settings.exact:
            return across_cores(alone, layers, floats, self.kept, self.share)
        room = (CPU_FLOATS if is_cpu else _GPU_FLOATS) // floats
        size = max(1, int(self.share * min(room, len(layers))))
        return (probed(layers[at : at + size], self.kept) for at in range(0, len(layers), size))

    def _fits(self, cells: Cells) -> Iterator[tuple[Kind, str, slice, Fit]]:
        plain: dict[str, Fit] = {}
        for kind in self.kinds:
            for condition in self._conditions(kind):
                start = plain[condition] if kind.extends_plain else None
                for part, fit in cells.fits(kind, condition, start):
                    if kind.is_plain and self.settings.exact:
                        plain[condition] = fit
                    yield kind, condition, part, fit

    def _tensor(self, values: NDArray) -> Tensor:
        dtype = torch.long if self.classes else torch.float32
        return torch.as_tensor(values).to(dtype).to(self.device)

    def _conditions(self, kind: Kind) -> list[str]:
        return list(self.labels) if self.control_all or kind.is_plain else ["task"]

    def _header(self, kind: Kind, centre: float, scale: float) -> ProbeHeader:
        return ProbeHeader(
            kind=kind.key,
            settings=self.settings.resolved(),
            layers=[],
            classes=self.classes,
            target_mean=centre,
            target_spread=scale,
        )


def _one_layer(header: ProbeHeader, fit: Fit, at: int, layer: int) -> Probe:
    """`at` is the layer's place in `fit`."""
    own = {name: tensor[[at]] for name, tensor in fit.weights.items()}
    return Probe(
        header.model_copy(update={"layers": [layer]}), own, fit.mean[[at]], fit.spread[[at]]
    )
