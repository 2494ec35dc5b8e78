"""An array of vectors that remembers what they are, so that a probe can refuse the wrong ones."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pipeline.vectors.stored import Origin


class Embedded(np.ndarray):
    """(layers, examples, width), or one layer. Indexing keeps `origin`; arithmetic drops it."""

    origin: Origin | None
    layers: list[int] | None
    """The model's number for each."""

    @classmethod
    def of(cls, stack: NDArray, origin: Origin, layers: list[int] | None = None) -> Self:
        vectors = stack.view(cls)
        vectors.origin, vectors.layers = origin, layers or list(range(len(stack)))
        return vectors

    def __array_finalize__(self, source: Any) -> None:
        self.origin = getattr(source, "origin", None)
        # A copy or a cast. After any other change only `__getitem__` can tell the layers.
        alike = getattr(source, "shape", None) == self.shape
        self.layers = getattr(source, "layers", None) if alike else None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return plain[()] if return_scalar else plain

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        if isinstance(part, Embedded) and self.layers:
            first = key[0] if isinstance(key, tuple) and key else key
            part.layers = self.layers
            if self.ndim == 3:
                simple = isinstance(first, slice) or (first is not None and np.ndim(first) < 2)
                part.layers = np.array(self.layers)[first].ravel().tolist() if simple else None
        return part

    def __reduce_ex__(self, protocol: Any) -> Any:
        """As a plain array, which opens without Layerscope."""
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))
