"""From what examples point at to the rows of a dump, for texts, words, spans and pairs alike."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path
from sys import intern

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.corpora.sentence import Sentence, Span
from pipeline.corpora.stored import CorpusInfo
from pipeline.corpora.word_splitting import splitting_of
from pipeline.errors import InputError
from pipeline.stats.stored import WordPlace, text_digest
from pipeline.store.folder import write_table
from pipeline.tasks.arrivals import Arrivals
from pipeline.tasks.covariates import covariate_columns
from pipeline.tasks.distinct import DistinctTexts
from pipeline.tasks.names import FAMILY_OF
from pipeline.tasks.stored import (
    LABELS,
    NATURAL,
    ROW_COLUMNS,
    LabelsManifest,
    TaskSummary,
    write_order,
    write_texts,
)
from pipeline.tasks.task import Task, TaskSet, WordRange

_PASSAGE_MARGIN = 100


def write_tasks(tasks: TaskSet, corpus: CorpusInfo, unit: str, texts: Path, labels: Path) -> int:
    """Writes both folders, and returns the number of distinct texts."""
    rows = _Rows(tasks)
    paired = unit == "sentence" and bool(corpus.second_text_column)
    splitting = splitting_of(tasks.sentences.values()) if unit == "word" else None
    count = write_texts(texts, unit, rows.entries(), bool(tasks.sentences), paired, splitting)
    write_order(texts, tasks.arrivals.order(rows.texts))
    numbers, summaries = rows.distinct.numbers(), []
    for index, task in enumerate(tasks.tasks):
        own, numbers = np.split(numbers, [len(task.examples)])
        table = rows.table(task, own)
        for name, values in covariate_columns(task, corpus):
            table = table.append_column(name, values)
        summaries.append(_summary(task, table, f"task_{index:02}.parquet"))
        write_table(labels / summaries[-1].file, table)
    write_table(labels / NATURAL, pa.table({"row": rows.natural()}))
    manifest = LabelsManifest(
        unit=unit, corpus=corpus, tasks=summaries, skipped=tasks.skipped, profile=tasks.profile
    )
    LABELS.write(labels, manifest)
    return count


class _Rows:
    """A text without words is one row. Any other has a row a word, then one a longer range.

    A corpus with targets has rows for those alone.
    """

    def __init__(self, tasks: TaskSet) -> None:
        self.sentences, self.distinct = tasks.sentences, DistinctTexts(tasks.uses())
        self.every_word = tasks.every_word
        # By text, where each range that is not a word's own row lies among its rows.
        self.phrases: dict[str, dict[WordRange, int]] = defaultdict(dict)
        pointed = {
            (example.text, (start, end))
            for task in (tasks.tasks if self.sentences else ())
            for example in task.examples
            for start, end in example.ranges
            if end - start > 1 or not self.every_word
        }
        # In an order that no label can change, so that relabelling embeds nothing again.
        for text, words in sorted(pointed):
            self.phrases[text][words] = self._words(text) + len(self.phrases[text])
        self.starts, self.plain = array("q", [0]), array("q")
        self.texts = Arrivals()

    def _words(self, text: str) -> int:
        return len(self.sentences[text].words) if self.every_word else 0

    def entries(self) -> Iterator[tuple[str, list[Span] | None]]:
        """Must be run to its end before the other methods."""
        for text in chain.from_iterable(self.distinct.batches()):
            self.texts.add(text)
            spans = None
            if self.sentences:
                words, phrases = self.sentences[text].spans, self.phrases.get(text, {})
                spans = words[: self._words(text)]
                spans += [(words[start][0], words[end - 1][1]) for start, end in phrases]
            self.starts.append(self.starts[-1] + (len(spans) if spans else 1))
            self.plain.append((self._words(text) or len(spans)) if spans else 1)
            yield text, spans

    def natural(self) -> NDArray:
        rows = (
            range(self.starts[text], self.starts[text] + self.plain[text])
            for text in self.distinct.natural
        )
        return np.fromiter(chain.from_iterable(rows), np.int64)

    def table(self, task: Task, numbers: NDArray) -> pa.Table:
        """`numbers` are those of the examples' texts. A range's length is in characters."""
        columns: dict[str, list[object]] = defaultdict(list)
        groups: dict[str, int] = {}
        digest, group_digest = lru_cache(1)(text_digest), lru_cache(1)(text_digest)
        for example in task.examples:
            columns["split"].append(intern(example.split))
            columns["label"].append(intern(example.label))
            columns["group"].append(groups.setdefault(example.group, len(groups)))
            columns["group_digest"].append(group_digest(example.group))
            if not example.ranges:
                columns["row"].append(0)
                columns["length"].append(len(example.text.split()))
                continue
            if not (sentence := self.sentences.get(example.text)):
                raise InputError(f"{task.name} points at words, so it belongs in word_registry.py.")
            for name, (start, end) in zip(ROW_COLUMNS, example.ranges, strict=False):
                single = end - start == 1 and self.every_word
                columns[name].append(start if single else self.phrases[example.text][start, end])
            form = "\t".join(" ".join(sentence.words[start:end]) for start, end in example.ranges)
            columns["form"].append(form)
            columns["length"].append(len(form))
            columns["punctuation"].append(sentence.is_punctuation(example.ranges[0][0]))
            columns["digest"].append(digest(example.text))
            columns["passage"].append(_passage(sentence, example.ranges))
            place = WordPlace.of(sentence.words, *example.ranges[0])
            for name, value in zip(WordPlace._fields, place, strict=True):
                columns[name].append(value)
            if not self.every_word:
                columns["context"].append(example.text)
            if len(example.ranges) == 2:
                (_, left), (right, _) = sorted(example.ranges)
                order = "ab" if example.ranges[0] < example.ranges[1] else "ba"
                columns["between"].append(" ".join([order, *sentence.words[left:right]]))
        first_rows = np.asarray(self.starts)[numbers]
        rows = {name: first_rows + columns[name] for name in ROW_COLUMNS if name in columns}
        return pa.table({**columns, **rows, "sentence": numbers})


def _passage(sentence: Sentence, ranges: tuple[WordRange, ...]) -> str:
    """For a reader: the ranges in ⟦ ⟧, with the text around them. Two are numbered."""
    text, marks = sentence.text, []
    for number, (start, end) in enumerate(ranges):
        closing = "⟧" + ("₁₂"[number] if len(ranges) == 2 else "")
        marks += [(sentence.spans[start][0], 1, "⟦"), (sentence.spans[end - 1][1], 0, closing)]
    marks.sort()
    at, last = max(0, marks[0][0] - _PASSAGE_MARGIN), marks[-1][0] + _PASSAGE_MARGIN
    passage = "…" if at else ""
    for place, _, mark in marks:
        passage, at = passage + text[at:place] + mark, place
    return passage + text[at:last] + ("…" if last < len(text) else "")


def _summary(task: Task, table: pa.Table, file: str) -> TaskSummary:
    return TaskSummary(
        name=task.name,
        kind=task.kind,
        file=file,
        classes=len(table["label"].unique()) if task.kind == "classification" else None,
        examples=dict(sorted(Counter(table["split"].to_pylist()).items())),
        notes=task.notes,
        warnings=task.warnings,
        random_groups=task.random_groups,
        given_test="test" not in task.made_splits,
        split_notes=task.split_notes,
        family=FAMILY_OF.get(task.name),
        ranges=len(next(iter(task.examples)).ranges),
    )
