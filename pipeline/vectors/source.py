"""The one interface through which anything reads vectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Vectors:
    """`read(layer, rows)` gives float32 (rows, width), so only the layers at work are in memory."""

    read: Callable[[int, NDArray], NDArray[np.float32]]
    layers: Sequence[int]
    """The model's numbers for those that there are, in rising order."""
    width: int

    @classmethod
    def of(cls, stack: NDArray, layers: Sequence[int] | None = None) -> "Vectors":
        """From an array (layers, rows, width), whose layers are by default 0 and up."""
        places = {layer: at for at, layer in enumerate(layers or range(len(stack)))}

        def read(layer: int, rows: NDArray) -> NDArray[np.float32]:
            return np.asarray(stack[places[layer], rows], np.float32)

        return cls(read, sorted(places), stack.shape[2])

    def at(self, columns: Sequence[NDArray]) -> "Vectors":
        """Row n of the result holds row `column[n]` for each column, side by side."""

        def read(layer: int, rows: NDArray) -> NDArray[np.float32]:
            parts = [self.read(layer, column[rows]) for column in columns]
            return parts[0] if len(parts) == 1 else np.hstack(parts)

        return Vectors(read, self.layers, len(columns) * self.width)
