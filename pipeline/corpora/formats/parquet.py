"""Parquet tables.

A small Parquet file can unpack to more than memory holds. So its size is first estimated from its
metadata, and its rows are then read a few at a time.
"""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.corpora.compression import check_compression_ratio, open_bytes
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.table import read_table

SUFFIXES = (".parquet", ".pq")
# Every value takes memory in Arrow, even where the file stores a billion equal values as one.
_BYTES_PER_VALUE = 8
_LONG_ROW_BYTES = 10_000
_BATCH_ROWS = 64


def recognises(name: str, head: list[str]) -> bool:
    """Accept a file with a Parquet suffix."""
    return name.endswith(SUFFIXES)


def read(source: SourceFile) -> Iterator[Sentence]:
    """Yield the sentences of the table."""
    with open_bytes(source.path) as stream:
        try:
            file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise source.error(None, f"not a Parquet file ({error}).") from None
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        unpacked_size = sum(_unpacked_size(group) for group in groups)
        check_compression_ratio(source.path, source.size, unpacked_size, "save it as CSV")
        # Batches stay small, because a long text that is stored once may appear in every row.
        batch_size = 1 if any(_has_long_rows(group) for group in groups) else _BATCH_ROWS
        rows = enumerate(_row_cells(file, batch_size), start=1)
        yield from read_table(source, file.schema_arrow.names, rows)


def _row_cells(file: pq.ParquetFile, batch_size: int) -> Iterator[list[Any]]:
    """Yield the cells of each row."""
    for batch in file.iter_batches(batch_size):
        for record in batch.to_pylist():
            yield list(record.values())


def _has_long_rows(group: pq.RowGroupMetaData) -> bool:
    return group.num_rows > 0 and group.total_byte_size > _LONG_ROW_BYTES * group.num_rows


def _unpacked_size(group: pq.RowGroupMetaData) -> int:
    """Estimate how many bytes a row group takes in memory, from its metadata alone."""
    size = 0
    for index in range(group.num_columns):
        column = group.column(index)
        size += max(column.total_uncompressed_size, _BYTES_PER_VALUE * column.num_values)
    return size
