"""Parquet tables."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.corpora.compression import check_packing, open_bytes
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.table import read_table

SUFFIXES = (".parquet", ".pq")
# Arrow writes out every value, though the file may store a run of a billion as one.
_BYTES_PER_VALUE = 8
_LONG_ROW_BYTES = 10_000


def recognises(name: str, head: list[str]) -> bool:
    return name.endswith(SUFFIXES)


def read(source: SourceFile) -> Iterator[Sentence]:
    with open_bytes(source.path) as stream:
        try:
            file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise source.error(None, f"not a Parquet file ({error}).") from None
        groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
        check_packing(source.path, source.size, sum(map(_unpacked_size, groups)), "save it as CSV")
        # Few rows at a time, since a long text that is stored once may stand in every row.
        has_long_rows = any(
            group.total_byte_size > _LONG_ROW_BYTES * group.num_rows > 0 for group in groups
        )
        batches = file.iter_batches(1 if has_long_rows else 64)
        rows = (list(row.values()) for batch in batches for row in batch.to_pylist())
        yield from read_table(source, file.schema_arrow.names, enumerate(rows, start=1))


def _unpacked_size(group: pq.RowGroupMetaData) -> int:
    """An estimate, in bytes, from the file's metadata alone."""
    columns = map(group.column, range(group.num_columns))
    return sum(
        max(column.total_uncompressed_size, _BYTES_PER_VALUE * column.num_values)
        for column in columns
    )
