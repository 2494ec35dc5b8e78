"""A study's scores, which the report shows."""

from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.store.folder import fresh
from pipeline.store.layout import DERIVED
from pipeline.store.manifest import Format, Record

if TYPE_CHECKING:
    import pandas as pd

# By the kind of task.
MAIN_METRIC = {
    "classification": "accuracy",
    "regression": "r2",
    "distance": "uuas",
    "depth": "root_accuracy",
}
# The metric of word prediction, in which more is worse.
LOSS = "bits_per_token"
# A corrected p below this gives a verdict.
ALPHA = 0.05

Tables = dict[str, "pd.DataFrame"]
"""Tables of scores, by name."""
Headlines = dict[str, dict[str, dict[str, float]]]
"""The numbers of metrics.json: by corpus or analysis, then by model or run, then by name."""


class ScoresManifest(Record):
    draws: int
    headlines: Headlines
    tables: list[str]


SCORES_FOLDER = DERIVED / "scores"
SCORES = Format("scores", 1, ScoresManifest)


def write_scores(folder: Path, manifest: ScoresManifest, tables: Tables) -> None:
    for name, table in tables.items():
        table.to_parquet(fresh(folder / f"{name}.parquet"), index=False, compression="zstd")
    SCORES.write(folder, manifest)
