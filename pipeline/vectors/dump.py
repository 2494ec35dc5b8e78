"""Reading a dump."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pipeline.errors import InputError
from pipeline.tasks.stored import ROW_COLUMNS, STRUCTURAL, TaskSummary, read_task
from pipeline.vectors.source import Vectors
from pipeline.vectors.stored import DUMP, INDEX, View, array_name

if TYPE_CHECKING:
    import pandas as pd

_MAPPED_ROWS = 65_536


class Dump:
    def __init__(self, folder: Path) -> None:
        self.folder, self.manifest = folder, DUMP.read(folder)
        self.width = self.manifest.model.width

    def index(self, column: str) -> pa.ChunkedArray:
        return pq.read_table(self.folder / INDEX, columns=[column])[column]

    def kept(self) -> NDArray[np.bool_]:
        """False for a dropped sentence or a word without subwords, whose vector means nothing."""
        kept: NDArray[np.bool_] = self.index("kept").to_numpy()
        return kept

    def vectors(self, view: View) -> Vectors:
        return Vectors(partial(self._read, view), self.manifest.layers_at(view.site), self.width)

    def examples(
        self, labels: Path, task: TaskSummary, view: View
    ) -> tuple["pd.DataFrame", Vectors]:
        """Those of the task that the model kept. Row n of the vectors is example n."""
        table, columns = read_task(labels, task), list(ROW_COLUMNS[: max(1, task.ranges)])
        kept = self.kept()[table[columns].to_numpy()].all(1)
        if task.kind in STRUCTURAL:
            kept = ~table["sentence"].isin(table["sentence"][~kept]).to_numpy()
        table = table[kept].reset_index(drop=True)
        return table, self.vectors(view).at([table[name].to_numpy() for name in columns])

    def _read(self, view: View, layer: int, rows: NDArray) -> NDArray[np.float32]:
        """Maps the file anew for each block, so that its pages never pile up in memory."""
        vectors = np.empty((len(rows), self.width), np.float32)
        blocks = rows // _MAPPED_ROWS
        for block in np.unique(blocks):
            inside = blocks == block
            vectors[slice(None) if inside.all() else inside] = self._mapped(view, layer)[
                rows[inside]
            ]
        return vectors

    def _mapped(self, view: View, layer: int) -> NDArray:
        path = self.folder / f"{array_name(view, layer)}.npy"
        try:
            array: NDArray = np.load(path, mmap_mode="r")
        except (OSError, ValueError, EOFError):
            raise InputError(
                f"{path} is missing or cut short. Run `dvc pull` or `dvc repro`."
            ) from None
        return array
