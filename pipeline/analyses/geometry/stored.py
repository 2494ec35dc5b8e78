"""The geometry of every layer on one corpus, as the stage stores it."""

from pathlib import Path
from typing import NamedTuple

from pipeline.analyses.geometry.settings import GeometrySettings
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS

INTRINSIC_DIMENSION = "intrinsic_dimension"
EFFECTIVE_RANK = "effective_rank"
MEAN_COSINE = "mean_cosine"
METRICS = (INTRINSIC_DIMENSION, EFFECTIVE_RANK, MEAN_COSINE)

# The jackknife divides the rows into this many parts, and leaves out one at a time.
JACKKNIFE_PARTS = 10
MEASUREMENTS = "measurements"


class Measurement(NamedTuple):
    """A row of the table `measurements`: one metric of one layer."""

    model: str
    unit: str
    site: str
    pooling: str
    layer: int
    metric: str
    value: float
    """On all rows. NaN where there is a `reason`."""
    replicates: list[float]
    """The value without each part of the jackknife in turn."""
    rows: int
    """How many vectors it was measured on."""
    reason: str
    """Why there is no value, or else empty."""
    width: int


class GeometryManifest(Record):
    settings: GeometrySettings
    warnings: list[str]


GEOMETRY_RESULTS = Format("results/geometry", 1, GeometryManifest)


def geometry_folder(corpus: str) -> Path:
    return RESULTS / "geometry" / corpus
