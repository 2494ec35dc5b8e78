"""The one interface through which anything reads vectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Vectors:
    """`read(layer, rows)` gives float32 (rows, width), so only the layers at work are in memory."""

    read: Callable[[int, NDArray], NDArray[np.float32]]
    layers: int
    width: int

    @classmethod
    def of(cls, stack: NDArray) -> "Vectors":
        """From an array (layers, rows, width)."""
        layers, _, width = stack.shape
        return cls(
            lambda layer, rows: stack[layer, rows].astype(np.float32, copy=False), layers, width
        )

    def at(self, columns: Sequence[NDArray]) -> "Vectors":
        """Row n of the result holds row `column[n]` for each column, side by side."""

        def read(layer: int, rows: NDArray) -> NDArray[np.float32]:
            parts = [self.read(layer, column[rows]) for column in columns]
            return parts[0] if len(parts) == 1 else np.hstack(parts)

        return Vectors(read, self.layers, len(columns) * self.width)
