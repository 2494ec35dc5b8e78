"""Comparing every layer of several models' dumps."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial, reduce
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.runtime.device import choose_device, float64_device
from pipeline.runtime.progress import progress
from pipeline.runtime.settings import RuntimeSettings
from pipeline.similarity.grid import similarity_grid
from pipeline.similarity.registry import MEASURES
from pipeline.similarity.settings import SimilaritySettings
from pipeline.similarity.stored import (
    SIMILARITY_RESULTS,
    MeasureInfo,
    SimilarityManifest,
    SimilarityRow,
)
from pipeline.store.results import write_results
from pipeline.vectors.dump import Dump

_KEYS = "unit pooling condition measure model_a layer_a model_b layer_b".split()


def compare_dumps(
    dumps: Mapping[str, Dump],
    candidates: NDArray,
    settings: SimilaritySettings,
    runtime: RuntimeSettings,
) -> Iterator[SimilarityRow]:
    """Over a sample of the `candidates`, which are rows, that every model kept."""
    unit = next(iter(dumps.values())).manifest.unit
    rows = candidates[reduce(np.logical_and, (dump.kept() for dump in dumps.values()))[candidates]]
    rows = np.sort(np.random.default_rng(settings.seed).permutation(rows)[: settings.max_rows])
    layers = [(name, layer) for name, dump in dumps.items() for layer in range(dump.layers)]
    poolings = {name: dump.manifest.similarity_pooling for name, dump in dumps.items()}
    loaders = [
        partial(dumps[name].vectors(poolings[name]).read, layer, rows) for name, layer in layers
    ]
    floors = []
    if settings.noise_floor:
        floors = [(layers.index(a), layers.index(b)) for a, b in _of_like_depth(dumps)]
    device = float64_device(choose_device(runtime))
    with progress(f"similarity of {unit}s", len(layers) * (len(layers) + 1) // 2, "pair") as bar:
        for cells in similarity_grid(loaders, settings.measures, device, floors, settings.seed):
            for cell in cells:
                a, b = layers[cell.a], layers[cell.b]
                pooling = "/".join(dict.fromkeys(poolings[model] for model, _ in (a, b)))
                place = (unit, pooling, cell.condition, cell.measure, *a, *b)
                yield SimilarityRow(*place, cell.value, cell.reason, len(rows))
            bar.update()


def _of_like_depth(dumps: Mapping[str, Dump]) -> Iterator[tuple[tuple[str, int], tuple[str, int]]]:
    """The noise floor depends on the widths and spectra, so these pairs stand for the rest."""
    for a, b in combinations_with_replacement(dumps, 2):
        for layer in range(dumps[a].layers):
            yield (a, layer), (b, round(layer * (dumps[b].layers - 1) / (dumps[a].layers - 1)))


def write_similarity(
    folder: Path, rows: Iterable[SimilarityRow], settings: SimilaritySettings
) -> None:
    table = pd.DataFrame(list(rows), columns=SimilarityRow._fields)
    table = table.astype({"value": float, "reason": "string"}).sort_values(_KEYS)
    measures = {
        name: MeasureInfo(title=MEASURES[name].title, description=MEASURES[name].description)
        for name in settings.measures
    }
    manifest = SimilarityManifest(settings=settings, measures=measures)
    write_results(folder, SIMILARITY_RESULTS, manifest, {"similarity": table})
