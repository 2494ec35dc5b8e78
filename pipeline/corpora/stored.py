"""Writes and reads a prepared corpus: every sentence as it was read, in one Parquet file.

A manifest beside it holds the `CorpusInfo`. Both directions go a batch at a time, so a corpus need
not fit in memory.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.corpora.sentence import Sentence
from pipeline.runtime.batches import batches
from pipeline.store.folder import fresh, link_or_copy, row_groups, write_table
from pipeline.store.layout import DERIVED
from pipeline.store.manifest import Format, Record


@dataclass
class CorpusInfo:
    """Where a corpus came from and how it was read. It is complete once all sentences are read.

    The fields that are not listed here repeat the manifest's or the user's options.

    Attributes:
        generated: Whether the sentences come from the sample grammar.
        sentences: How many there are.
        formats: The names of the formats of its files.
        notes: What was decided while reading. Those that are a `Guess` are also warnings.
        labels: The names of the labels that whole sentences have.
        covariates: They are read as labels are, but are given to the probes rather than predicted.
        grouping: The note on a key that was found to group the rows. It quotes no row.
    """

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
    covariates: list[str] = field(default_factory=list)
    language: str | None = "en"
    target_columns: list[str] = field(default_factory=list)
    target_as: str = "auto"
    second_text_column: str | None = None
    test_only: bool = False
    grouping: str = ""
    positive: list[str] = field(default_factory=list)
    ordinary: bool = False
    joint_labels: dict[str, list[str]] = field(default_factory=dict)


class WordSplitting(Record):
    """What a corpus treats as words of their own, beyond what stands between spaces.

    Attributes:
        punctuation: Whether marks at the edges of a word are split off. If not, nothing is.
        hyphens: Whether a hyphen within a word is a word.
        clitics: Those that are split off, such as n't, in lower case.
        abbreviations: Those that keep their full stop, such as dr., in lower case.
        spaced: Whether its texts have a space between any two words, as in `Iran .`
    """

    punctuation: bool = False
    hyphens: bool = False
    clitics: list[str] = []
    abbreviations: list[str] = []
    spaced: bool = False


class GeneratedManifest(Record):
    """Says which model wrote the answers of a corpus, and how it was prompted."""

    weights_sha256: str
    prompt: dict[str, Any]
    """The prompt's settings as they took effect."""
    conversations: bool
    """Whether any prompt was a conversation in its file. The answers are stored as such anyway."""


class AnswerIds(NamedTuple):
    """The tokens that a model read, and those that it then wrote."""

    prompt: list[int]
    answer: list[int]


class Generated(NamedTuple):
    """The tokens behind a corpus of answers. Tokenizing its texts again could give others."""

    manifest: GeneratedManifest
    ids: Mapping[str, AnswerIds]
    """By the text of the conversation."""


GENERATED = Format("generated", 1, GeneratedManifest, "generated.json")
_GENERATED_IDS = "generated.parquet"
# The covariates whose names begin with this say how sure the model was of its answer.
CONFIDENCE_PREFIX = "own confidence: "
# Each text of an `ordinary` corpus has this as its one label, and as its class.
ORDINARY = "ordinary"
CORPUS = Format("corpus", 1, CorpusInfo)
_SENTENCES_FILE = "sentences.parquet"
_BATCH_ROWS = 4096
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
    """Writes the sentences, and then `info`, which reading them completes."""
    path = fresh(folder / _SENTENCES_FILE)
    with pq.ParquetWriter(path, _SCHEMA, compression="zstd") as writer:
        for batch in batches(sentences, lambda sentence: len(sentence.text), rows=_BATCH_ROWS):
            columns = {}
            for name in _SCHEMA.names:
                columns[name] = [getattr(sentence, name) for sentence in batch]
            writer.write_table(pa.table(columns, schema=_SCHEMA))
    CORPUS.write(folder, info)


def read_corpus(folder: Path, annotated: bool = True) -> Iterator[Sentence]:
    """Yields the sentences of a prepared corpus, in the order in which they were written.

    Args:
        folder: What `write_corpus` wrote.
        annotated: If false, sentences come without their words and trees, which is many times
            faster. A corpus with targets or second texts is always read whole.
    """
    info = CORPUS.read(folder)
    needs_all_columns = annotated or info.target_columns or info.second_text_column
    names = None if needs_all_columns else ["text", "split", "document", "labels"]
    for batch in row_groups(folder / _SENTENCES_FILE, names):
        columns = {name: _to_list(batch[name].combine_chunks()) for name in batch.column_names}
        for row in zip(*columns.values(), strict=True):
            fields: dict[str, Any] = {"words": [], "spans": []}
            fields.update(zip(columns, row, strict=True))
            yield Sentence(**fields)


def write_generated(folder: Path, generated: Generated) -> None:
    """Writes the tokens beside a corpus."""
    columns = {
        "text": list(generated.ids),
        "prompt": [ids.prompt for ids in generated.ids.values()],
        "answer": [ids.answer for ids in generated.ids.values()],
    }
    write_table(folder / _GENERATED_IDS, pa.table(columns))
    GENERATED.write(folder, generated.manifest)


def read_generated(folder: Path) -> Generated | None:
    """Reads the tokens beside a corpus or its texts, or returns None if no model wrote those."""
    if not (folder / GENERATED.file).exists():
        return None
    rows = pq.read_table(folder / _GENERATED_IDS).to_pylist()
    ids = {row["text"]: AnswerIds(row["prompt"], row["answer"]) for row in rows}
    return Generated(GENERATED.read(folder), ids)


def copy_generated(source: Path, target: Path) -> None:
    """Passes the tokens on to the next folder, if the source has any."""
    if (source / GENERATED.file).exists():
        for name in (GENERATED.file, _GENERATED_IDS):
            link_or_copy(source / name, target / name)


def _to_list(column: pa.Array) -> list[Any]:
    """Converts a column to Python values, with a dict for each map.

    Arrow's `to_pylist` takes a slow step for each nested value. This converts all inner values at
    once, and then slices them.
    """
    if pa.types.is_map(column.type):
        keys = _to_list(column.keys)
        items = _to_list(column.items)
        bounds = pairwise(column.offsets.to_pylist())
        return [dict(zip(keys[start:end], items[start:end], strict=True)) for start, end in bounds]
    if pa.types.is_list(column.type):
        items = _to_list(column.values)
        bounds = pairwise(column.offsets.to_numpy().tolist())
        if not column.null_count:
            return [items[start:end] for start, end in bounds]
        rows = zip(bounds, column.is_null().to_pylist(), strict=True)
        return [None if is_null else items[start:end] for (start, end), is_null in rows]
    # NumPy would turn whole numbers into floats to make room for a null.
    if column.null_count and pa.types.is_integer(column.type):
        return list(column.to_pylist())
    return list(column.to_numpy(zero_copy_only=False).tolist())
