"""Tasks on disk: tables of labels that point at the rows of a dump."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from sys import intern
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pipeline.corpora.sentence import Sentence
from pipeline.store.folder import Format, write_table
from pipeline.tasks.task import Task, TaskSet

if TYPE_CHECKING:
    import pandas as pd

LABELS = Format("labels", 1)


def write_sentence_labels(
    folder: Path, tasks: TaskSet, rows: NDArray, natural: Sequence[int], corpus: dict[str, Any]
) -> None:
    """`rows` holds the dump's row for each example, task after task."""
    for index, task in enumerate(tasks.tasks):
        own, rows = np.split(rows, [len(task.examples)])
        lengths = [len(example.text.split()) for example in task.examples]
        _write_task(folder, index, task, {"row": own, "sentence": own, "length": lengths})
    _write_summary(folder, tasks, natural, {"unit": "sentence", "corpus": corpus})


def write_word_labels(folder: Path, tasks: TaskSet, sentences: Sequence[Sentence]) -> None:
    places, words = {}, 0
    for at, sentence in enumerate(sentences):
        places[sentence.text] = (at, words, sentence)
        words += len(sentence.words)
    for index, task in enumerate(tasks.tasks):
        found = [(*places[example.text], example.word) for example in task.examples]
        forms = [sentence.words[word] for _, _, sentence, word in found]
        columns: dict[str, list[Any]] = {
            "row": [first + word for _, first, _, word in found],
            "sentence": [at for at, *_ in found],
            "length": [len(form) for form in forms],
            "form": forms,
            "punctuation": [sentence.is_punctuation(word) for _, _, sentence, word in found],
        }
        _write_task(folder, index, task, columns)
    _write_summary(folder, tasks, range(words), {"unit": "word"})


def _write_task(folder: Path, index: int, task: Task, columns: dict[str, Any]) -> None:
    groups: dict[str, int] = {}
    columns |= {"split": [], "label": [], "group": []}
    for example in task.examples:
        columns["split"].append(intern(example.split))
        columns["label"].append(intern(example.label))
        columns["group"].append(groups.setdefault(example.group, len(groups)))
    write_table(folder / f"task_{index:02}.parquet", pa.table(columns))


def _write_summary(
    folder: Path, tasks: TaskSet, natural: Sequence[int], about: dict[str, Any]
) -> None:
    write_table(folder / "natural.parquet", pa.table({"row": np.array(natural, np.int64)}))
    summaries = [
        {
            "name": task.name,
            "kind": task.kind,
            "file": f"task_{index:02}.parquet",
            "classes": len({e.label for e in task.examples})
            if task.kind == "classification"
            else None,
            "examples": dict(sorted(Counter(example.split for example in task.examples).items())),
            "notes": task.notes,
            "warnings": task.warnings,
        }
        for index, task in enumerate(tasks.tasks)
    ]
    LABELS.write(folder, about | {"tasks": summaries, "skipped": tasks.skipped})


def read_task(folder: Path, summary: dict[str, Any]) -> "pd.DataFrame":
    table: pd.DataFrame = pq.read_table(folder / summary["file"]).to_pandas()
    return table


def natural_rows(folder: Path) -> Any:
    """The dump's rows that are not altered copies."""
    return pq.read_table(folder / "natural.parquet")["row"].to_numpy()
