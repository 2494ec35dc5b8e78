"""Comparing layers pair by pair, with a bounded number of them in memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch

from pipeline.analyses.similarity.compute import cells
from pipeline.analyses.similarity.compute.cells import Found, Outcome, Request, Sample, measure_of
from pipeline.analyses.similarity.compute.layer import Layer, Pair, Undefined
from pipeline.analyses.similarity.stored import STANDARDISED
from pipeline.runtime.cores import on_cores
from pipeline.runtime.device import within_memory
from pipeline.store.cache import Cache

A = TypeVar("A")
T = TypeVar("T")
# The measures that each pair still lacks.
Wanted = Mapping[Request, Sequence[str]]
# A pair of wider layers takes too much memory to give one to each core.
_NARROW = 1536
_MOST_AT_ONCE = 16


def compare(x: Layer, y: Layer, measures: Sequence[str]) -> list[Outcome]:
    outcomes, forms = [], dict[bool, Pair]()
    for name in measures:
        try:
            if not forms:
                forms[False] = Pair(x, y)
            if (standardised := name.endswith(STANDARDISED)) not in forms:
                forms[True] = forms[False].standardised
            outcomes.append(Outcome(*measure_of(name).compute(forms[standardised])))
        except Undefined as undefined:
            outcomes.append(Outcome(None, None, str(undefined)))
    return outcomes


def has_a_core_each(sample: Sample) -> bool:
    return max(source.width for source in sample.sources) <= _NARROW


def decomposed(sample: Sample, wanted: Wanted) -> dict[int, bool]:
    """The layers whose decompositions are needed, and whether their standardised forms' are too."""
    found: dict[int, bool] = defaultdict(bool)
    for (a, b, _), names in wanted.items():
        shape = sample.rows, sample.sources[a].width, sample.sources[b].width
        for name in names:
            if (decomposes := measure_of(name).decomposes) and decomposes(*shape):
                for index in (a, b):
                    found[index] |= name.endswith(STANDARDISED)
    return dict(found)


def tiles(sample: Sample, wanted: Wanted, share: float = 1) -> list[Wanted]:
    """Parts of `wanted` whose layers fit in that share of the usual memory."""
    forms = 1 + any(name.endswith(STANDARDISED) for names in wanted.values() for name in names)
    group_of, group, held = {}, 0, 0
    for index in sorted({index for request in wanted for index in request[:2]}):
        width = sample.sources[index].width
        size = forms * width * (14 * sample.rows + 12 * width)
        if held and held + size > share * cells.MEMORY_BYTES / 2:
            group, held = group + 1, 0
        group_of[index], held = group, held + size
    parts: dict[tuple[int, int], dict[Request, Sequence[str]]] = defaultdict(dict)
    for request, names in wanted.items():
        parts[group_of[request.a], group_of[request.b]][request] = names
    return list(parts.values())


@dataclass(frozen=True)
class Tile:
    sample: Sample
    wanted: Wanted
    decompositions: Cache
    only_decomposes: bool = False

    def __call__(self, device: torch.device) -> list[Found]:
        found: dict[Request, list[Outcome]] = {}

        def compute(place: torch.device, share: float) -> None:
            left = {own: names for own, names in self.wanted.items() if own not in found}
            for part in [left] if share == 1 else tiles(self.sample, left, share):
                found.update(self._compared(part, place, share))

        within_memory(compute, device, "the similarities")
        return [
            (request, name, outcome)
            for request, outcomes in found.items()
            for name, outcome in zip(self.wanted[request], outcomes, strict=True)
        ]

    def _compared(
        self, wanted: Wanted, device: torch.device, share: float
    ) -> Iterator[tuple[Request, list[Outcome]]]:
        sample, needed = self.sample, decomposed(self.sample, wanted)

        def each(work: Callable[[A], T], items: Sequence[A]) -> Iterator[T]:
            if device.type == "cpu" and has_a_core_each(sample):
                return on_cores(work, items, _MOST_AT_ONCE if share == 1 else 1)
            return map(work, items)

        def load(index: int) -> tuple[int, Layer]:
            layer = Layer(sample.load(index, device), self.decompositions.under(index))
            if index in needed and not layer.constant:
                for form in (layer, layer.standardised) if needed[index] else (layer,):
                    _ = form.decomposition
            return index, layer

        def of_pair(request: Request) -> tuple[Request, list[Outcome]]:
            x, y = layers[request.a], layers[request.b]
            y = y.permuted(sample.order(device)) if request.permuted else y
            return request, compare(x, y, wanted[request])

        layers = dict(each(load, sorted({index for request in wanted for index in request[:2]})))
        if not self.only_decomposes:
            yield from each(of_pair, [*wanted])
