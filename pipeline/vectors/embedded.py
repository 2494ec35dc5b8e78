"""An array of vectors that remembers what they are, so that a probe can refuse the wrong ones."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import InputError
from pipeline.vectors.stored import Origin


class Embedded(np.ndarray):
    """(layers, examples, width), or one layer.

    Indexing, `copy` and `astype` keep `origin`. Anything else could move layers, and drops it.
    """

    origin: Origin | None = None
    layers: list[int] | None = None
    """The model's number for each."""
    numbered: bool = False
    """Whether the call chose them, so that tables name them by those numbers and not by place."""

    @classmethod
    def of(cls, stack: NDArray, origin: Origin, layers: list[int], numbered: bool = False) -> Self:
        vectors = stack.view(cls)
        vectors.origin, vectors.layers = origin, layers
        vectors.numbered = numbered
        return vectors

    def _like(self, other: Any, layers: list[int] | None) -> Any:
        if isinstance(other, Embedded) and layers:
            other.origin, other.layers, other.numbered = self.origin, layers, self.numbered
        return other

    def copy(self, *arguments: Any, **options: Any) -> Any:
        return self._like(super().copy(*arguments, **options), self.layers)

    def astype(self, *arguments: Any, **options: Any) -> Any:
        return self._like(super().astype(*arguments, **options), self.layers)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return plain[()] if return_scalar else plain

    def __getitem__(self, key: Any) -> Any:
        part, layers = super().__getitem__(key), self.layers
        if layers and self.ndim == 3:
            first = key[0] if isinstance(key, tuple) and key else key
            simple = isinstance(first, slice) or (first is not None and np.ndim(first) < 2)
            layers = np.array(layers)[first].ravel().tolist() if simple else None
        return self._like(part, layers)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """As a plain array, which opens without Layerscope."""
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def layer_numbers(features: object, count: int) -> list[int]:
    """What a table calls each of their `count` layers."""
    if isinstance(features, Embedded) and features.numbered and len(features.layers or ()) == count:
        return features.layers or []
    return list(range(count))


def record_of(features: object) -> tuple[Origin | None, list[int] | None]:
    """Their origin and layers, if they know them."""
    if not isinstance(features, Embedded) or not features.layers:
        return None, None
    if len(features.layers) != (len(features) if features.ndim == 3 else 1):
        raise InputError(
            f"These vectors, of shape {features.shape}, hold {len(features.layers)} layers and "
            "have lost an axis. For one example, index with a list: vectors[:, [0]]."
        )
    return features.origin, features.layers
