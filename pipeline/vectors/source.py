"""The one interface through which anything reads vectors, from a dump or from memory.

Vectors are read one layer at a time, so that only the layers at work are in memory. A row is one
vector, or a sequence of vectors such as those of a text's tokens.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Sequences(NamedTuple):
    """Sequences of vectors, of any lengths, laid end to end."""

    values: NDArray[np.float32]
    """Of the shape (tokens, width)."""
    offsets: NDArray[np.int64]
    """Sequence n is `values[offsets[n] : offsets[n + 1]]`."""

    def means(self) -> NDArray[np.float32]:
        """Return each sequence's mean, as (sequences, width). That of an empty one is zero."""
        lengths = np.diff(self.offsets)
        means = np.zeros((len(lengths), self.values.shape[1]), np.float32)
        has_tokens = lengths > 0
        sums = np.add.reduceat(self.values, self.offsets[:-1][has_tokens])
        means[has_tokens] = sums / lengths[has_tokens, None]
        return means


@dataclass(frozen=True)
class Vectors:
    """The rows of one site under one pooling, at some layers."""

    read: Callable[[int, NDArray], NDArray[np.float32]]
    """`read(layer, rows)` gives an array (rows, width). Of a sequence it gives the mean."""
    layers: Sequence[int]
    """The model's numbers for the layers that there are, in rising order."""
    width: int
    """That of the site, which need not be that of the residual stream."""
    read_sequences: Callable[[int, NDArray], Sequences] | None = None
    """`read_sequences(layer, rows)` gives those rows' sequences. None if rows are not sequences."""

    @classmethod
    def from_array(cls, stack: NDArray, layers: Sequence[int] | None = None) -> "Vectors":
        """Wrap an array (layers, rows, width), whose layers are by default 0 and up."""
        index_of_layer = {layer: index for index, layer in enumerate(layers or range(len(stack)))}

        def read(layer: int, rows: NDArray) -> NDArray[np.float32]:
            return np.asarray(stack[index_of_layer[layer], rows], np.float32)

        return cls(read, sorted(index_of_layer), stack.shape[2])

    def as_sequences(self, offsets: NDArray) -> "Vectors":
        """Group the rows: row n of the result is the sequence `offsets[n]` to `offsets[n + 1]`."""

        def read_sequences(layer: int, rows: NDArray) -> Sequences:
            starts = offsets[:-1][rows]
            lengths = offsets[1:][rows] - starts
            new_offsets = np.concatenate([[0], np.cumsum(lengths)])
            tokens = np.arange(new_offsets[-1]) + np.repeat(starts - new_offsets[:-1], lengths)
            return Sequences(self.read(layer, tokens), new_offsets)

        def read(layer: int, rows: NDArray) -> NDArray[np.float32]:
            return read_sequences(layer, rows).means()

        return Vectors(read, self.layers, self.width, read_sequences)

    def select_rows(self, columns: Sequence[NDArray]) -> "Vectors":
        """Select rows: row n of the result holds row `column[n]` of each column, side by side.

        Sequences stay sequences under one column. Under several, only their means remain.
        """

        def read(layer: int, rows: NDArray) -> NDArray[np.float32]:
            parts = [self.read(layer, column[rows]) for column in columns]
            return parts[0] if len(parts) == 1 else np.hstack(parts)

        read_all_sequences = self.read_sequences
        if read_all_sequences is None or len(columns) != 1:
            return Vectors(read, self.layers, len(columns) * self.width)

        def read_sequences(layer: int, rows: NDArray) -> Sequences:
            return read_all_sequences(layer, columns[0][rows])

        return Vectors(read, self.layers, self.width, read_sequences)
