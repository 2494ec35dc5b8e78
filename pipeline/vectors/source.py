"""The one interface through which anything reads vectors, from a dump or from memory.

Vectors are read one layer at a time, so that only the layers at work are in memory. A row is one
vector. It may also have the unpooled vectors of its tokens, which are read a few texts at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

# A block holds about this many numbers, or else a single text.
BLOCK_FLOATS = 1 << 20


class TokenBlock(NamedTuple):
    """The tokens of some texts of like length, padded to that of the longest."""

    texts: NDArray[np.int64]
    """The position of each among the rows that were asked for, as (texts,)."""
    vectors: NDArray
    """As (texts, tokens, width), in the type that is stored. Padding repeats the last token."""
    mask: NDArray[np.bool_]
    """False for padding, as (texts, tokens)."""


@dataclass(frozen=True)
class TokenSource:
    """The vectors of each row's tokens, at some layers."""

    read: Callable[[int, NDArray], NDArray]
    """`read(layer, tokens)` gives an array (tokens, width), in the type that is stored."""
    layers: Sequence[int]
    width: int
    starts: NDArray[np.int64]
    """The number of each row's first token. Its others follow it."""
    lengths: NDArray[np.int64]
    digest: str = ""
    """Stands for all that `read` can give, in cache keys."""

    def select_rows(self, rows: NDArray) -> Self:
        """Select rows: row n of the result is row `rows[n]`."""
        return replace(self, starts=self.starts[rows], lengths=self.lengths[rows])

    def blocks(self, layer: int, rows: NDArray, floats: int = BLOCK_FLOATS) -> Iterator[TokenBlock]:
        """Read these rows' tokens a block at a time, so that their number costs no memory."""
        longest_first = np.argsort(-self.lengths[rows], kind="stable")
        first = 0
        while first < len(rows):
            length = int(self.lengths[rows[longest_first[first]]])
            texts = longest_first[first : first + max(1, floats // (length * self.width))]
            # A far shorter text would be mostly padding, and waits for the next block.
            texts = texts[2 * self.lengths[rows[texts]] >= length]
            first += len(texts)
            lengths = self.lengths[rows[texts], None]
            tokens = self.starts[rows[texts], None] + np.minimum(np.arange(length), lengths - 1)
            vectors = self.read(layer, tokens.ravel()).reshape(*tokens.shape, self.width)
            yield TokenBlock(texts, vectors, np.arange(length) < lengths)

    def means(self, layer: int) -> NDArray[np.float32]:
        """Return the mean of each row's tokens, as (rows, width)."""
        means = np.empty((len(self.lengths), self.width), np.float32)
        for block in self.blocks(layer, np.arange(len(means))):
            weights = block.mask / block.mask.sum(1, keepdims=True)
            vectors = block.vectors.astype(np.float32, copy=False)
            means[block.texts] = (weights[:, None].astype(np.float32) @ vectors)[:, 0]
        return means


@dataclass(frozen=True)
class Vectors:
    """The rows of one site under one pooling, at some layers."""

    read: Callable[[int, NDArray], NDArray[np.float32]]
    """`read(layer, rows)` gives an array (rows, width)."""
    layers: Sequence[int]
    """The model's numbers for the layers that there are, in rising order."""
    width: int
    """That of the site, which need not be that of the residual stream."""
    tokens: TokenSource | None = None
    """Where each row is the mean of a text's tokens, those tokens, at some of the `layers`."""

    @classmethod
    def from_array(
        cls, stack: NDArray, layers: Sequence[int] | None = None, tokens: TokenSource | None = None
    ) -> "Vectors":
        """Wrap an array (layers, rows, width), whose layers are by default 0 and up."""
        index_of_layer = {layer: index for index, layer in enumerate(layers or range(len(stack)))}

        def read(layer: int, rows: NDArray) -> NDArray[np.float32]:
            return np.asarray(stack[index_of_layer[layer], rows], np.float32)

        return cls(read, sorted(index_of_layer), stack.shape[2], tokens)

    def select_rows(self, columns: Sequence[NDArray]) -> "Vectors":
        """Select rows: row n of the result holds row `column[n]` of each column, side by side.

        Rows keep their tokens under one column, and lose them under several.
        """

        def read(layer: int, rows: NDArray) -> NDArray[np.float32]:
            parts = [self.read(layer, column[rows]) for column in columns]
            return parts[0] if len(parts) == 1 else np.hstack(parts)

        tokens = self.tokens.select_rows(columns[0]) if self.tokens and len(columns) == 1 else None
        return Vectors(read, self.layers, len(columns) * self.width, tokens)
