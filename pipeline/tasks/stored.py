"""The formats of tasks on disk, and the functions that read them.

Each corpus and unit has two folders. The texts folder holds the distinct texts, which are what gets
embedded. The labels folder holds a table for each task, whose examples point at rows of the dump.
The texts hold no labels, so relabelling changes neither them nor the dump.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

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
    """What a texts folder holds."""

    unit: str
    sentences: int
    """The number of distinct texts."""
    paired: bool = False
    """Whether each text is a pair of texts, joined by `PAIR_SEPARATOR`."""
    targeted: bool = False
    """Whether the rows are the targets, which are the words that a corpus's labels are about."""
    conversations: bool = False
    """Whether any text is a conversation."""
    word_splitting: WordSplitting | None = None
    """Where every word has a row, how to split new text into words in the same way."""


class TaskSummary(Record):
    """What is known of a task without reading its table."""

    name: str
    kind: str
    """One of "classification", "regression", "distance" and "depth"."""
    file: str
    """The name of its table in the labels folder."""
    classes: int | None
    """The number of classes, if it is a classification."""
    examples: dict[str, int]
    """The number of examples in each split."""
    notes: list[str]
    warnings: list[Caution]
    family: str | None
    """For a SentEval task: surface, syntactic or semantic."""
    ranges: int
    """How many ranges of words each example points at."""
    random_groups: bool = False
    """Whether the groups were drawn at random, so that their examples are not specially alike."""
    given_test: bool = True
    """False where Layerscope made the test split."""
    split_notes: list[str] = []
    """How the splits were made. They do not apply to a task that is tested by folds."""
    columns: list[str] = []
    """The names of a joint label's columns. Any other task has none."""


class LabelsManifest(Record):
    """What a labels folder holds."""

    unit: str
    corpus: CorpusInfo | None
    tasks: list[TaskSummary]
    skipped: dict[str, str]
    """By the name of a task, why the corpus could not give it."""
    profile: list[str]
    """The names of the tasks that only `probe.profile` switches on."""


class TextBatch(NamedTuple):
    """Some consecutive texts of a texts folder."""

    texts: list[str]
    spans: list[list[Span]] | None
    """For each text, the characters of each of its rows. None where each text is one row."""


TEXTS = Format("texts", 1, TextsManifest)
LABELS = Format("labels", 2, LabelsManifest)

# These columns of a task hold the dump's row for its first range, and for its second.
ROW_COLUMNS = ("row", "second_row")
# In these kinds of task, a probe is fitted to the words of a whole sentence together.
STRUCTURAL = ("distance", "depth")
# The name of a column that holds a covariate begins with one of these.
COVARIATE = "covariate_"
NUMBER_COVARIATE = f"{COVARIATE}number_"
CLASS_COVARIATE = f"{COVARIATE}class_"
# After the name of a column of BIO tags, this names the task of typing the spans that they mark.
SPANS = ".spans"

NATURAL = "natural.parquet"
_TEXTS_FILE = "texts.parquet"
_ORDER_FILE = "order.parquet"


def texts_folder(corpus: str, unit: str) -> Path:
    """Return the folder of a corpus's distinct texts, relative to the study."""
    return DERIVED / "texts" / of_unit(corpus, unit)


def labels_folder(corpus: str, unit: str) -> Path:
    """Return the folder of a corpus's task tables, relative to the study."""
    return DERIVED / "labels" / of_unit(corpus, unit)


def write_texts(
    folder: Path,
    unit: str,
    entries: Iterable[tuple[str, list[Span] | None]],
    with_spans: bool,
    paired: bool = False,
    targeted: bool = False,
    word_splitting: WordSplitting | None = None,
) -> int:
    """Write texts a batch at a time, and then their manifest.

    Args:
        folder: The texts folder.
        unit: As in `TextsManifest`, and so are `paired`, `targeted` and `word_splitting`.
        entries: Each text, with the characters of each of its rows.
        with_spans: False if each text is one row, so that its spans are None.

    Returns:
        The number of texts.
    """
    schema = pa.schema({"text": pa.string()})
    if with_spans:
        schema = schema.append(pa.field("spans", pa.list_(pa.list_(pa.int32()))))

    text_count = 0
    has_conversations = False
    with pq.ParquetWriter(fresh(folder / _TEXTS_FILE), schema, compression="zstd") as writer:
        for batch in batches(entries, lambda entry: len(entry[0])):
            texts, spans = zip(*batch, strict=True)
            writer.write_table(pa.table({"text": texts, "spans": spans}, schema=schema))
            text_count += len(batch)
            if any(map(is_conversation, texts)):
                has_conversations = True

    manifest = TextsManifest(
        unit=unit,
        sentences=text_count,
        paired=paired,
        targeted=targeted,
        conversations=has_conversations,
        word_splitting=word_splitting,
    )
    TEXTS.write(folder, manifest)
    return text_count


def write_order(folder: Path, order: NDArray) -> None:
    """Write what `arrival_order` reads."""
    write_table(folder / _ORDER_FILE, pa.table({"text": order}))


def arrival_order(folder: Path) -> NDArray:
    """Read the numbers of the texts, in the order in which the corpus gives them."""
    order: NDArray = pq.read_table(folder / _ORDER_FILE)["text"].to_numpy()
    return order


def text_batches(folder: Path) -> Iterator[TextBatch]:
    """Read the texts a batch at a time, in the order of their numbers."""
    # Reading the manifest gives a clear message if the folder is missing or of a newer format.
    TEXTS.read(folder)
    for row_group in row_groups(folder / _TEXTS_FILE):
        columns = row_group.to_pydict()
        yield TextBatch(columns["text"], columns.get("spans"))


def read_task(folder: Path, task: TaskSummary) -> "pd.DataFrame":
    """Read the table of a task from a labels folder. `rows.py` defines its columns."""
    table: pd.DataFrame = pq.read_table(folder / task.file).to_pandas()
    return table


def natural_rows(folder: Path) -> NDArray:
    """Read which rows of the dump are unaltered texts, or single words or targets of such texts."""
    rows: NDArray = pq.read_table(folder / NATURAL)["row"].to_numpy()
    return rows
