"""Compares every layer of every model on one corpus."""

from functools import partial, reduce
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd

from pipeline.runtime.progress import progress
from pipeline.runtime.settings import RuntimeSettings
from pipeline.similarity.columns import SIMILARITY_COLUMNS, SIMILARITY_KEYS
from pipeline.similarity.settings import SimilaritySettings
from pipeline.stages import layout
from pipeline.stages.runner import Stage, run
from pipeline.store.embeddings import Dump
from pipeline.store.labels import natural_rows
from pipeline.store.results import write_results
from pipeline.store.written import prune


def main(stage: Stage, corpus: str) -> None:
    settings = stage.settings(SimilaritySettings, "similarity")
    models = {"sentence": sorted(stage.model_names()), "word": sorted(stage.param("words.models"))}
    folders = {
        unit: {name: layout.embeddings(name, corpus, unit) for name in models[unit]}
        for unit in models
    }
    wanted = [folder for of_unit in folders.values() for folder in of_unit.values()]
    prune(wanted[0].parent, wanted)
    records = []
    for unit, of_unit in folders.items():
        if of_unit and settings.measures and (unit == "sentence" or settings.words):
            dumps = {name: Dump(folder) for name, folder in of_unit.items()}
            records += _compare(stage, corpus, unit, dumps, settings)
    table = pd.DataFrame(records, columns=SIMILARITY_COLUMNS).astype(
        {"value": float, "reason": "string"}
    )
    table = table.sort_values(SIMILARITY_KEYS)
    write_results(
        layout.results("similarity", corpus),
        {"settings": settings.model_dump()},
        {"similarity": table},
    )


def _compare(
    stage: Stage, corpus: str, unit: str, dumps: dict[str, Dump], settings: SimilaritySettings
) -> list[Any]:
    from pipeline.runtime.device import choose_device, float64_device
    from pipeline.similarity.grid import similarity_grid

    rows = natural_rows(layout.labels(corpus, unit))
    rows = rows[reduce(np.logical_and, (dump.kept() for dump in dumps.values()))[rows]]
    rows = np.sort(np.random.default_rng(settings.seed).permutation(rows)[: settings.max_rows])
    layers = [(name, layer) for name, dump in dumps.items() for layer in range(dump.layers)]
    poolings = {name: dump.manifest["similarity_pooling"] for name, dump in dumps.items()}
    loaders = [partial(dumps[name].vectors, poolings[name], layer, rows) for name, layer in layers]
    # The floor depends on the widths and spectra, so layers of like depth stand for the rest.
    floors = [
        (
            layers.index((a, layer)),
            layers.index((b, round(layer * (dumps[b].layers - 1) / (dumps[a].layers - 1)))),
        )
        for a, b in combinations_with_replacement(dumps, 2)
        for layer in range(dumps[a].layers * settings.noise_floor)
    ]
    device = float64_device(choose_device(stage.settings(RuntimeSettings, "runtime")))
    records = []
    with progress(f"{stage.name} ({unit}s)", len(layers) * (len(layers) + 1) // 2, "pair") as bar:
        for cells in similarity_grid(loaders, settings.measures, device, floors, settings.seed):
            for measure, condition, a, b, value, reason in cells:
                pooling = "/".join(dict.fromkeys(poolings[layers[side][0]] for side in (a, b)))
                records.append(
                    (
                        unit,
                        pooling,
                        condition,
                        measure,
                        *layers[a],
                        *layers[b],
                        value,
                        reason,
                        len(rows),
                    )
                )
            bar.update()
    return records


if __name__ == "__main__":
    run("similarity", main)
