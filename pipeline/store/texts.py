"""The distinct sentences to embed. They hold no labels, so relabelling leaves them alone."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.runtime.batches import batches
from pipeline.store.folder import Format, fresh, row_groups

TEXTS = Format("texts", 1)
_SCHEMAS = {
    "sentence": pa.schema({"text": pa.string()}),
    "word": pa.schema({"text": pa.string(), "spans": pa.list_(pa.list_(pa.int32()))}),
}


def by_length(text: str) -> tuple[int, str]:
    """The order of the table: neighbours of like length batch well for any tokenizer."""
    return len(text), text


def write_texts(folder: Path, texts: Iterable[str]) -> int:
    """The rows of a dump will be these sentences. Returns their number."""
    return _write(folder, "sentence", ((text,) for text in texts))


def write_word_texts(
    folder: Path, texts: Sequence[str], spans: Sequence[Sequence[tuple[int, int]]]
) -> None:
    """The rows of a dump will be the words at `spans`."""
    _write(folder, "word", zip(texts, spans, strict=True))


def _write(folder: Path, unit: str, rows: Iterable[tuple[Any, ...]]) -> int:
    schema, count = _SCHEMAS[unit], 0
    with pq.ParquetWriter(fresh(folder / "texts.parquet"), schema, compression="zstd") as writer:
        for batch in batches(rows, lambda row: len(row[0])):
            writer.write_table(pa.table(list(zip(*batch, strict=True)), schema=schema))
            count += len(batch)
    TEXTS.write(folder, {"unit": unit, "sentences": count})
    return count


def text_batches(folder: Path) -> Iterator[dict[str, list]]:
    TEXTS.read(folder)
    for batch in row_groups(folder / "texts.parquet"):
        yield batch.to_pydict()
