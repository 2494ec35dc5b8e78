"""The stored results of one corpus: a table of `SimilarityRow`s, and a manifest."""

from pathlib import Path
from typing import Any, NamedTuple

from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.models.site_kinds import RESIDUAL
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS

# This ends the name of a measure that is taken on z-scored neurons, as in `cka_standardised`.
STANDARDISED = "_standardised"
# A layer is dominated if this many neurons hold more than half of its variance.
FEW_NEURONS = 3
# A value is near its noise floor until it has come this share of the way from there to 1.
NEAR_FLOOR = 0.2


class SimilarityRow(NamedTuple):
    """One measure between two layers. Layer a is the measure's first argument."""

    unit: str
    pooling: str
    """Such as `mean`, or `mean/last` for two models that differ in it."""
    condition: str
    """`observed`, or `permuted` for a noise floor."""
    measure: str
    model_a: str
    layer_a: int
    model_b: str
    layer_b: int
    value: float | None
    reason: str | None
    """Why there is no value."""
    rows: int
    """How many examples it was taken on."""
    site_a: str
    site_b: str


class MeasureInfo(Record):
    """All that the report knows of a measure, so that it need not import the measure's code."""

    title: str
    description: str


class Dominated(Record):
    """The layers of a model in which `FEW_NEURONS` hold most of the variance."""

    unit: str
    model: str
    site: str = RESIDUAL
    layers: list[int]
    share: float
    """The largest share of the variance that they hold in any of these layers."""


class SimilarityManifest(Record):
    """How the table was made, and what the report says beside it."""

    settings: SimilaritySettings
    measures: dict[str, MeasureInfo]
    """By their names in the table's column `measure`."""
    dominated: list[Dominated] = []


SIMILARITY_RESULTS = Format("results/similarity", 2, SimilarityManifest)


def is_near_floor(value: Any, floor: Any) -> Any:
    """Tells whether a value is near its noise floor or below it. NaN never is.

    Both arguments are numbers, or both are columns of numbers.
    """
    return value - floor < NEAR_FLOOR * (1 - floor)


def similarity_folder(corpus: str) -> Path:
    return RESULTS / "similarity" / corpus
