"""Shows a dump of heads as one set of features for each head."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from pipeline.vectors.source import Vectors


def by_head(vectors: Vectors, heads: int) -> Vectors:
    """Give each head the place of a layer. They are numbered from 0, through all layers.

    Args:
        vectors: At the site `heads`.
        heads: How many lie side by side in a layer.
    """
    width = vectors.width // heads

    @lru_cache(maxsize=1)
    def read_layer(layer: int, rows: bytes) -> NDArray[np.float32]:
        return vectors.read(layer, np.frombuffer(rows, np.int64))

    def read(number: int, rows: NDArray) -> NDArray[np.float32]:
        layer_index, head = divmod(number, heads)
        states = read_layer(vectors.layers[layer_index], rows.astype(np.int64).tobytes())
        return states[:, head * width : (head + 1) * width].copy()

    return Vectors(read, range(len(vectors.layers) * heads), width)
