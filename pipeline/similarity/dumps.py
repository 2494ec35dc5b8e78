"""Comparing every layer of several models' dumps."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from pipeline.runtime.device import choose_device, float64_device
from pipeline.runtime.progress import progress
from pipeline.runtime.settings import RuntimeSettings
from pipeline.similarity.grid import similarity_grid
from pipeline.similarity.layer import Layer
from pipeline.similarity.registry import MEASURES
from pipeline.similarity.settings import SimilaritySettings
from pipeline.similarity.stored import (
    SIMILARITY_RESULTS,
    STANDARDISED,
    Dominated,
    MeasureInfo,
    SimilarityManifest,
    SimilarityRow,
)
from pipeline.store.results import write_results
from pipeline.vectors.dump import Dump

_KEYS = "unit pooling condition measure model_a layer_a model_b layer_b".split()


class DumpComparison:
    """Over a sample of the `candidates`, which are rows, that every model kept."""

    def __init__(
        self, dumps: Mapping[str, Dump], candidates: NDArray, settings: SimilaritySettings
    ) -> None:
        self.dumps, self.settings = dumps, settings
        self.unit = next(iter(dumps.values())).manifest.unit
        kept = reduce(np.logical_and, (dump.kept() for dump in dumps.values()))
        rows = np.random.default_rng(settings.seed).permutation(candidates[kept[candidates]])
        self.rows = np.sort(rows[: settings.max_rows])

    def _read(self, model: str, layer: int) -> NDArray:
        dump = self.dumps[model]
        return dump.vectors(dump.manifest.similarity_pooling).read(layer, self.rows)

    def dominated(self) -> Iterator[Dominated]:
        for model, dump in self.dumps.items():
            shares = {
                layer: share
                for layer in range(dump.layers)
                if (share := Layer(torch.from_numpy(self._read(model, layer))).dominance())
            }
            if shares:
                largest = round(max(shares.values()), 4)
                yield Dominated(unit=self.unit, model=model, layers=[*shares], share=largest)

    def cells(self, runtime: RuntimeSettings) -> Iterator[SimilarityRow]:
        dumps, settings, unit = self.dumps, self.settings, self.unit
        layers = [(name, layer) for name, dump in dumps.items() for layer in range(dump.layers)]
        poolings = {name: dump.manifest.similarity_pooling for name, dump in dumps.items()}
        loaders = [partial(self._read, *layer) for layer in layers]
        floors = []
        if settings.noise_floor:
            floors = [(layers.index(a), layers.index(b)) for a, b in _of_like_depth(dumps)]
        device = float64_device(choose_device(runtime))
        with progress(
            f"similarity of {unit}s", len(layers) * (len(layers) + 1) // 2, "pair"
        ) as bar:
            for cells in similarity_grid(
                loaders, [*_measures(settings)], device, floors, settings.seed
            ):
                for cell in cells:
                    a, b = layers[cell.a], layers[cell.b]
                    pooling = "/".join(dict.fromkeys(poolings[model] for model, _ in (a, b)))
                    place = (unit, pooling, cell.condition, cell.measure, *a, *b)
                    yield SimilarityRow(*place, cell.value, cell.reason, len(self.rows))
                bar.update()


def _of_like_depth(dumps: Mapping[str, Dump]) -> Iterator[tuple[tuple[str, int], tuple[str, int]]]:
    """The noise floor depends on the widths and spectra, so these pairs stand for the rest."""
    for a, b in combinations_with_replacement(dumps, 2):
        last_a, last_b = dumps[a].layers - 1, dumps[b].layers - 1
        for layer in range(last_a + 1):
            yield (a, layer), (b, round(layer * last_b / last_a) if last_a else last_b)


def _measures(settings: SimilaritySettings) -> dict[str, MeasureInfo]:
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
    comparisons: Sequence[DumpComparison],
    settings: SimilaritySettings,
    runtime: RuntimeSettings,
) -> None:
    rows = [row for comparison in comparisons for row in comparison.cells(runtime)]
    table = pd.DataFrame(rows, columns=SimilarityRow._fields)
    table = table.astype({"value": float, "reason": "string"}).sort_values(_KEYS)
    dominated = [found for comparison in comparisons for found in comparison.dominated()]
    measures = _measures(settings)
    manifest = SimilarityManifest(settings=settings, measures=measures, dominated=dominated)
    write_results(folder, SIMILARITY_RESULTS, manifest, {"similarity": table})
