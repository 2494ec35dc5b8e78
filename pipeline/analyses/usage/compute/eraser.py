"""A fitted eraser: an affine map that removes a few directions from vectors. See `leace`."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pipeline.errors import InputError
from pipeline.vectors.embedded import Embedded, origin_and_layers
from pipeline.vectors.stored import Origin


@dataclass(frozen=True, repr=False, eq=False)
class Eraser:
    """Maps x to x − (x − mean) read writeᵀ, for arrays or tensors of shape (..., width).

    Attributes:
        mean: The mean of the vectors on which it was fitted, as (width,).
        read: Measures how much of the concept a vector holds, as (width, rank).
        write: The directions along which that much is subtracted, as (width, rank).
        origin: Where those vectors came from, if that is known.
        layer: Their layer, if that is known.
        spares: Whether it leaves special tokens as they are when it runs inside a model.
    """

    mean: Tensor
    read: Tensor
    write: Tensor
    origin: Origin | None = None
    layer: int | None = None
    spares_special_tokens: bool = True

    def __repr__(self) -> str:
        return f"Eraser(width={self.width}, rank={self.rank})"

    @property
    def width(self) -> int:
        """The width of the vectors that it takes."""
        return len(self.mean)

    @property
    def rank(self) -> int:
        """The number of directions that it removes."""
        return self.read.shape[1]

    def text_only(self) -> Self:
        """Return a copy that spares special tokens, even if it was fitted on `cls` vectors."""
        return replace(self, spares_special_tokens=True)

    def to(self, device: torch.device) -> Self:
        """Return a copy whose tensors are on `device`."""
        return replace(
            self, mean=self.mean.to(device), read=self.read.to(device), write=self.write.to(device)
        )

    def require_same_model(self, origin: Origin | None) -> None:
        """Refuse vectors that are known to come from another model."""
        if not self.origin or not origin:
            return
        difference = self.origin.model_difference(origin)
        if difference:
            raise InputError(f"The eraser was fitted on another model: {difference}.")

    def __call__(self, states: Any) -> Any:
        """Erase a tensor or an array. Vectors from `embed` keep the record of their origin."""
        if isinstance(states, Tensor):
            return self._erase(states)
        origin, layers = origin_and_layers(states)
        self.require_same_model(origin)
        array = np.array(states)
        if array.dtype.kind != "f":
            array = array.astype(np.float64)
        erased = self._erase(torch.from_numpy(array)).numpy()
        if origin and layers:
            return Embedded.of(erased, origin, layers, states.numbered)
        return erased

    def _erase(self, states: Tensor) -> Tensor:
        """Compute in at least float32, and return floating-point states in their own type."""
        if states.shape[-1:] != (self.width,):
            raise InputError(
                f"The eraser takes vectors of width {self.width}, and these have the shape "
                f"{tuple(states.shape)}."
            )
        x = states.to(torch.promote_types(states.dtype, torch.float32))
        # The type changes before the device does, since some devices have no float64.
        mean = self.mean.to(x.dtype).to(x.device)
        read = self.read.to(x.dtype).to(x.device)
        write = self.write.to(x.dtype).to(x.device)
        erased = x - (x - mean) @ read @ write.T
        return erased.to(states.dtype) if states.is_floating_point() else erased
