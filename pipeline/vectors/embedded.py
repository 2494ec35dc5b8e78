"""An array of vectors that remembers what they are, so that a probe can refuse the wrong ones."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import InputError
from pipeline.vectors.stored import Origin


class Embedded(np.ndarray):
    """Vectors of shape (layers, examples, width), or (examples, width) for one layer.

    Indexing, `copy` and `astype` keep the attributes. Anything else could move layers, and so
    drops them.

    Attributes:
        origin: The model, site and pooling that gave the vectors.
        layers: The model's number for each layer.
        numbered: Whether the call chose the layers, so that tables name them by those numbers
            and not by their place.
    """

    origin: Origin | None = None
    layers: list[int] | None = None
    numbered: bool = False

    @classmethod
    def of(cls, stack: NDArray, origin: Origin, layers: list[int], numbered: bool = False) -> Self:
        """Attaches the attributes to a view of a plain array."""
        vectors = stack.view(cls)
        vectors.origin = origin
        vectors.layers = layers
        vectors.numbered = numbered
        return vectors

    def _pass_on(self, derived: Any, layers: list[int] | None) -> Any:
        """Gives this array's attributes to one derived from it, if its layers are known."""
        if isinstance(derived, Embedded) and layers:
            derived.origin = self.origin
            derived.layers = layers
            derived.numbered = self.numbered
        return derived

    def copy(self, *arguments: Any, **options: Any) -> Any:
        """Copies as numpy does, and keeps the attributes."""
        return self._pass_on(super().copy(*arguments, **options), self.layers)

    def astype(self, *arguments: Any, **options: Any) -> Any:
        """Converts as numpy does, and keeps the attributes."""
        return self._pass_on(super().astype(*arguments, **options), self.layers)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Makes the result of arithmetic a plain array or scalar."""
        plain = np.asarray(array)
        return plain[()] if return_scalar else plain

    def __getitem__(self, key: Any) -> Any:
        """Indexes as numpy does, and follows which layers remain."""
        part = super().__getitem__(key)
        layers = self.layers
        if layers and self.ndim == 3:
            layers = _select_layers(layers, key)
        return self._pass_on(part, layers)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickles as a plain array, which opens without Layerscope."""
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _select_layers(layers: list[int], key: Any) -> list[int] | None:
    """Returns the layers that an index leaves, or None if it adds an axis before or among them."""
    layer_index = key[0] if isinstance(key, tuple) and key else key
    if layer_index is None:
        return None
    if not isinstance(layer_index, slice) and np.ndim(layer_index) >= 2:
        return None
    selected: list[int] = np.array(layers)[layer_index].ravel().tolist()
    return selected


def layer_numbers(features: object, count: int) -> list[int]:
    """Returns what a table calls each of the `count` layers of these features."""
    if isinstance(features, Embedded) and features.numbered:
        layers = features.layers or []
        if len(layers) == count:
            return layers
    return list(range(count))


def origin_and_layers(features: object) -> tuple[Origin | None, list[int] | None]:
    """Returns the features' origin and layers, if they know them.

    Raises:
        InputError: If indexing took away the axis of examples, so that layers would pass for them.
    """
    if not isinstance(features, Embedded) or not features.layers:
        return None, None
    layer_count = len(features) if features.ndim == 3 else 1
    if len(features.layers) != layer_count:
        raise InputError(
            f"These vectors, of shape {features.shape}, hold {len(features.layers)} layers and "
            "have lost an axis. For one example, index with a list: vectors[:, [0]]."
        )
    return features.origin, features.layers
