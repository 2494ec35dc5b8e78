"""Parquet tables."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.corpora.compression import open_bytes
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.table import read_table

SUFFIXES = (".parquet", ".pq")


def recognises(name: str, head: list[str]) -> bool:
    return name.endswith(SUFFIXES)


def read(source: SourceFile) -> Iterator[Sentence]:
    with open_bytes(source.path) as stream:
        try:
            file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise source.error(None, f"not a Parquet file ({error}).") from None
        # Few rows at a time, since nothing says beforehand how long their texts are.
        rows = (list(row.values()) for batch in file.iter_batches(64) for row in batch.to_pylist())
        yield from read_table(source, file.schema_arrow.names, enumerate(rows, start=1))
