"""The products that the measures share: once a layer, and once a pair. All in float64."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from pipeline.errors import InputError
from pipeline.similarity.stored import FEW_NEURONS

# Directions with a smaller share of the top variance are rounding error, such as the one
# that layer norm removes.
_RANK_TOLERANCE = 1e-12
_CONSTANT_TOLERANCE = 1e-12
# In a narrower layer, a few neurons are much of it anyway.
_MIN_WIDTH = 16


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
        self._noise = noise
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

    @cached_property
    def scale(self) -> Tensor:
        """What z-scores each neuron. One that is constant but for rounding stays out."""
        spread = torch.linalg.vector_norm(self.centred, dim=0) / self.rows**0.5
        return torch.where(spread > self._noise**0.5 * self.mean.abs(), 1 / spread, 0)

    @cached_property
    def standardised(self) -> "Layer":
        return Layer(self.centred * self.scale)

    def dominance(self) -> float | None:
        """The share of the variance that a few neurons hold, if that is most of it."""
        if self.constant or self.width < _MIN_WIDTH:
            return None
        energy = torch.linalg.vector_norm(self.centred, dim=0).square()
        share = float(energy.topk(FEW_NEURONS).values.sum() / energy.sum())
        return share if share > 0.5 else None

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
        if "standardised" in vars(self):
            other.standardised = self.standardised.permuted(order)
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

    @cached_property
    def standardised(self) -> "Pair":
        pair = Pair(self.x.standardised, self.y.standardised)
        # Scaling this product is far less work than taking another.
        pair.cross = self.x.scale[:, None] * self.cross * self.y.scale
        return pair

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
