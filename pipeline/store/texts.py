"""The distinct sentences to embed. They hold no labels, so relabelling leaves them alone."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.store.folder import Format, write_table

TEXTS = Format("texts", 1)


def by_length(text: str) -> tuple[int, str]:
    """The order of the table: neighbours of like length batch well for any tokenizer."""
    return len(text), text


def write_texts(
    folder: Path, texts: Sequence[str], spans: Sequence[Sequence[tuple[int, int]]] | None = None
) -> None:
    """With `spans`, the rows of a dump are the words; without, the sentences."""
    columns = {"text": pa.array(texts, pa.string())}
    if spans is not None:
        columns["spans"] = pa.array(spans, pa.list_(pa.list_(pa.int32())))
    write_table(folder / "texts.parquet", pa.table(columns))
    TEXTS.write(folder, {"unit": "sentence" if spans is None else "word", "sentences": len(texts)})


def text_batches(folder: Path) -> Iterator[dict[str, list]]:
    TEXTS.read(folder)
    for batch in pq.ParquetFile(folder / "texts.parquet").iter_batches(8192):
        yield batch.to_pydict()
