"""Every measure between every two layers, with a bounded number of them in memory."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.similarity.layer import Layer, Pair, Undefined
from pipeline.similarity.registry import MEASURES
from pipeline.similarity.stored import STANDARDISED

MEMORY_BYTES = 1_200_000_000
Loader = Callable[[], NDArray]


class Cell(NamedTuple):
    measure: str
    condition: str
    a: int
    b: int
    value: float | None
    reason: str | None


def compare(
    x: Layer, y: Layer, a: int, b: int, measures: Sequence[str], condition: str
) -> list[Cell]:
    cells, pair = [], None
    for measure in measures:
        values: Sequence[float | None]
        try:
            pair = pair or Pair(x, y)
            name = measure.removesuffix(STANDARDISED)
            values = MEASURES[name].compute(pair if name == measure else pair.standardised)
            reason = None
        except Undefined as undefined:
            values, reason = (None, None), str(undefined)
        cells.append(Cell(measure, condition, a, b, values[0], reason))
        if a != b:
            cells.append(Cell(measure, condition, b, a, values[1], reason))
    return cells


def similarity_grid(
    layers: Sequence[Loader],
    measures: Sequence[str],
    device: torch.device,
    floors: Sequence[tuple[int, int]] = (),
    seed: int = 0,
    between: int = 0,
    share: float = 1,
    done: Collection[tuple[int, int]] = (),
) -> Iterator[list[Cell]]:
    """The cells of each pair in turn. Pairs in `floors` are also compared with permuted rows.

    With `between`, only the layers before that one are compared, and only with the rest.
    It holds `share` of the usual memory, and skips the pairs that are `done`.
    """

    def load(index: int) -> Layer:
        return Layer(torch.from_numpy(layers[index]()).to(device))

    start, forms = 0, 1 + any(name.endswith(STANDARDISED) for name in measures)
    while start < (between or len(layers)):
        held: dict[int, Layer] = {}
        size = 0
        for b in range(start, len(layers)):
            y = load(b)
            if (not held or size < share * MEMORY_BYTES) and b < (between or len(layers)):
                held[b] = y
                size += forms * 8 * y.width * (y.rows + 3 * y.width)
            if b < between:
                continue
            shuffled = None
            for a, x in held.items():
                if (a, b) in done:
                    continue
                cells = compare(x, y, a, b, measures, "observed")
                if (a, b) in floors:
                    order = np.random.default_rng(seed).permutation(y.rows)
                    shuffled = shuffled or y.permuted(torch.from_numpy(order).to(device))
                    cells += compare(x, shuffled, a, b, measures, "permuted")
                yield cells
        start += len(held)
