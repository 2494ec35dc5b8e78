"""Reading a dump, with only the rows and layers at work in memory."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pipeline.errors import InputError
from pipeline.store.fingerprint import digest, file_digest, folder_digest
from pipeline.tasks.stored import ROW_COLUMNS, STRUCTURAL, TaskSummary, read_task
from pipeline.vectors.source import TokenSource, Vectors
from pipeline.vectors.stored import (
    CHECKSUM,
    DUMP,
    INDEX,
    TOKEN_FOLDER,
    TOKEN_POOLING,
    View,
    array_name,
)

if TYPE_CHECKING:
    import pandas as pd

_MAPPED_ROWS = 65_536


class Dump:
    """One model's vectors of one corpus, in the folder that the stage `embed` wrote."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = DUMP.read(folder)

    def digest(self) -> str:
        """Returns a hash of the whole dump, without reading arrays that its checksum covers."""
        if not (self.folder / CHECKSUM).exists():
            return folder_digest(self.folder)
        digests = [file_digest(self.folder / name) for name in (CHECKSUM, INDEX, DUMP.file)]
        if self.manifest.token_sites:
            digests.append(Dump(self.folder / TOKEN_FOLDER).digest())
        return digest(digests)

    def index(self, column: str) -> pa.ChunkedArray:
        """Returns `sentence`, `text` or `kept`, with a value for each row."""
        return pq.read_table(self.folder / INDEX, columns=[column])[column]

    def has_vector(self) -> NDArray[np.bool_]:
        """Says which rows have a vector. A dropped sentence or a word without subwords has none."""
        has_vector: NDArray[np.bool_] = self.index("kept").to_numpy()
        return has_vector

    def vectors(self, view: View) -> Vectors:
        """Returns a reader of the layers of one site and pooling."""
        layers = self.manifest.layers_at(view.site)
        width = self.manifest.width_at(view.site)
        tokens = None
        if self.manifest.token_sites and view.pooling == TOKEN_POOLING:
            tokens = Dump(self.folder / TOKEN_FOLDER)._token_source(view)
        return Vectors(partial(self._read, view), layers, width, tokens)

    def token_pieces(self, rows: Sequence[int]) -> pa.Table:
        """Returns the `pieces` and `messages` of some texts' tokens, as `TokenPlaces` has them."""
        # Imported here, since it takes a while and few runs need it.
        from pyarrow.dataset import dataset

        return dataset(self.folder / TOKEN_FOLDER / INDEX).take(rows)

    def _token_source(self, view: View) -> TokenSource:
        """Returns a reader of this dump, which must be one of tokens."""

        def read(layer: int, tokens: NDArray) -> NDArray:
            # The file is mapped anew for each block, so that its pages never pile up in memory.
            return np.asarray(self._map(view, layer).take(tokens, 0))

        lengths = self.index("tokens").to_numpy()
        layers = self.manifest.layers_at(view.site)
        width = self.manifest.width_at(view.site)
        return TokenSource(read, layers, width, lengths.cumsum() - lengths, lengths, self.digest())

    def examples(
        self, labels: Path, task: TaskSummary, view: View
    ) -> tuple["pd.DataFrame", Vectors]:
        """Returns the task's examples that have vectors, and those vectors in the same order.

        Args:
            labels: The folder of the corpus's tasks.
            task: One of those. If its examples are pairs of ranges, their vectors lie side by side.
            view: The site and pooling to read.
        """
        table = read_task(labels, task)
        row_columns = list(ROW_COLUMNS[: max(1, task.ranges)])
        is_usable = self.has_vector()[table[row_columns].to_numpy()].all(1)
        if task.kind in STRUCTURAL:
            # A tree needs all the words of its sentence.
            incomplete_sentences = table["sentence"][~is_usable]
            is_usable = ~table["sentence"].isin(incomplete_sentences).to_numpy()
        table = table[is_usable].reset_index(drop=True)
        return table, self.vectors(view).select_rows(
            [table[name].to_numpy() for name in row_columns]
        )

    def _read(self, view: View, layer: int, rows: NDArray) -> NDArray[np.float32]:
        """Reads rows of one layer, with shape (rows, width).

        The file is mapped anew for each block of rows, so that its pages never pile up in memory.
        """
        vectors = np.empty((len(rows), self.manifest.width_at(view.site)), np.float32)
        blocks = rows // _MAPPED_ROWS
        for block in np.unique(blocks):
            in_block = blocks == block
            # Assigning to a slice is faster than to a mask.
            destination = slice(None) if in_block.all() else in_block
            vectors[destination] = self._map(view, layer)[rows[in_block]]
        return vectors

    def _map(self, view: View, layer: int) -> NDArray:
        """Maps one layer's file into memory."""
        path = self.folder / f"{array_name(view, layer)}.npy"
        try:
            array: NDArray = np.load(path, mmap_mode="r")
        except (OSError, ValueError, EOFError):
            raise InputError(
                f"{path} is missing or cut short. Run `dvc pull` or `dvc repro`."
            ) from None
        return array
