"""Writes a corpus's similarities as one table.

A study that asks for no measure runs this file too, so it must not import torch.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import pandas as pd

from pipeline.analyses.similarity.registry import MEASURES
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.analyses.similarity.stored import (
    SIMILARITY_RESULTS,
    STANDARDISED,
    Dominated,
    MeasureInfo,
    SimilarityManifest,
    SimilarityRow,
)
from pipeline.registry import short_name
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.cache import Cache
from pipeline.store.results import write_results

_ORDER = "unit pooling condition measure model_a site_a layer_a model_b site_b layer_b".split()
_STANDARDISING = "For a standardised measure, each neuron is first z-scored over the examples."


class Comparison(Protocol):
    """The comparison of one unit's layers. `dumps.DumpComparison` is one, and needs torch."""

    def table_rows(self, runtime: RuntimeSettings, hold: Cache) -> Iterable[SimilarityRow]:
        """Computes its rows of the table."""

    def dominated_layers(self) -> Iterable[Dominated]:
        """Names the layers in which a few neurons hold most of the variance."""


def describe_measures(settings: SimilaritySettings) -> dict[str, MeasureInfo]:
    """Describes each measure that a study takes: the raw ones, and then any standardised forms.

    A user's measure is keyed by its whole `module:attribute`, by which it can be loaded.
    """
    measures = {}
    for name in settings.measures:
        measure = MEASURES[name]
        measures[name] = MeasureInfo(title=measure.title, description=measure.description)
    if settings.standardise:
        for name in settings.measures:
            title = f"Standardised {measures[name].title}"
            measures[name + STANDARDISED] = MeasureInfo(title=title, description=_STANDARDISING)
    return measures


def write_similarity(
    folder: Path,
    comparisons: Sequence[Comparison],
    settings: SimilaritySettings,
    runtime: RuntimeSettings,
    hold: Cache,
) -> None:
    """Runs the comparisons, with their shards in `hold`, and writes one table of them all."""
    rows: list[SimilarityRow] = []
    dominated: list[Dominated] = []
    for comparison in comparisons:
        rows.extend(comparison.table_rows(runtime, hold))
        dominated.extend(comparison.dominated_layers())
    table = pd.DataFrame(rows, columns=SimilarityRow._fields)
    table = table.astype({"value": float, "reason": "string"}).sort_values(_ORDER)
    measures = {short_name(name): info for name, info in describe_measures(settings).items()}
    manifest = SimilarityManifest(settings=settings, measures=measures, dominated=dominated)
    write_results(folder, SIMILARITY_RESULTS, manifest, {"similarity": table})
