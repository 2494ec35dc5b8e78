"""Comparing every layer of several models' dumps."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import chain, combinations_with_replacement
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from pipeline.runtime.device import choose_device, float64_device, within_memory
from pipeline.runtime.progress import progress
from pipeline.runtime.settings import RuntimeSettings
from pipeline.similarity.grid import Cell, similarity_grid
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
from pipeline.vectors.source import Vectors

_KEYS = "unit pooling condition measure model_a site_a layer_a model_b site_b layer_b".split()
# A model and a site.
_Stack = tuple[str, str]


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
        self.stacks = {
            (model, view.site): dump.vectors(view)
            for model, dump in dumps.items()
            for view in dump.manifest.views([dump.manifest.similarity_pooling])
        }

    def dominated(self) -> Iterator[Dominated]:
        for (model, site), vectors in self.stacks.items():
            shares = {
                layer: share
                for layer in vectors.layers
                if (share := Layer(torch.from_numpy(vectors.read(layer, self.rows))).dominance())
            }
            if shares:
                largest = round(max(shares.values()), 4)
                where = {"unit": self.unit, "model": model, "site": site}
                yield Dominated(**where, layers=[*shares], share=largest)

    def cells(self, runtime: RuntimeSettings) -> Iterator[SimilarityRow]:
        settings, unit, stacks = self.settings, self.unit, self.stacks
        layers = [(stack, layer) for stack, own in stacks.items() for layer in own.layers]
        poolings = {name: dump.manifest.similarity_pooling for name, dump in self.dumps.items()}
        loaders = [partial(stacks[stack].read, layer, self.rows) for stack, layer in layers]
        floors = []
        if settings.noise_floor:
            floors = [(layers.index(a), layers.index(b)) for a, b in _of_like_depth(stacks)]
        # What is done stays done, if the grid has to start again with less memory.
        pairs: dict[tuple[int, int], list[Cell]] = {}

        def compare(device: torch.device, share: float) -> None:
            grid = similarity_grid(
                loaders, [*_measures(settings)], device, floors, settings.seed, 0, share, {*pairs}
            )
            for cells in grid:
                pairs[cells[0].a, cells[0].b] = cells
                bar.update()

        total = len(layers) * (len(layers) + 1) // 2
        with progress(f"similarity of {unit}s", total, "pair") as bar:
            within_memory(compare, float64_device(choose_device(runtime)), "the similarities")
        for cell in chain.from_iterable(pairs.values()):
            ((a, site_a), layer_a), ((b, site_b), layer_b) = layers[cell.a], layers[cell.b]
            pooling = "/".join(dict.fromkeys(poolings[model] for model in (a, b)))
            place = (unit, pooling, cell.condition, cell.measure, a, layer_a, b, layer_b)
            yield SimilarityRow(*place, cell.value, cell.reason, len(self.rows), site_a, site_b)


def _of_like_depth(
    stacks: Mapping[_Stack, Vectors],
) -> Iterator[tuple[tuple[_Stack, int], tuple[_Stack, int]]]:
    """The noise floor depends on the widths and spectra, so these pairs stand for the rest."""
    for a, b in combinations_with_replacement(stacks, 2):
        of_a, of_b = stacks[a].layers, stacks[b].layers
        last_a, last_b = len(of_a) - 1, len(of_b) - 1
        for at, layer in enumerate(of_a):
            yield (a, layer), (b, of_b[round(at * last_b / last_a) if last_a else last_b])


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
