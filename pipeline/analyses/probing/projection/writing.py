"""Writing a corpus's projections."""

from collections.abc import Mapping, Sequence

import pandas as pd

from pipeline.analyses.probing.projection.components import project
from pipeline.analyses.probing.projection.stored import (
    MAX_POINTS,
    POINT_COLUMNS,
    POINTS,
    PROJECTION_RESULTS,
    ProjectionManifest,
    projection_folder,
)
from pipeline.store.results import write_results
from pipeline.tasks.stored import labels_folder
from pipeline.vectors.dump import Dump
from pipeline.vectors.stored import dump_folder


def write_projections(corpus: str, models: Mapping[str, Sequence[str]]) -> None:
    """`models` are by unit."""
    parts = [
        points.assign(unit=unit, model=model)[POINT_COLUMNS]
        for unit, names in models.items()
        for model in sorted(names)
        for points in project(Dump(dump_folder(model, corpus, unit)), labels_folder(corpus, unit))
    ]
    table = pd.concat(parts) if parts else pd.DataFrame(columns=POINT_COLUMNS)
    manifest = ProjectionManifest(max_points=MAX_POINTS)
    write_results(projection_folder(corpus), PROJECTION_RESULTS, manifest, {POINTS: table})
