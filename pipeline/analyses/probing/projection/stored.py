"""A corpus's projections, for every model and task."""

from pathlib import Path

from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS

POINTS = "points"
MAX_POINTS = 300
POINT_COLUMNS = "unit model task layer example label first second first_share second_share".split()


class ProjectionManifest(Record):
    max_points: int


PROJECTION_RESULTS = Format("results/projection", 1, ProjectionManifest)


def projection_folder(corpus: str) -> Path:
    return RESULTS / "projection" / corpus
