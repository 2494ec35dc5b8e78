"""Tasks on disk: a table of distinct texts, and tables of labels that point at a dump's rows.

The texts hold no labels, so relabelling leaves them, and with them the dump, alone.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pipeline.corpora.sentence import Span
from pipeline.corpora.stored import CorpusInfo, WordSplitting
from pipeline.runtime.batches import batches
from pipeline.stats.splitting.vetting import Caution
from pipeline.store.conversation import is_conversation
from pipeline.store.folder import fresh, of_unit, row_groups, write_table
from pipeline.store.layout import DERIVED
from pipeline.store.manifest import Format, Record

if TYPE_CHECKING:
    import pandas as pd


class TextsManifest(Record):
    unit: str
    sentences: int
    paired: bool = False
    """Each text is two, around `PAIR_SEPARATOR`."""
    targeted: bool = False
    """The rows are the words that a corpus's labels are about."""
    conversations: bool = False
    word_splitting: WordSplitting | None = None


class TaskSummary(Record):
    name: str
    kind: str
    file: str
    classes: int | None
    examples: dict[str, int]
    """By split."""
    notes: list[str]
    warnings: list[Caution]
    family: str | None
    """Of a SentEval task: surface, syntactic or semantic."""
    ranges: int
    """How many ranges of words each example points at."""
    random_groups: bool = False
    given_test: bool = True
    """False where Layerscope made the test split. Results of 0.2.0 and before do not say."""
    split_notes: list[str] = []
    """How the splits were made. They do not apply to a task that is tested by folds."""


class LabelsManifest(Record):
    unit: str
    corpus: CorpusInfo | None
    tasks: list[TaskSummary]
    skipped: dict[str, str]
    profile: list[str]


class TextBatch(NamedTuple):
    texts: list[str]
    spans: list[list[Span]] | None
    """For each text, the characters of each of its rows. None where a text is one row."""


TEXTS = Format("texts", 1, TextsManifest)
LABELS = Format("labels", 2, LabelsManifest)
# A task's columns that hold rows of the dump, for its first range and its second.
ROW_COLUMNS = ("row", "second_row")
# The kinds of task whose examples are whole sentences.
STRUCTURAL = ("distance", "depth")
# Begins the name of a task's column that holds a covariate.
COVARIATE = "covariate_"
NUMBER_COVARIATE, CLASS_COVARIATE = f"{COVARIATE}number_", f"{COVARIATE}class_"
# After the name of a column of BIO tags, the task of typing the spans that they mark.
SPANS = ".spans"
NATURAL = "natural.parquet"
_ORDER = "order.parquet"


def texts_folder(corpus: str, unit: str) -> Path:
    return DERIVED / "texts" / of_unit(corpus, unit)


def labels_folder(corpus: str, unit: str) -> Path:
    return DERIVED / "labels" / of_unit(corpus, unit)


def write_texts(
    folder: Path,
    unit: str,
    entries: Iterable[tuple[str, list[Span] | None]],
    with_spans: bool,
    paired: bool = False,
    word_splitting: WordSplitting | None = None,
) -> int:
    """Returns their number."""
    schema, count, conversations = pa.schema({"text": pa.string()}), 0, False
    if with_spans:
        schema = schema.append(pa.field("spans", pa.list_(pa.list_(pa.int32()))))
    with pq.ParquetWriter(fresh(folder / "texts.parquet"), schema, compression="zstd") as writer:
        for batch in batches(entries, lambda entry: len(entry[0])):
            texts, spans = zip(*batch, strict=True)
            writer.write_table(pa.table({"text": texts, "spans": spans}, schema=schema))
            count += len(batch)
            conversations |= any(map(is_conversation, texts))
    manifest = TextsManifest(
        unit=unit,
        sentences=count,
        paired=paired,
        targeted=with_spans and unit == "sentence",
        conversations=conversations,
        word_splitting=word_splitting,
    )
    TEXTS.write(folder, manifest)
    return count


def write_order(folder: Path, order: NDArray) -> None:
    write_table(folder / _ORDER, pa.table({"text": order}))


def arrival_order(folder: Path) -> NDArray:
    """The texts' numbers, in the order of the corpus. Release 0.1.0 did not keep it."""
    if not (folder / _ORDER).exists():
        return np.arange(TEXTS.read(folder).sentences)
    order: NDArray = pq.read_table(folder / _ORDER)["text"].to_numpy()
    return order


def text_batches(folder: Path) -> Iterator[TextBatch]:
    TEXTS.read(folder)
    for group in row_groups(folder / "texts.parquet"):
        columns = group.to_pydict()
        yield TextBatch(columns["text"], columns.get("spans"))


def read_task(folder: Path, task: TaskSummary) -> "pd.DataFrame":
    table: pd.DataFrame = pq.read_table(folder / task.file).to_pandas()
    return table


def natural_rows(folder: Path) -> NDArray:
    """The dump's rows that are whole texts or single words, and not of altered copies."""
    rows: NDArray = pq.read_table(folder / NATURAL)["row"].to_numpy()
    return rows
