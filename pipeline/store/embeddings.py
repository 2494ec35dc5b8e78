"""Dumps: one memory-mappable .npy a layer and pooling, a Parquet index and a manifest."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pipeline.errors import InputError
from pipeline.store.folder import Format, fresh

EMBEDDINGS = Format("embeddings", 1)
_BLOCK_ROWS = 8192


def array_name(pooling: str, layer: int) -> str:
    return f"{pooling}_{layer:02}"


def dump_bytes(floats: int, dtype: str, parquet: bool) -> int:
    return floats * (np.dtype(dtype).itemsize + 4 * parquet)


def narrowed(vectors: NDArray, dtype: str) -> NDArray:
    """In `dtype`, unless a value would overflow it."""
    fits = np.abs(vectors).max(initial=0) <= np.finfo(dtype).max
    return vectors.astype(dtype) if fits else vectors


def write_arrays(
    folder: Path, shards: Iterable[Mapping[str, NDArray]], rows: int
) -> dict[str, str]:
    """Joins shards, one in memory at a time. Returns each array's type."""
    folder.mkdir(parents=True, exist_ok=True)
    types: dict[str, np.dtype] = {}
    for shard in shards:
        for name, part in shard.items():
            path = folder / f"{name}.npy"
            if name not in types:
                types[name] = part.dtype
                _start_array(path, part.dtype, (rows, part.shape[1]))
            elif part.dtype.itemsize > types[name].itemsize:
                _widen(path, part.dtype)
                types[name] = part.dtype
            with path.open("ab") as stream:
                stream.write(part.astype(types[name], copy=False).tobytes())
    return {name: dtype.name for name, dtype in types.items()}


def _start_array(path: Path, dtype: np.dtype, shape: tuple[int, ...]) -> None:
    with fresh(path).open("wb") as stream:
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(stream, header)


def _widen(path: Path, dtype: np.dtype) -> None:
    narrow_path = path.replace(path.with_suffix(".narrow"))
    with narrow_path.open("rb") as narrow:
        np.lib.format.read_magic(narrow)
        shape, _, old = np.lib.format.read_array_header_1_0(narrow)
        _start_array(path, dtype, shape)
        with path.open("ab") as wide:
            while block := narrow.read(1 << 24):
                wide.write(np.frombuffer(block, old).astype(dtype).tobytes())
    narrow_path.unlink()


def write_index(folder: Path, parts: Iterable[pa.Table]) -> None:
    """Row n of the index describes row n of every array."""
    tables = iter(parts)
    first = next(tables)
    with pq.ParquetWriter(
        fresh(folder / "index.parquet"), first.schema, compression="zstd"
    ) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


class Dump:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest: dict[str, Any] = EMBEDDINGS.read(folder)
        self.layers = len(self.manifest["layers"])
        self.width: int = self.manifest["model"]["width"]

    def index(self, column: str) -> pa.ChunkedArray:
        return pq.read_table(self.folder / "index.parquet", columns=[column])[column]

    def kept(self) -> NDArray[np.bool_]:
        """False for a dropped sentence or a word without subwords, whose vector means nothing."""
        kept: NDArray[np.bool_] = self.index("kept").to_numpy()
        return kept

    def _mapped(self, pooling: str, layer: int) -> NDArray:
        path = self.folder / f"{array_name(pooling, layer)}.npy"
        try:
            array: NDArray = np.load(path, mmap_mode="r")
        except (OSError, ValueError, EOFError):
            raise InputError(
                f"{path} is missing or cut short. Run `dvc pull` or `dvc repro`."
            ) from None
        return array

    def vectors(self, pooling: str, layer: int, rows: NDArray) -> NDArray[np.float32]:
        """Maps the file anew for each block, so that its pages never pile up in memory."""
        vectors = np.empty((len(rows), self.width), np.float32)
        blocks = rows // (8 * _BLOCK_ROWS)
        for block in np.unique(blocks):
            inside = blocks == block
            vectors[inside] = self._mapped(pooling, layer)[rows[inside]]
        return vectors

    def write_parquet(self, pooling: str) -> None:
        """The same vectors for tools that prefer tables: a column a layer."""
        rows = self.manifest["rows"]
        writer = None
        for start in range(0, rows, _BLOCK_ROWS):
            stop = min(start + _BLOCK_ROWS, rows)
            columns = {"row": pa.array(np.arange(start, stop))}
            for layer in range(self.layers):
                flat = self._mapped(pooling, layer)[start:stop].astype(np.float32).ravel()
                columns[f"layer_{layer}"] = pa.FixedSizeListArray.from_arrays(flat, self.width)
            table = pa.table(columns)
            writer = writer or pq.ParquetWriter(
                fresh(self.folder / f"{pooling}.parquet"), table.schema
            )
            writer.write_table(table)
        if writer:
            writer.close()
