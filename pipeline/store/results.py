"""An analysis's results: Parquet tables, and a manifest that says how they came about.

They lie together in one folder under `RESULTS`. The manifest is read at once, and a table when it
is asked for.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.store.folder import write_table
from pipeline.store.layout import DERIVED
from pipeline.store.manifest import Format

if TYPE_CHECKING:
    import pandas as pd

RESULTS = DERIVED / "results"
Manifest = TypeVar("Manifest")


@dataclass(frozen=True)
class Results(Generic[Manifest]):
    """One folder of results, with its manifest."""

    folder: Path
    manifest: Manifest

    def table(self, name: str) -> "pd.DataFrame":
        """Reads one of the tables, by its file's name without `.parquet`."""
        table: pd.DataFrame = pq.read_table(self.folder / f"{name}.parquet").to_pandas()
        return table


def read_results(folder: Path, result_format: Format[Manifest]) -> Results[Manifest]:
    """Opens a folder of results, which may be of an older version of the format."""
    return Results(folder, result_format.read(folder))


def write_results(
    folder: Path,
    result_format: Format[Manifest],
    manifest: Manifest,
    tables: Mapping[str, "pd.DataFrame"],
) -> None:
    """Writes the tables, without their indexes, and then the manifest."""
    for name, table in tables.items():
        write_table(folder / f"{name}.parquet", pa.Table.from_pandas(table, preserve_index=False))
    result_format.write(folder, manifest)
