"""What a measure of similarity is, and what it is given.

A `Measure` is a function of a `Pair` of `Layer`s. Most measures need the same few matrix products.
So a layer and a pair compute each product on first use, and keep it for all the other measures.

X and Y stand for two layers' vectors, as (rows, width). A row is an example. Xc and Yc are the same
with each neuron's mean subtracted.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import TypeVar, cast

import torch
from torch import Tensor

from pipeline.analyses.similarity.compute.decomposition import Decomposition, decompose
from pipeline.analyses.similarity.stored import FEW_NEURONS
from pipeline.errors import InputError
from pipeline.runtime.cores import unlocked_cached_property
from pipeline.store.cache import NO_CACHE, Arrays, Cache

# Rounding a number x to float16 adds a variance of about a quarter of this times x².
_FLOAT16_NOISE = 1.7e-7
# A variance under this share of the squared mean is the rounding error of float32.
_FLOAT32_NOISE = 1e-12
# In a narrower layer, a few neurons always hold much of the variance.
_MIN_DOMINATED_WIDTH = 16
# Once rows × width² reaches this, a layer's decomposition is stored in float32.
LARGE = 10**8
SAME_VECTOR = "every example has the same vector, so there is nothing to compare"
T = TypeVar("T")


class Undefined(InputError):
    """A measure raises this for two layers between which it has no meaningful value.

    The message is the reason, as a clause without a full stop, such as "it needs at least 4
    examples". A study leaves that cell empty, gives the reason in its report, and goes on.
    """


class Layer:
    """One layer's vectors, with what the measures derive from them.

    Args:
        vectors: X, as (rows, width).
        cache: Where the decomposition is stored, for other jobs that need the same layer.
        dtype: What the vectors are centred and multiplied in.

    Attributes:
        rows: The number of examples.
        width: The number of neurons.
        centred: Xc, as (rows, width).
        mean: Each neuron's mean, as (width,). X is `centred + mean`.
        row_energy: The squared length of each row of Xc, as (rows,).
        is_constant: Whether all examples have the same vector, but for rounding.
        raw: The layer of which this is the standardised form, if it is one.
    """

    def __init__(
        self, vectors: Tensor, cache: Cache = NO_CACHE, dtype: torch.dtype = torch.float64
    ) -> None:
        self.rows, self.width = vectors.shape
        self.centred = vectors.to(dtype, copy=True)
        self.mean = self.centred.mean(0)
        self.centred -= self.mean
        self.row_energy = torch.linalg.vector_norm(self.centred, dim=1).square()
        self.raw: Layer | None = None

        self._original = vectors
        self._came_in_float64 = vectors.dtype == torch.float64
        self._cache = cache
        self._derived: dict[Callable[[Layer], object], object] = {}
        # Rows that differ only in their last bits are one vector that was computed twice.
        self._noise = _FLOAT32_NOISE**2 if self._came_in_float64 else _FLOAT32_NOISE
        self.is_constant = bool(self.row_energy.mean() <= self._noise * self.mean.square().sum())

    @unlocked_cached_property
    def scatter(self) -> Tensor:
        """Xcᵀ Xc, as (width, width)."""
        return self.centred.T @ self.centred

    @unlocked_cached_property
    def decomposition(self) -> Decomposition:
        """The singular value decomposition of Xc."""
        arrays = self._cache.get(self._decomposition_arrays, "decompositions")
        parts = []
        for name in Decomposition._fields:
            # Copying aligns it. A product's last bits can depend on where in memory it starts.
            parts.append(torch.from_numpy(arrays[name]).to(self.centred.device, copy=True))
        return Decomposition(*parts)

    @unlocked_cached_property
    def scale(self) -> Tensor:
        """The factor that z-scores each neuron. It is 0 if only rounding makes the neuron vary."""
        deviation = (self.centred.square().sum(0) / self.rows).sqrt()
        varies = deviation > self._noise**0.5 * self.mean.abs()
        return torch.where(varies, 1 / deviation, 0)

    @unlocked_cached_property
    def standardised(self) -> "Layer":
        """This layer with each neuron z-scored."""
        z_scores = self.centred * self.scale
        layer = Layer(z_scores, self._cache.under("standardised"), z_scores.dtype)
        layer._original = self._original
        layer._came_in_float64 = self._came_in_float64
        # The copy does not refer back to the new layer, so the two cannot keep each other alive.
        layer.raw = copy(self)
        return layer

    def once(self, derive: Callable[["Layer"], T]) -> T:
        """Returns `derive(self)`, and keeps it for all the other pairs that this layer is in.

        The function is the key, so define it at the top of a module. A new lambda is a new key.
        """
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return cast(T, self._derived[derive])

    def permuted(self, order: Tensor) -> "Layer":
        """Returns this layer with its rows in the given order."""
        return _PermutedLayer(self, order)

    def dominance(self) -> float | None:
        """Returns the share of the variance that a few neurons hold, if that is over a half."""
        if self.is_constant or self.width < _MIN_DOMINATED_WIDTH:
            return None
        neuron_energy = self.centred.square().sum(0)
        share = float(neuron_energy.topk(FEW_NEURONS).values.sum() / neuron_energy.sum())
        return share if share > 0.5 else None

    def has_zero_vector(self) -> bool:
        """Tells whether an example's vector was exactly zero before it was centred or scaled."""
        return not self._original.any(1).all()

    def _decomposition_arrays(self) -> Arrays:
        """Computes the decomposition, in the form that the cache stores."""
        is_large = self.rows * self.width**2 >= LARGE
        dtype = torch.float32 if is_large and not self._came_in_float64 else torch.float64
        parts = decompose(self.centred, self._rounding_scatter(), dtype)
        return {name: part.contiguous().cpu().numpy() for name, part in parts._asdict().items()}

    def _rounding_scatter(self) -> Tensor:
        """Gives each neuron's sum of squares that storage in float16 could account for."""
        if self.raw:
            return self.raw._rounding_scatter() * self.raw.scale.square()
        vectors = self._original
        if self._came_in_float64 or not torch.equal(vectors.half().to(vectors), vectors):
            # These vectors were never stored in float16.
            return torch.zeros_like(self.mean)
        return _FLOAT16_NOISE * torch.linalg.vector_norm(vectors.double(), dim=0).square()


class _PermutedLayer(Layer):
    """A layer with its rows in another order. It reuses all that the order leaves unchanged."""

    def __init__(self, source: Layer, order: Tensor) -> None:
        # `Layer.__init__` would take the mean again, and round it differently.
        self.rows = source.rows
        self.width = source.width
        self.centred = source.centred[order]
        self.mean = source.mean
        self.row_energy = source.row_energy[order]
        self.is_constant = source.is_constant
        self.raw = source.raw
        self._original = source._original
        self._derived = {}
        self._source = source
        self._order = order

    @unlocked_cached_property
    def scatter(self) -> Tensor:
        return self._source.scatter

    @unlocked_cached_property
    def scale(self) -> Tensor:
        return self._source.scale

    @unlocked_cached_property
    def decomposition(self) -> Decomposition:
        parts = self._source.decomposition
        return parts._replace(basis=parts.basis[self._order])

    @unlocked_cached_property
    def standardised(self) -> Layer:
        return self._source.standardised.permuted(self._order)


def light_layer(vectors: Tensor) -> Layer:
    """Makes a layer that computes in float32, unless the vectors come in float64."""
    return Layer(vectors, dtype=torch.promote_types(vectors.dtype, torch.float32))


class Pair:
    """Two layers over the same examples, which is what a measure is given.

    Attributes:
        x: The first layer.
        y: The second. Its width may differ.
        raw: The pair of which this is the standardised form, if it is one.

    Raises:
        Undefined: If a layer is constant. So no measure has to check for that.
    """

    def __init__(self, x: Layer, y: Layer, raw: "Pair | None" = None) -> None:
        if x.is_constant or y.is_constant:
            raise Undefined(SAME_VECTOR)
        self.x = x
        self.y = y
        self.raw = raw
        self._derived: dict[Callable[[Pair], object], object] = {}

    @unlocked_cached_property
    def cross(self) -> Tensor:
        """Xcᵀ Yc, as (x.width, y.width)."""
        if self.raw:
            # Scaling the raw product is far less work than taking another.
            return self.raw.x.scale[:, None] * self.raw.cross * self.raw.y.scale
        if self.x is self.y:
            return self.x.scatter
        return self.x.centred.T @ self.y.centred

    @unlocked_cached_property
    def whitened(self) -> Tensor:
        """Uxᵀ Uy, as (x's rank, y's rank). Its singular values are the canonical correlations."""
        return self.whitened_corner(self.x.width, self.y.width)

    def whitened_corner(self, x_rank: int, y_rank: int) -> Tensor:
        """Computes `whitened` for only this many of each layer's leading directions."""
        x_basis = self.x.decomposition.basis[:, :x_rank]
        y_basis = self.y.decomposition.basis[:, :y_rank]
        dtype = torch.promote_types(x_basis.dtype, y_basis.dtype)
        return x_basis.to(dtype).T @ y_basis.to(dtype)

    @property
    def standardised(self) -> "Pair":
        """This pair with each neuron z-scored."""
        return Pair(self.x.standardised, self.y.standardised, self)

    def once(self, derive: Callable[["Pair"], T]) -> T:
        """Returns `derive(self)`, and keeps it for the other measures of this pair."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return cast(T, self._derived[derive])

    def require_more_rows_than(self, x_width: int, y_width: int) -> None:
        """Raises `Undefined` if there are too few examples for CCA between spaces this wide."""
        if self.x.rows <= x_width + y_width:
            raise Undefined(
                f"CCA needs more examples than the two widths together, or it finds perfect "
                f"correlations in noise: there are {self.x.rows} rows for {x_width} + {y_width}"
            )


@dataclass(frozen=True)
class GramForm:
    """A measure written as the cosine between two (rows, rows) matrices, one for each layer.

    Each matrix must follow row by row from the layer's Gram matrix, Xc Xcᵀ. `strips.py` can then
    take the measure between all layers at once, which is far cheaper if there are many.
    """

    prepare: Callable[[Layer], Tensor]
    """Gives what `transform_rows` needs of the whole layer: a number for each example."""
    transform_rows: Callable[[Tensor, int, Tensor], None]
    """Turns consecutive rows of Xc Xcᵀ into rows of the measure's matrix, in place.

    It is given those rows, the index of the first, and the result of `prepare`.
    """
    threshold: Callable[[Layer], float]
    """The measure is undefined unless the matrix's sum of squares is above this."""
    undefined_reason: str
    """What the report then says."""


@dataclass(frozen=True)
class Measure:
    """A measure of how alike two layers are.

    To add your own, put this in `my_measures.py` in the study's folder, and name `my_measures:RV`
    under `similarity.measures`. The results call it `rv`, and it gets a noise floor and a
    standardised form like any other measure.

        def rv(pair):
            norms = pair.x.scatter.norm() * pair.y.scatter.norm()
            value = float(pair.cross.square().sum() / norms)
            return value, value

        RV = Measure(rv, "RV", "RV is the cosine between two layers' centred Gram matrices.")

    The function is given a `pair` of two layers, `pair.x` and `pair.y`. They have the same examples
    in the same order, their widths may differ, and neither is constant. Of either it can read:

    - `rows` and `width`, the numbers of examples and of neurons;
    - `centred`, the vectors less their mean, as (rows, width);
    - `mean`, as (width,), so that the vectors themselves are `centred + mean`;
    - `scatter`, which is `centred.T @ centred`;
    - `once(function)`, which computes `function(layer)` once for many pairs.

    `pair.cross` is `pair.x.centred.T @ pair.y.centred`. All of these are float64 torch tensors, and
    may lie on a GPU. **Never change one in place**, since all measures and pairs share them. The
    function may run in several threads at once. Its values are cached, so it must always give the
    same value for the same pair.

    Attributes:
        compute: The function. It returns two numbers: the similarity of x to y, and that of y to
            x. The report takes 1 to mean that the measure cannot tell the layers apart. Where the
            measure has no meaningful value, the function raises `Undefined` with the reason.
        title: The measure's name in figures and sentences.
        description: Its sentence in the report's methods.
        gram: An optional second form of the same measure, which is faster for many layers.
        decomposes: Only for a kind of CCA, which `similarity.cca_window` then applies to. Given
            the rows and the two widths, it tells whether `compute` reads `Layer.decomposition`.
    """

    compute: Callable[[Pair], tuple[float, float]]
    title: str
    description: str
    gram: GramForm | None = None
    decomposes: Callable[[int, int, int], bool] | None = None
