"""A study's scores, which the report shows."""

from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.store.folder import fresh
from pipeline.store.layout import DERIVED
from pipeline.store.manifest import Format, Record

if TYPE_CHECKING:
    import pandas as pd


Tables = dict[str, "pd.DataFrame"]
"""Tables of scores, by name."""
Headlines = dict[str, dict[str, dict[str, float]]]
"""The numbers of metrics.json: by corpus or analysis, then by model or run, then by name."""


class ScoresManifest(Record):
    """Says which tables there are, and how many draws each bootstrap had."""

    draws: int
    headlines: Headlines
    tables: list[str]


SCORES_FOLDER = DERIVED / "scores"
SCORES = Format("scores", 1, ScoresManifest)


def write_scores(folder: Path, manifest: ScoresManifest, tables: Tables) -> None:
    """Stores the tables with every digit, where the report's CSV files round them."""
    for name, table in tables.items():
        table.to_parquet(fresh(folder / f"{name}.parquet"), index=False, compression="zstd")
    SCORES.write(folder, manifest)
