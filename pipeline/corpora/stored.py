"""A prepared corpus: every sentence as it was read, in Parquet."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise, repeat
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.corpora.sentence import Sentence
from pipeline.runtime.batches import batches
from pipeline.store.folder import fresh, row_groups
from pipeline.store.layout import DERIVED
from pipeline.store.manifest import Format, Record


@dataclass
class CorpusInfo:
    """Where a corpus came from and how it was read. Complete once its sentences are consumed."""

    title: str
    licence: str = ""
    citation: str = ""
    generated: bool = False
    sentences: int = 0
    formats: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    regression: list[str] = field(default_factory=list)
    classification: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    """The names of the labels that whole sentences have."""
    covariates: list[str] = field(default_factory=list)
    """They are read as labels are, but are given to the probes rather than predicted."""
    language: str | None = "en"
    target_columns: list[str] = field(default_factory=list)
    target_as: str = "auto"
    second_text_column: str | None = None
    test_only: bool = False
    grouping: str = ""
    """The note on a key that was found to group the rows. It quotes no row."""


class WordSplitting(Record):
    """What a corpus has as words of their own, beyond all that stands between spaces."""

    punctuation: bool = False
    hyphens: bool = False
    clitics: list[str] = []
    """Such as n't, in lower case."""
    abbreviations: list[str] = []
    """Those that keep their full stop, such as dr., in lower case."""
    spaced: bool = False
    """Whether its texts have a space between any two words, as in `Iran .`"""


CORPUS = Format("corpus", 1, CorpusInfo)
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
        "second": pa.string(),
        "targets": pa.list_(pa.list_(pa.int32())),
    }
)


def corpus_folder(name: str) -> Path:
    return DERIVED / "corpora" / name


def write_corpus(folder: Path, sentences: Iterable[Sentence], info: CorpusInfo) -> None:
    path = fresh(folder / "sentences.parquet")
    with pq.ParquetWriter(path, _SCHEMA, compression="zstd") as writer:
        for batch in batches(sentences, lambda sentence: len(sentence.text), rows=4096):
            columns = {name: [getattr(s, name) for s in batch] for name in _SCHEMA.names}
            writer.write_table(pa.table(columns, schema=_SCHEMA))
    CORPUS.write(folder, info)


def read_corpus(folder: Path, annotated: bool = True) -> Iterator[Sentence]:
    """Without `annotated`, sentences come without their words, many times faster."""
    info = CORPUS.read(folder)
    whole = annotated or info.target_columns or info.second_text_column
    columns = None if whole else ["text", "split", "document", "labels"]
    for batch in row_groups(folder / "sentences.parquet", columns):
        values = {name: _listed(batch[name].combine_chunks()) for name in batch.column_names}
        for row in zip(*values.values(), strict=True):
            fields: dict[str, Any] = {"words": [], "spans": []}
            fields.update(zip(values, row, strict=True))
            yield Sentence(**fields)


def _listed(column: pa.Array) -> list[Any]:
    """As `to_pylist`, with dicts for maps. That one takes a slow step for each nested value."""
    if pa.types.is_map(column.type):
        keys, items = _listed(column.keys), _listed(column.items)
        ends = pairwise(column.offsets.to_pylist())
        return [dict(zip(keys[a:b], items[a:b], strict=True)) for a, b in ends]
    if pa.types.is_list(column.type):
        items, ends = _listed(column.values), pairwise(column.offsets.to_numpy().tolist())
        nulls = column.is_null().to_pylist() if column.null_count else repeat(False)
        return [None if null else items[a:b] for (a, b), null in zip(ends, nulls, strict=False)]
    # A null would make floats of whole numbers.
    if column.null_count and pa.types.is_integer(column.type):
        return list(column.to_pylist())
    return list(column.to_numpy(zero_copy_only=False).tolist())
