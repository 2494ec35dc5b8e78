"""Writing a dump's files, with one shard or block of rows in memory at a time."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pipeline.store.folder import fresh
from pipeline.tasks.stored import TextBatch
from pipeline.vectors.dump import Dump
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.stored import DUMP, INDEX, DumpManifest, View

_BLOCK_ROWS = 8192
_INDEX_SCHEMA = pa.schema({"sentence": pa.int64(), "text": pa.string(), "kept": pa.bool_()})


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


def write_index(folder: Path, texts: Iterable[TextBatch], kept: NDArray) -> None:
    """Row n of the index describes row n of every array."""
    parts = _index_parts(texts, kept) if len(kept) else iter([_INDEX_SCHEMA.empty_table()])
    _write_parts(folder / INDEX, parts, compression="zstd")


def _index_parts(texts: Iterable[TextBatch], kept: NDArray) -> Iterator[pa.Table]:
    sentence = row = 0
    for batch in texts:
        spans = batch.spans or [[(0, len(text))] for text in batch.texts]
        units = [
            (number, text[start:end])
            for number, (text, inside) in enumerate(zip(batch.texts, spans, strict=True), sentence)
            for start, end in inside
        ]
        numbers, contents = zip(*units, strict=True)
        yield pa.table(
            {"sentence": numbers, "text": contents, "kept": kept[row : row + len(units)]}
        )
        sentence, row = sentence + len(spans), row + len(units)


def finish_dump(folder: Path, manifest: DumpManifest, settings: EmbedSettings) -> None:
    DUMP.write(folder, manifest)
    if settings.parquet and manifest.rows:
        poolings = dict.fromkeys([*manifest.probe_poolings, manifest.similarity_pooling])
        for view in manifest.views([*poolings]):
            write_parquet(Dump(folder), view)


def write_parquet(dump: Dump, view: View) -> None:
    """The same vectors for tools that prefer tables: a column a layer."""
    vectors, total = dump.vectors(view), dump.manifest.rows

    def block(rows: NDArray) -> pa.Table:
        layers = {
            f"layer_{layer}": pa.FixedSizeListArray.from_arrays(
                vectors.read(layer, rows).ravel(), vectors.width
            )
            for layer in vectors.layers
        }
        return pa.table({"row": rows} | layers)

    blocks = np.split(np.arange(total), range(_BLOCK_ROWS, total, _BLOCK_ROWS))
    _write_parts(dump.folder / f"{view.name}.parquet", map(block, blocks), compression="snappy")


def _write_parts(path: Path, parts: Iterator[pa.Table], compression: str) -> None:
    table = next(parts)
    with pq.ParquetWriter(fresh(path), table.schema, compression=compression) as writer:
        writer.write_table(table)
        for table in parts:
            writer.write_table(table)
