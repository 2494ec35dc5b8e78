"""Writing a corpus's similarities. A study that asks for none does not import torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from pipeline.analyses.similarity.registry import MEASURES
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.analyses.similarity.stored import (
    SIMILARITY_RESULTS,
    STANDARDISED,
    MeasureInfo,
    SimilarityManifest,
    SimilarityRow,
)
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.cache import Cache
from pipeline.store.results import write_results

if TYPE_CHECKING:
    from pipeline.analyses.similarity.compute.dumps import DumpComparison

_KEYS = "unit pooling condition measure model_a site_a layer_a model_b site_b layer_b".split()


def measures_asked(settings: SimilaritySettings) -> dict[str, MeasureInfo]:
    raw = {
        name: MeasureInfo(title=MEASURES[name].title, description=MEASURES[name].description)
        for name in settings.measures
    }
    description = "For a standardised measure, each neuron is first z-scored over the examples."
    standardised = {
        name + STANDARDISED: MeasureInfo(
            title=f"Standardised {info.title}", description=description
        )
        for name, info in raw.items()
    }
    return raw | standardised if settings.standardise else raw


def write_similarity(
    folder: Path,
    comparisons: Sequence["DumpComparison"],
    settings: SimilaritySettings,
    runtime: RuntimeSettings,
    hold: Cache,
) -> None:
    """Runs the comparisons, with their shards in `hold`, and writes one table of them all."""
    rows: list[SimilarityRow] = []
    for comparison in comparisons:
        rows.extend(comparison.cells(runtime, hold))
    table = pd.DataFrame(rows, columns=SimilarityRow._fields)
    table = table.astype({"value": float, "reason": "string"}).sort_values(_KEYS)
    dominated = [found for comparison in comparisons for found in comparison.dominated()]
    measures = measures_asked(settings)
    manifest = SimilarityManifest(settings=settings, measures=measures, dominated=dominated)
    write_results(folder, SIMILARITY_RESULTS, manifest, {"similarity": table})
