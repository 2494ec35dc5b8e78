"""One task through every kind of probe, layer, seed and fold."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.evaluation.splits import Splits
from pipeline.probes.code_length import online_code_length
from pipeline.probes.data import Features, Targets, Weights
from pipeline.probes.fitted import Keeper, Probe, ProbeHeader
from pipeline.probes.kind import Kind, chosen_kinds
from pipeline.probes.settings import ProbeSettings
from pipeline.probes.stack import Prepared, Stack
from pipeline.probes.testing import Tested, fit_and_test
from pipeline.runtime.device import within_memory
from pipeline.vectors.source import Vectors

# Stacking pays until the stack outgrows the processor's cache, or the GPU's memory.
_CPU_FLOATS, _GPU_FLOATS = 64_000_000, 400_000_000


class TaskResult(NamedTuple):
    rows: NDArray
    """The examples that were tested, in the order of the answers' last axis."""
    tested: dict[tuple[str, str], Tested]
    """By probe and condition."""
    probes: dict[str, Probe]
    """By name, at the layers to keep and the one that dev chose. Of folds, the first's."""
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
    """What dev judges the probes of a classification by."""
    ranked: bool = False
    """Whether the answers need their log-odds."""
    kinds: Sequence[Kind] = ()
    """If not those that the settings choose."""
    emphasis: NDArray | None = None
    """Each feature's spread after standardising. The penalty spares one that has more."""
    share: float = 1
    """Of the layers that a stack would usually hold."""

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
        with _denormals_flushed():
            keepers = {kind.name: Keeper(self.keep) for kind in self.kinds}
            results = [self._round(rows, {} if at else keepers) for at, rows in enumerate(rounds)]
        lengths = [result.code_length for result in results if result.code_length is not None]
        return TaskResult(
            np.concatenate([result.rows for result in results]),
            {
                key: Tested.over_folds([result.tested[key] for result in results])
                for key in results[0].tested
            },
            results[0].probes,
            np.mean(lengths, 0) if lengths else None,
        )

    def _round(self, rows: Splits[NDArray], keepers: Mapping[str, Keeper]) -> TaskResult:
        classes = len(self.classes) if self.classes else None
        train = self.labels["task"][rows.train]
        centre, scale = (0, 1) if classes else (train.mean(), train.std() or 1)
        labels = {
            condition: Splits(*(self._tensor((values[part] - centre) / scale) for part in rows))
            for condition, values in self.labels.items()
        }
        tested: dict[tuple[str, str], list[Tested]] = defaultdict(list)
        lengths = []
        for layers in self._stacks(sum(map(len, rows))):
            standardise = self.settings.protocol == "default"
            stack = Stack(self.vectors, layers, rows, standardise, self.device, self.emphasis)
            plain: dict[str, Weights] = {}
            for kind in self.kinds:
                prepared = stack.on(kind.basis)
                for condition in self._conditions(kind):
                    start = plain[condition] if kind.extends_plain else None
                    for part, weights, answers in self._fit(
                        kind, prepared, labels[condition], start
                    ):
                        tested[kind.name, condition].append(answers)
                        if kind.is_plain and self.settings.exact:
                            plain[condition] = prepared.off_axes(weights, part)
                        if condition == "task" and keepers:
                            header = self._header(kind, centre, scale)
                            for at, layer in enumerate(layers[part]):
                                place = (at, layers.index(layer), layer)
                                make = partial(_one_layer, header, weights, prepared, *place)
                                keepers[kind.name].offer(layer, answers.dev_scores[at], make)
                if self.settings.code_length and classes and kind.is_plain:
                    lengths.append(online_code_length(kind, prepared, labels["task"], classes))
            del stack, prepared

        joined = {key: Tested.over_layers(parts) for key, parts in tested.items()}
        if not classes:
            joined = {
                key: answers._replace(predicted=answers.predicted.astype(float) * scale + centre)
                for key, answers in joined.items()
            }
        return TaskResult(
            rows.test,
            joined,
            {name: keeper.probe() for name, keeper in keepers.items()},
            np.concatenate(lengths) if lengths else None,
        )

    def _fit(
        self, kind: Kind, prepared: Prepared, labels: Splits[Tensor], plain: Weights | None
    ) -> Iterator[tuple[slice, Weights, Tested]]:
        x, classes = prepared.features, len(self.classes) if self.classes else None
        features = Features(x.train, x.dev, prepared.variances, plain)
        targets = Targets(labels.train, labels.dev, classes, self.metric if classes else "r2")
        return fit_and_test(kind, features, targets, (x.test, labels.test), self.ranked)

    def _tensor(self, values: NDArray) -> Tensor:
        dtype = torch.long if self.classes else torch.float32
        return torch.as_tensor(values).to(dtype).to(self.device)

    def _conditions(self, kind: Kind) -> list[str]:
        return list(self.labels) if self.control_all or kind.is_plain else ["task"]

    def _stacks(self, examples: int) -> Iterator[Sequence[int]]:
        floats = examples * (self.vectors.width + 4 * (len(self.classes) if self.classes else 1))
        size = (_CPU_FLOATS if self.device.type == "cpu" else _GPU_FLOATS) // floats
        if self.settings.protocol == "default" and self.device.type == "cpu":
            # L-BFGS reads its features twice an iteration, and waits for the slowest layer.
            size //= 4
        size, layers = (
            max(1, int(self.share * min(size, len(self.vectors.layers)))),
            self.vectors.layers,
        )
        return (layers[first : first + size] for first in range(0, len(layers), size))

    def _header(self, kind: Kind, centre: float, scale: float) -> ProbeHeader:
        return ProbeHeader(
            kind=kind.key,
            settings=self.settings.resolved(),
            layers=[],
            classes=self.classes,
            target_mean=centre,
            target_spread=scale,
        )


def _one_layer(
    header: ProbeHeader, weights: Weights, prepared: Prepared, at: int, in_stack: int, layer: int
) -> Probe:
    """`at` is the layer's place in `weights`."""
    own = {name: tensor[[at]] for name, tensor in weights.items()}
    return Probe(header.model_copy(update={"layers": [layer]}), *prepared.portable(own, in_stack))


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    """Weights that decay toward zero would otherwise slow the processor many times over."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
