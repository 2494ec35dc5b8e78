"""Measures every layer of a corpus's dumps, unless the cache has its measures."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.geometry.compute.measures import MEASURES
from pipeline.analyses.geometry.compute.replicates import Division, Jackknifed
from pipeline.analyses.geometry.compute.sample import Sample, draw_sample
from pipeline.analyses.geometry.settings import MIN_ROWS, GeometrySettings
from pipeline.analyses.geometry.stored import (
    GEOMETRY_RESULTS,
    JACKKNIFE_PARTS,
    MEASUREMENTS,
    GeometryManifest,
    Measurement,
    geometry_folder,
)
from pipeline.errors import warn
from pipeline.store.cache import Arrays, Cache
from pipeline.store.results import write_results
from pipeline.tasks.stored import labels_folder
from pipeline.vectors.dump import Dump
from pipeline.vectors.stored import dump_folder


def write_geometry(
    corpus: str, models: Mapping[str, Sequence[str]], settings: GeometrySettings, cache: Cache
) -> None:
    """Measures the dumps of one corpus, and stores the results.

    Args:
        corpus: Its name in the params.
        models: By unit, the names of the models to measure.
        settings: Those of the corpus's entry.
        cache: Holds each layer's measures by the layer's content.
    """
    measurements: list[Measurement] = []
    warnings = []
    for unit, names in models.items():
        if not names:
            continue
        dumps = {name: Dump(dump_folder(name, corpus, unit)) for name in names}
        sample = draw_sample(list(dumps.values()), labels_folder(corpus, unit), settings)
        if len(sample.rows) < MIN_ROWS:
            warnings.append(
                f"The geometry of {unit}s was not measured: it takes {MIN_ROWS} of them, and "
                f"{len(sample.rows)} were embedded."
            )
            continue
        if sample.splits_groups:
            warnings.append(
                f"The {unit}s come from fewer than {JACKKNIFE_PARTS} documents or other groups. "
                "The intervals of their geometry hold for these alone, and are too narrow for new "
                "ones."
            )
        for name, dump in dumps.items():
            measurements += _measure_dump(name, dump, sample, cache)
    for message in warnings:
        warn(message)
    manifest = GeometryManifest(settings=settings, warnings=warnings)
    table = pd.DataFrame(measurements, columns=Measurement._fields)
    write_results(geometry_folder(corpus), GEOMETRY_RESULTS, manifest, {MEASUREMENTS: table})


def _measure_dump(model: str, dump: Dump, sample: Sample, cache: Cache) -> Iterator[Measurement]:
    """Measures each site and layer of a dump, under the pooling that similarity compares."""
    for view in dump.manifest.views([dump.manifest.similarity_pooling]):
        vectors = dump.vectors(view)
        for layer in vectors.layers:
            cloud = vectors.read(layer, sample.rows)
            for metric, result in _measure_layer(cloud, sample.division, cache).items():
                yield Measurement(
                    model=model,
                    unit=dump.manifest.unit,
                    site=view.site,
                    pooling=view.pooling,
                    layer=layer,
                    metric=metric,
                    value=result.value,
                    replicates=result.replicates,
                    rows=result.rows,
                    reason=result.reason,
                    width=vectors.width,
                )


def _measure_layer(cloud: NDArray, division: Division, cache: Cache) -> dict[str, Jackknifed]:
    """Takes every measure of one layer's vectors, which have the shape (rows, width)."""
    arrays = cache.under(cloud, *division).get(partial(_as_arrays, cloud, division), "layers")
    return {
        metric: Jackknifed(
            value=float(arrays[f"{metric}.value"]),
            replicates=arrays[f"{metric}.replicates"].tolist(),
            rows=int(arrays[f"{metric}.rows"]),
            reason=arrays[f"{metric}.reason"].tobytes().decode(),
        )
        for metric in MEASURES
    }


def _as_arrays(cloud: NDArray, division: Division) -> Arrays:
    """Takes every measure, and gives the fields of the results as arrays, which can be cached."""
    arrays = {}
    for metric, measure in MEASURES.items():
        result = measure(cloud, division)
        arrays[f"{metric}.value"] = np.asarray(result.value)
        arrays[f"{metric}.replicates"] = np.asarray(result.replicates)
        arrays[f"{metric}.rows"] = np.asarray(result.rows)
        arrays[f"{metric}.reason"] = np.frombuffer(result.reason.encode(), np.uint8)
    return arrays
