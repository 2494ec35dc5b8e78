"""Writing a dump's index, manifest and Parquet copies, once its arrays are there."""

from collections.abc import Iterable, Iterator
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
_INDEX_SCHEMA = pa.schema({"sentence": pa.int64(), "text": pa.string(), "kept": pa.bool_()})


def dump_bytes(floats: int, dtype: str, parquet: bool) -> int:
    """Returns the disk that a dump of this many numbers takes. Parquet adds a float32 copy."""
    bytes_per_float = np.dtype(dtype).itemsize
    if parquet:
        bytes_per_float += 4
    return floats * bytes_per_float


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
    write_parts(folder / INDEX, parts, compression="zstd")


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
    write_parts(dump.folder / f"{view.name}.parquet", parts, compression="snappy")


def _parquet_parts(vectors: Vectors, row_count: int) -> Iterator[pa.Table]:
    """Yields blocks of rows, with a column `row` and a column for each layer."""
    for start in range(0, row_count, _PARQUET_BLOCK_ROWS):
        rows = np.arange(start, min(start + _PARQUET_BLOCK_ROWS, row_count))
        columns = {"row": rows}
        for layer in vectors.layers:
            values = vectors.read(layer, rows).ravel()
            columns[f"layer_{layer}"] = pa.FixedSizeListArray.from_arrays(values, vectors.width)
        yield pa.table(columns)


def write_parts(path: Path, parts: Iterator[pa.Table], compression: str) -> None:
    """Writes one or more tables to one Parquet file, which takes the first one's schema."""
    table = next(parts)
    with pq.ParquetWriter(fresh(path), table.schema, compression=compression) as writer:
        writer.write_table(table)
        for table in parts:
            writer.write_table(table)
