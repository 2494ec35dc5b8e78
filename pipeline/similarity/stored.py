"""The similarity of every two layers on one corpus."""

from pathlib import Path
from typing import NamedTuple

from pipeline.similarity.settings import SimilaritySettings
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS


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


class MeasureInfo(Record):
    """All that the report knows of a measure."""

    title: str
    description: str


class SimilarityManifest(Record):
    settings: SimilaritySettings
    measures: dict[str, MeasureInfo]


SIMILARITY_RESULTS = Format("results/similarity", 2, SimilarityManifest)


def similarity_folder(corpus: str) -> Path:
    return RESULTS / "similarity" / corpus
