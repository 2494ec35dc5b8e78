"""Takes measures pair by pair, with a bounded number of layers in memory.

The layers are divided into groups, of which any two fit in memory together. A *tile* is all the
pairs between two groups. It reads each of its layers once, and is one job.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import torch

from pipeline.analyses.similarity.compute import cells
from pipeline.analyses.similarity.compute.cells import (
    Measurement,
    MeasuresByPair,
    Outcome,
    Request,
    Sample,
    apply_measure,
    load_measure,
)
from pipeline.analyses.similarity.compute.layer import Layer, Pair, Undefined
from pipeline.analyses.similarity.stored import STANDARDISED
from pipeline.runtime.cores import map_on_cores
from pipeline.runtime.device import within_memory
from pipeline.store.cache import Cache

A = TypeVar("A")
T = TypeVar("T")
# With wider layers, giving each core a pair of its own would take too much memory.
_MAX_WIDTH_FOR_A_CORE_EACH = 1536
_MAX_PAIRS_AT_ONCE = 16


def compare(x: Layer, y: Layer, measures: Sequence[str]) -> list[Outcome]:
    """Takes each of these measures between two layers. They share the pair's products."""
    raw_pair = None
    standardised_pair = None
    outcomes = []
    for name in measures:
        # Making a pair can raise `Undefined` too.
        try:
            raw_pair = raw_pair or Pair(x, y)
            pair = raw_pair
            if name.endswith(STANDARDISED):
                standardised_pair = standardised_pair or raw_pair.standardised
                pair = standardised_pair
            outcomes.append(Outcome(*apply_measure(name, pair)))
        except Undefined as reason:
            outcomes.append(Outcome(None, None, str(reason)))
    return outcomes


def has_a_core_each(sample: Sample) -> bool:
    """Tells whether pairs run side by side on a CPU, rather than one at a time on all cores."""
    return max(source.width for source in sample.sources) <= _MAX_WIDTH_FOR_A_CORE_EACH


def layers_to_decompose(sample: Sample, pairs: MeasuresByPair) -> dict[int, bool]:
    """Finds the layers whose decompositions these measures need.

    Returns:
        For each such layer's index, whether that of its standardised form is needed too.
    """
    needs_standardised: dict[int, bool] = defaultdict(bool)
    for request, names in pairs.items():
        a_width = sample.sources[request.a].width
        b_width = sample.sources[request.b].width
        for name in names:
            decomposes = load_measure(name).decomposes
            if decomposes and decomposes(sample.rows, a_width, b_width):
                needs_standardised[request.a] |= name.endswith(STANDARDISED)
                needs_standardised[request.b] |= name.endswith(STANDARDISED)
    return dict(needs_standardised)


def split_into_tiles(
    sample: Sample, pairs: MeasuresByPair, memory_share: float = 1
) -> list[MeasuresByPair]:
    """Divides the pairs into tiles whose layers fit in this share of `cells.MEMORY_BYTES`."""
    group_of = _group_layers(sample, pairs, memory_share * cells.MEMORY_BYTES / 2)
    tiles: dict[tuple[int, int], dict[Request, Sequence[str]]] = defaultdict(dict)
    for request, names in pairs.items():
        tiles[group_of[request.a], group_of[request.b]][request] = names
    return list(tiles.values())


def _group_layers(sample: Sample, pairs: MeasuresByPair, max_bytes: float) -> dict[int, int]:
    """Gives each layer the number of its group. A layer over `max_bytes` is a group by itself."""
    names = chain.from_iterable(pairs.values())
    has_standardised = any(name.endswith(STANDARDISED) for name in names)
    group_of = {}
    group = 0
    group_bytes = 0
    for index in _layer_indices(pairs):
        width = sample.sources[index].width
        # The vectors, Xc and the basis are (rows, width). The scatter and loadings are square.
        layer_bytes = width * (14 * sample.rows + 12 * width)
        if has_standardised:
            layer_bytes *= 2
        if group_bytes and group_bytes + layer_bytes > max_bytes:
            group += 1
            group_bytes = 0
        group_of[index] = group
        group_bytes += layer_bytes
    return group_of


def _layer_indices(pairs: MeasuresByPair) -> list[int]:
    """Lists the layers that are in any of the pairs, in ascending order."""
    return sorted({request.a for request in pairs} | {request.b for request in pairs})


@dataclass(frozen=True)
class Tile:
    """The job that takes the measures of one tile."""

    sample: Sample
    pairs: MeasuresByPair
    decompositions: Cache
    """Where jobs share the layers' decompositions."""
    only_decomposes: bool = False
    """Whether it stops once it has stored the decompositions that its pairs need."""

    def __call__(self, device: torch.device) -> list[Measurement]:
        """Returns its measurements. If memory runs out, it goes on with fewer layers at a time."""
        finished: dict[Request, list[Outcome]] = {}

        def compare_remaining(attempt_device: torch.device, memory_share: float) -> None:
            remaining = {pair: names for pair, names in self.pairs.items() if pair not in finished}
            parts: list[MeasuresByPair] = [remaining]
            if memory_share != 1:
                parts = split_into_tiles(self.sample, remaining, memory_share)
            for part in parts:
                for request, outcomes in self._compare_pairs(part, attempt_device, memory_share):
                    finished[request] = outcomes

        within_memory(compare_remaining, device, "the similarities")
        measurements = []
        for request, outcomes in finished.items():
            for name, outcome in zip(self.pairs[request], outcomes, strict=True):
                measurements.append(Measurement(request, name, outcome))
        return measurements

    def _compare_pairs(
        self, pairs: MeasuresByPair, device: torch.device, memory_share: float
    ) -> Iterator[tuple[Request, list[Outcome]]]:
        """Reads the layers of these pairs, and then yields each pair as it is finished."""
        needs_standardised = layers_to_decompose(self.sample, pairs)

        def load_layer(index: int) -> tuple[int, Layer]:
            layer = Layer(self.sample.load(index, device), self.decompositions.under(index))
            # Decompose it here, or each of the threads that share the layer might do so.
            if index in needs_standardised and not layer.is_constant:
                _ = layer.decomposition
                if needs_standardised[index]:
                    _ = layer.standardised.decomposition
            return index, layer

        def compare_pair(request: Request) -> tuple[Request, list[Outcome]]:
            x = layers[request.a]
            y = layers[request.b]
            if request.permuted:
                y = y.permuted(self.sample.shuffled_order(device))
            return request, compare(x, y, pairs[request])

        layers = dict(self._map(load_layer, _layer_indices(pairs), device, memory_share))
        if not self.only_decomposes:
            yield from self._map(compare_pair, list(pairs), device, memory_share)

    def _map(
        self, work: Callable[[A], T], items: Sequence[A], device: torch.device, memory_share: float
    ) -> Iterator[T]:
        """Yields `work(item)` for each item in order, computed side by side where that pays."""
        if device.type == "cpu" and has_a_core_each(self.sample):
            return map_on_cores(work, items, _MAX_PAIRS_AT_ONCE if memory_share == 1 else 1)
        return map(work, items)
