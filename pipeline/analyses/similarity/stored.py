"""The similarity of every two layers on one corpus."""

from pathlib import Path
from typing import Any, NamedTuple

from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.models.site_kinds import RESIDUAL
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS

# Ends the name of a measure that is taken on z-scored neurons.
STANDARDISED = "_standardised"
FEW_NEURONS = 3
# A value is near its noise floor until it has come this share of the way from there to 1.
NEAR_FLOOR = 0.2


class SimilarityRow(NamedTuple):
    unit: str
    pooling: str
    condition: str
    measure: str
    model_a: str
    layer_a: int
    model_b: str
    layer_b: int
    value: float | None
    reason: str | None
    """Why there is no value."""
    rows: int
    site_a: str
    site_b: str


class MeasureInfo(Record):
    """All that the report knows of a measure."""

    title: str
    description: str


class Dominated(Record):
    """The layers of a model in which `FEW_NEURONS` hold most of the variance."""

    unit: str
    model: str
    site: str = RESIDUAL
    layers: list[int]
    share: float
    """The largest."""


class SimilarityManifest(Record):
    settings: SimilaritySettings
    measures: dict[str, MeasureInfo]
    dominated: list[Dominated] = []


SIMILARITY_RESULTS = Format("results/similarity", 2, SimilarityManifest)


def is_near_floor(value: Any, floor: Any) -> Any:
    """For numbers or columns of them. It holds below the floor too, and never for NaN."""
    return value - floor < NEAR_FLOOR * (1 - floor)


def similarity_folder(corpus: str) -> Path:
    return RESULTS / "similarity" / corpus
