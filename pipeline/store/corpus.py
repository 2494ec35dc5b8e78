"""A prepared corpus: every sentence as it was read, in Parquet."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.corpora.sentence import Sentence
from pipeline.store.folder import Format

CORPUS = Format("corpus", 1)
_BATCH = 4096
_SCHEMA = pa.schema(
    {
        "text": pa.string(),
        "words": pa.list_(pa.string()),
        "spans": pa.list_(pa.list_(pa.int32())),
        "split": pa.string(),
        "document": pa.string(),
        "labels": pa.map_(pa.string(), pa.string()),
        "columns": pa.map_(pa.string(), pa.list_(pa.string())),
        "heads": pa.list_(pa.int32()),
        "tree": pa.string(),
        "fused": pa.list_(pa.int32()),
    }
)


def write_corpus(folder: Path, sentences: Iterable[Sentence]) -> list[str]:
    """Streams the sentences to disk, and returns the names of their labels."""
    folder.mkdir(parents=True, exist_ok=True)
    stream = iter(sentences)
    labels: dict[str, str] = {}
    with pq.ParquetWriter(folder / "sentences.parquet", _SCHEMA, compression="zstd") as writer:
        while batch := list(islice(stream, _BATCH)):
            for sentence in batch:
                labels.update(sentence.labels)
            columns = {name: [getattr(s, name) for s in batch] for name in _SCHEMA.names}
            writer.write_table(pa.table(columns, schema=_SCHEMA))
    return list(labels)


def read_corpus(folder: Path, annotated: bool = True) -> Iterator[Sentence]:
    """Without `annotated`, sentences come without their words, many times faster."""
    CORPUS.read(folder)
    columns = None if annotated else ["text", "split", "document", "labels"]
    for batch in pq.ParquetFile(folder / "sentences.parquet").iter_batches(_BATCH, columns=columns):
        for row in batch.to_pylist():
            row = {"words": [], "spans": [], "columns": []} | row
            row["labels"], row["columns"] = dict(row["labels"]), dict(row["columns"])
            yield Sentence(**row)
