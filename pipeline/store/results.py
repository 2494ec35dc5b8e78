"""An analysis's results: Parquet tables, and a manifest that says how they came about."""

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
M = TypeVar("M")


@dataclass(frozen=True)
class Results(Generic[M]):
    folder: Path
    manifest: M

    def table(self, name: str) -> "pd.DataFrame":
        table: pd.DataFrame = pq.read_table(self.folder / f"{name}.parquet").to_pandas()
        return table


def read_results(folder: Path, form: Format[M]) -> Results[M]:
    return Results(folder, form.read(folder))


def write_results(
    folder: Path, form: Format[M], manifest: M, tables: Mapping[str, "pd.DataFrame"]
) -> None:
    for name, table in tables.items():
        write_table(folder / f"{name}.parquet", pa.Table.from_pandas(table, preserve_index=False))
    form.write(folder, manifest)
