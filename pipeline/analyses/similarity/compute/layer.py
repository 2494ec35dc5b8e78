"""The products that the measures share: once a layer, and once a pair."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

import torch
from torch import Tensor

from pipeline.analyses.similarity.stored import FEW_NEURONS
from pipeline.errors import InputError
from pipeline.runtime.cores import cached
from pipeline.store.cache import NO_CACHE, Arrays, Cache

# Directions with a smaller share of the top variance are rounding error, such as the one
# that layer norm removes.
_RANK_TOLERANCE = 1e-12
# Four times the variance that rounding to float16 adds to a number, over its square.
_HALF_NOISE = 1.7e-7
_CONSTANT_TOLERANCE = 1e-12
# In a narrower layer, a few neurons are much of it anyway.
_MIN_WIDTH = 16
# From rows × width² of this size, a layer's bases are held in float32.
LARGE = 10**8
SAME_VECTOR = "every example has the same vector, so there is nothing to compare"
T = TypeVar("T")


class Undefined(InputError):
    """The measure has no meaningful value for this input."""


class Decomposition(NamedTuple):
    """Xc = U S Vᵀ, largest first, without the directions that are only rounding."""

    basis: Tensor
    """U, as (rows, rank)."""
    values: Tensor
    loadings: Tensor
    """V S, as (width, rank)."""


class Layer:
    """Vectors of shape (rows, width), centred in `dtype`. Its decomposition goes to `kept`."""

    def __init__(
        self, vectors: Tensor, kept: Cache = NO_CACHE, dtype: torch.dtype = torch.float64
    ) -> None:
        self.rows, self.width = vectors.shape
        self.given, self.kept, self.is_exact = vectors, kept, vectors.dtype == torch.float64
        self.centred = vectors.to(dtype, copy=True)
        self.mean = self.centred.mean(0)
        self.centred -= self.mean
        self.row_energy = torch.linalg.vector_norm(self.centred, dim=1).square()
        # Rows that differ only in the last bit of a float32 are one vector, computed twice.
        self._noise = _CONSTANT_TOLERANCE ** (2 if self.is_exact else 1)
        self.constant = bool(self.row_energy.mean() <= self._noise * self.mean.square().sum())
        self.raw: Layer | None = None
        self._derived: dict[Callable[[Layer], Tensor], Tensor] = {}

    @cached
    def scatter(self) -> Tensor:
        return self.centred.T @ self.centred

    @cached
    def decomposition(self) -> Decomposition:
        arrays = self.kept.get(self._decomposed, "decompositions")
        parts = (torch.from_numpy(arrays[name]) for name in Decomposition._fields)
        # Copied, since a product's last bits can depend on where in memory it starts.
        return Decomposition(*(part.to(self.centred.device, copy=True) for part in parts))

    def _decomposed(self) -> Arrays:
        variances, directions = torch.linalg.eigh(self.centred.T @ self.centred)
        rounding = self._rounding() @ directions.square()
        real = variances > rounding.clamp_min(_RANK_TOLERANCE * variances[-1])
        real[-1] = True
        values, directions = variances[real].sqrt().flip(0), directions[:, real].flip(1)
        narrow = not self.is_exact and self.rows * self.width**2 >= LARGE
        dtype = torch.float32 if narrow else torch.float64
        basis, loadings = self.centred @ (directions / values), directions * values
        parts = Decomposition(basis.to(dtype), values, loadings.to(dtype))
        return {name: part.contiguous().cpu().numpy() for name, part in parts._asdict().items()}

    def _rounding(self) -> Tensor:
        """By neuron, the scatter that storage in float16 could account for."""
        if self.raw:
            return self.raw._rounding() * self.raw.scale.square()
        if self.is_exact or not torch.equal(self.given.half().to(self.given), self.given):
            return torch.zeros_like(self.mean)
        return _HALF_NOISE * torch.linalg.vector_norm(self.given.double(), dim=0).square()

    @cached
    def scale(self) -> Tensor:
        """What z-scores each neuron. One that is constant but for rounding stays out."""
        spread = (self.centred.square().sum(0) / self.rows).sqrt()
        return torch.where(spread > self._noise**0.5 * self.mean.abs(), 1 / spread, 0)

    @cached
    def standardised(self) -> "Layer":
        scores = self.centred * self.scale
        other = Layer(scores, self.kept.under("standardised"), scores.dtype)
        # A copy without this property, so that the two do not keep each other alive.
        other.given, other.is_exact, other.raw = self.given, self.is_exact, copy(self)
        return other

    def dominance(self) -> float | None:
        """The share of the variance that a few neurons hold, if that is most of it."""
        if self.constant or self.width < _MIN_WIDTH:
            return None
        energy = self.centred.square().sum(0)
        share = float(energy.topk(FEW_NEURONS).values.sum() / energy.sum())
        return share if share > 0.5 else None

    def once(self, derive: Callable[["Layer"], Tensor]) -> Tensor:
        """What a measure needs of one layer, kept for all the pairs that the layer is in."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return self._derived[derive]

    def permuted(self, order: Tensor) -> "Layer":
        return _Permuted(self, order)


class _Permuted(Layer):
    """The rows in another order, which leaves the scatter and its spectrum alone."""

    def __init__(self, source: Layer, order: Tensor) -> None:
        for name in ("rows", "width", "mean", "constant", "raw"):
            setattr(self, name, getattr(source, name))
        self.centred, self.row_energy = source.centred[order], source.row_energy[order]
        self._source, self._order, self._derived = source, order, {}

    @cached
    def scatter(self) -> Tensor:
        return self._source.scatter

    @cached
    def scale(self) -> Tensor:
        return self._source.scale

    @cached
    def decomposition(self) -> Decomposition:
        parts = self._source.decomposition
        return parts._replace(basis=parts.basis[self._order])

    @cached
    def standardised(self) -> Layer:
        return self._source.standardised.permuted(self._order)


def light_layer(vectors: Tensor) -> Layer:
    """In float32, unless it comes in float64."""
    return Layer(vectors, dtype=torch.promote_types(vectors.dtype, torch.float32))


class Pair:
    def __init__(self, x: Layer, y: Layer, raw: "Pair | None" = None) -> None:
        """`raw` is the pair that these layers are the standardised form of."""
        if x.constant or y.constant:
            raise Undefined(SAME_VECTOR)
        self.x, self.y, self.raw = x, y, raw
        self._derived: dict[Callable[[Pair], object], object] = {}

    @cached
    def cross(self) -> Tensor:
        if raw := self.raw:
            # Scaling that product is far less work than taking another.
            return raw.x.scale[:, None] * raw.cross * raw.y.scale
        return self.x.scatter if self.x is self.y else self.x.centred.T @ self.y.centred

    @cached
    def whitened(self) -> Tensor:
        """Its singular values are the canonical correlations; its axes the principal directions."""
        return self.leading(self.x.width, self.y.width)

    def leading(self, x_rank: int, y_rank: int) -> Tensor:
        """That corner of `whitened`, computed alone."""
        x, y = self.x.decomposition.basis[:, :x_rank], self.y.decomposition.basis[:, :y_rank]
        dtype = torch.promote_types(x.dtype, y.dtype)
        return x.to(dtype).T @ y.to(dtype)

    @property
    def standardised(self) -> "Pair":
        return Pair(self.x.standardised, self.y.standardised, self)

    def once(self, derive: Callable[["Pair"], T]) -> T:
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return cast(T, self._derived[derive])

    def require_more_rows_than(self, x_width: int, y_width: int) -> None:
        if self.x.rows <= x_width + y_width:
            raise Undefined(
                f"CCA needs more examples than the two widths together, or it finds perfect "
                f"correlations in noise: there are {self.x.rows} rows for {x_width} + {y_width}"
            )


@dataclass(frozen=True)
class GramForm:
    """A measure that is the cosine between two layers' n × n matrices, each made from Xc Xcᵀ."""

    prepare: Callable[[Layer], Tensor]
    """What `rows` needs of the whole layer."""
    rows: Callable[[Tensor, int, Tensor], None]
    """Given some rows of Xc Xcᵀ, the number of the first and that, it makes them the matrix's."""
    least: Callable[[Layer], float]
    undefined: str
    """The reason, where the matrix's sum of squares is not above the least."""


@dataclass(frozen=True)
class Measure:
    compute: Callable[[Pair], tuple[float, float]]
    """The similarity of x to y, and of y to x. It may raise `Undefined`."""
    title: str
    description: str
    """Its sentence in the report's methods."""
    gram: GramForm | None = None
    decomposes: Callable[[int, int, int], bool] | None = None
    """For a kind of CCA: whether it needs the decompositions, from the rows and the two widths."""
