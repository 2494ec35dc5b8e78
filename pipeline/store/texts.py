"""The distinct sentences to embed. They hold no labels, so relabelling leaves them alone."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.store.folder import Format, write_table

TEXTS = Format("texts", 1)


def by_length(text: str) -> tuple[int, str]:
    """The order of the table: neighbours of like length batch well for any tokenizer."""
    return len(text), text


def write_texts(folder: Path, batches: Iterable[Sequence[str]]) -> int:
    """The rows of a dump will be these sentences. Returns their number."""
    folder.mkdir(parents=True, exist_ok=True)
    schema, count = pa.schema({"text": pa.string()}), 0
    with pq.ParquetWriter(folder / "texts.parquet", schema, compression="zstd") as writer:
        for texts in batches:
            writer.write_table(pa.table({"text": texts}, schema=schema))
            count += len(texts)
    TEXTS.write(folder, {"unit": "sentence", "sentences": count})
    return count


def write_word_texts(
    folder: Path, texts: Sequence[str], spans: Sequence[Sequence[tuple[int, int]]]
) -> None:
    """The rows of a dump will be the words at `spans`."""
    columns = {
        "text": pa.array(texts, pa.string()),
        "spans": pa.array(spans, pa.list_(pa.list_(pa.int32()))),
    }
    write_table(folder / "texts.parquet", pa.table(columns))
    TEXTS.write(folder, {"unit": "word", "sentences": len(texts)})


def text_batches(folder: Path) -> Iterator[dict[str, list]]:
    TEXTS.read(folder)
    for batch in pq.ParquetFile(folder / "texts.parquet").iter_batches(8192):
        yield batch.to_pydict()
