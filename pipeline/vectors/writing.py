"""Writing a dump's files, with one block of rows in memory at a time.

An array's `.npy` header is written first, with its final shape, and blocks are appended to it.
"""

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
from pipeline.vectors.source import Vectors
from pipeline.vectors.stored import DUMP, INDEX, DumpManifest, View

_PARQUET_BLOCK_ROWS = 8192
_WIDENING_BLOCK_BYTES = 1 << 24
_INDEX_SCHEMA = pa.schema({"sentence": pa.int64(), "text": pa.string(), "kept": pa.bool_()})


def dump_bytes(floats: int, dtype: str, parquet: bool) -> int:
    """Returns the disk that a dump of this many numbers takes. Parquet adds a float32 copy."""
    bytes_per_float = np.dtype(dtype).itemsize
    if parquet:
        bytes_per_float += 4
    return floats * bytes_per_float


def narrow(vectors: NDArray, dtype: str) -> NDArray:
    """Converts vectors to `dtype`, unless a value would overflow it."""
    fits = np.abs(vectors).max(initial=0) <= np.finfo(dtype).max
    return vectors.astype(dtype) if fits else vectors


def write_arrays(
    folder: Path, blocks: Iterable[Mapping[str, NDArray]], rows: int
) -> dict[str, str]:
    """Writes a `.npy` file for each array.

    Args:
        folder: The dump's.
        blocks: Each has the next rows of one or more arrays by name, of shape (rows, width).
        rows: How many rows each array has in the end.

    Returns:
        Each array's type, which is the widest among its blocks.
    """
    folder.mkdir(parents=True, exist_ok=True)
    dtypes: dict[str, np.dtype] = {}
    for block in blocks:
        for name, vectors in block.items():
            path = folder / f"{name}.npy"
            if name not in dtypes:
                _write_header(path, vectors.dtype, (rows, vectors.shape[1]))
                dtypes[name] = vectors.dtype
            elif vectors.dtype.itemsize > dtypes[name].itemsize:
                _widen(path, vectors.dtype)
                dtypes[name] = vectors.dtype
            with path.open("ab") as stream:
                stream.write(vectors.astype(dtypes[name], copy=False).tobytes())
    return {name: dtype.name for name, dtype in dtypes.items()}


def _write_header(path: Path, dtype: np.dtype, shape: tuple[int, ...]) -> None:
    with fresh(path).open("wb") as stream:
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(stream, header)


def _widen(path: Path, dtype: np.dtype) -> None:
    """Rewrites the rows that an unfinished array has so far in a wider type."""
    narrow_path = path.replace(path.with_suffix(".narrow"))
    with narrow_path.open("rb") as narrow_file:
        np.lib.format.read_magic(narrow_file)
        shape, _, narrow_dtype = np.lib.format.read_array_header_1_0(narrow_file)
        _write_header(path, dtype, shape)
        with path.open("ab") as wide:
            while block := narrow_file.read(_WIDENING_BLOCK_BYTES):
                wide.write(np.frombuffer(block, narrow_dtype).astype(dtype).tobytes())
    narrow_path.unlink()


def write_index(folder: Path, texts: Iterable[TextBatch], has_vector: NDArray) -> None:
    """Writes the index, whose row n describes row n of every array.

    Args:
        folder: The dump's.
        texts: The corpus.
        has_vector: For each row, whether it had a token to pool. It becomes the column `kept`.
    """
    if len(has_vector):
        parts = _index_parts(texts, has_vector)
    else:
        parts = iter([_INDEX_SCHEMA.empty_table()])
    _write_parts(folder / INDEX, parts, compression="zstd")


def _index_parts(texts: Iterable[TextBatch], has_vector: NDArray) -> Iterator[pa.Table]:
    """Yields the index, a batch of texts at a time. A text has a row for each of its spans."""
    sentence = 0
    first_row = 0
    for batch in texts:
        spans_by_text = batch.spans or [[(0, len(text))] for text in batch.texts]
        sentences = []
        contents = []
        for text, spans in zip(batch.texts, spans_by_text, strict=True):
            for start, end in spans:
                sentences.append(sentence)
                contents.append(text[start:end])
            sentence += 1
        flags = has_vector[first_row : first_row + len(contents)]
        yield pa.table({"sentence": sentences, "text": contents, "kept": flags})
        first_row += len(contents)


def finish_dump(folder: Path, manifest: DumpManifest, settings: EmbedSettings) -> None:
    """Writes the manifest, and any Parquet copies, once the arrays and the index are there."""
    DUMP.write(folder, manifest)
    if settings.parquet and manifest.rows:
        poolings = dict.fromkeys([*manifest.probe_poolings, manifest.similarity_pooling])
        for view in manifest.views(list(poolings)):
            _write_parquet(Dump(folder), view)


def _write_parquet(dump: Dump, view: View) -> None:
    """Writes one view's vectors again, for tools that prefer tables."""
    parts = _parquet_parts(dump.vectors(view), dump.manifest.rows)
    _write_parts(dump.folder / f"{view.name}.parquet", parts, compression="snappy")


def _parquet_parts(vectors: Vectors, row_count: int) -> Iterator[pa.Table]:
    """Yields blocks of rows, with a column `row` and a column for each layer."""
    for start in range(0, row_count, _PARQUET_BLOCK_ROWS):
        rows = np.arange(start, min(start + _PARQUET_BLOCK_ROWS, row_count))
        columns = {"row": rows}
        for layer in vectors.layers:
            values = vectors.read(layer, rows).ravel()
            columns[f"layer_{layer}"] = pa.FixedSizeListArray.from_arrays(values, vectors.width)
        yield pa.table(columns)


def _write_parts(path: Path, parts: Iterator[pa.Table], compression: str) -> None:
    """Writes one or more tables to one Parquet file, which takes the first one's schema."""
    table = next(parts)
    with pq.ParquetWriter(fresh(path), table.schema, compression=compression) as writer:
        writer.write_table(table)
        for table in parts:
            writer.write_table(table)
