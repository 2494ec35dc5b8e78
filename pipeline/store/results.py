"""Results: Parquet tables and a manifest that holds all a report needs to know of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.store.folder import Format, write_table
from pipeline.store.written import record

RESULTS = Format("results", 1)


def write_results(folder: Path, about: dict[str, Any], tables: Mapping[str, pd.DataFrame]) -> None:
    for name, table in tables.items():
        write_table(folder / f"{name}.parquet", pa.Table.from_pandas(table, preserve_index=False))
    RESULTS.write(folder, about)
    record(folder)


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.about = RESULTS.read(folder)

    def table(self, name: str) -> pd.DataFrame:
        table: pd.DataFrame = pq.read_table(self.folder / f"{name}.parquet").to_pandas()
        return table
