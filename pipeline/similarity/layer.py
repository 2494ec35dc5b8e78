"""The products that the measures share: once a layer, and once a pair. All in float64."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from pipeline.errors import InputError

# Directions with a smaller share of the top variance are rounding error, such as the one
# that layer norm removes.
_RANK_TOLERANCE = 1e-12
_CONSTANT_TOLERANCE = 1e-12


class Undefined(InputError):
    """The measure has no meaningful value for this input."""


class Layer:
    """Vectors of shape (rows, width)."""

    def __init__(self, vectors: Tensor) -> None:
        self.rows, self.width = vectors.shape
        self.mean = vectors.mean(0, dtype=torch.float64)
        self.centred = vectors.to(torch.float64) - self.mean
        self.row_energy = self.centred.square().sum(1)
        # Rows that differ only in the last bit of a float32 are one vector, computed twice.
        noise = _CONSTANT_TOLERANCE if vectors.dtype != torch.float64 else _CONSTANT_TOLERANCE**2
        self.constant = bool(self.row_energy.mean() <= noise * self.mean.square().sum())
        self._derived: dict[Callable[[Layer], Tensor], Tensor] = {}

    @cached_property
    def scatter(self) -> Tensor:
        return self.centred.T @ self.centred

    @cached_property
    def spectrum(self) -> tuple[Tensor, Tensor]:
        """The non-zero singular values, largest first, and their directions as columns."""
        values, directions = torch.linalg.eigh(self.scatter)
        kept = values > _RANK_TOLERANCE * values[-1]
        return values[kept].sqrt().flip(0), directions[:, kept].flip(1)

    @cached_property
    def whitener(self) -> Tensor:
        values, directions = self.spectrum
        return directions / values

    def once(self, derive: Callable[["Layer"], Tensor]) -> Tensor:
        """What a measure needs of one layer, kept for all the pairs that the layer is in."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return self._derived[derive]

    def permuted(self, order: Tensor) -> "Layer":
        """The rows in another order, which leaves the scatter and its spectrum alone."""
        other = copy(self)
        other.centred, other.row_energy = self.centred[order], self.row_energy[order]
        other._derived = {}
        return other


class Pair:
    def __init__(self, x: Layer, y: Layer) -> None:
        if x.constant or y.constant:
            raise Undefined("every example has the same vector, so there is nothing to compare")
        self.x, self.y = x, y

    @cached_property
    def cross(self) -> Tensor:
        return self.x.scatter if self.x is self.y else self.x.centred.T @ self.y.centred

    @cached_property
    def whitened(self) -> Tensor:
        """Its singular values are the canonical correlations; its axes the principal directions."""
        return self.x.whitener.T @ self.cross @ self.y.whitener

    def require_more_rows_than(self, x_width: int, y_width: int) -> None:
        if self.x.rows <= x_width + y_width:
            raise Undefined(
                f"CCA needs more examples than the two widths together, or it finds perfect "
                f"correlations in noise: there are {self.x.rows} rows for {x_width} + {y_width}"
            )


@dataclass(frozen=True)
class Measure:
    compute: Callable[[Pair], tuple[float, float]]
    """The similarity of x to y, and of y to x. It may raise `Undefined`."""
    title: str
    description: str
    """Its sentence in the report's methods."""
