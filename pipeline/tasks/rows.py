"""Writes tasks to disk, and decides which row of a dump each example points at.

A dump has one vector for each row. The rows of a text are consecutive, and depend on what the
examples point at:

- If no example has a range, each text is one row.
- With `TaskSet.every_word`, a text has a row for each word. One row follows for each range of
  several words that an example points at.
- Otherwise a text has rows only for the ranges that are pointed at, which are the corpus's targets.
"""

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
from pipeline.corpora.word_splitting import learn_splitting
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
from pipeline.tasks.task import Example, Task, TaskSet, WordRange

# A passage shows this many characters on each side of the words that an example points at.
_PASSAGE_MARGIN = 100

_Columns = dict[str, list[object]]


def write_tasks(tasks: TaskSet, corpus: CorpusInfo, unit: str, texts: Path, labels: Path) -> int:
    """Write the distinct texts of some tasks, and for each task a table of its examples.

    Args:
        tasks: All the tasks of one corpus and unit.
        corpus: Where they are from.
        unit: "sentence" or "word". It is only recorded in the manifests.
        texts: The folder for the texts.
        labels: The folder for the tables.

    Returns:
        The number of distinct texts.
    """
    layout = _RowLayout(tasks)
    text_count = write_texts(
        texts,
        unit,
        layout.texts_with_spans(),
        with_spans=bool(tasks.sentences),
        # Words are those of a pair's first text, so a task about every word sees that text alone.
        paired=bool(corpus.second_text_column) and not tasks.every_word,
        targeted=bool(tasks.sentences) and not tasks.every_word,
        word_splitting=learn_splitting(tasks.sentences.values()) if tasks.every_word else None,
    )
    write_order(texts, tasks.arrivals.order(layout.texts))

    summaries = []
    # These follow `TaskSet.uses`, which goes task by task.
    remaining_numbers = layout.distinct.numbers()
    for index, task in enumerate(tasks.tasks):
        text_numbers, remaining_numbers = np.split(remaining_numbers, [len(task.examples)])
        table = layout.table(task, text_numbers)
        for name, values in covariate_columns(task, corpus):
            table = table.append_column(name, values)
        file = f"task_{index:02}.parquet"
        summaries.append(_summarise(task, table, file))
        write_table(labels / file, table)

    write_table(labels / NATURAL, pa.table({"row": layout.natural_rows()}))
    manifest = LabelsManifest(
        unit=unit, corpus=corpus, tasks=summaries, skipped=tasks.skipped, profile=tasks.profile
    )
    LABELS.write(labels, manifest)
    return text_count


class _RowLayout:
    """The rows that each distinct text has in a dump.

    The layout is filled in while `texts_with_spans` runs, so that must reach its end before the
    other methods are called.

    Attributes:
        distinct: The numbering of the texts.
        texts: The distinct texts, in the order of their numbers.
    """

    def __init__(self, tasks: TaskSet) -> None:
        self.distinct = DistinctTexts(tasks.uses())
        self.texts = Arrivals()
        self._sentences = tasks.sentences
        self._every_word = tasks.every_word
        self._phrase_offsets = self._place_phrases(tasks.tasks)
        # These two are indexed by the number of a text.
        self._first_rows = array("q", [0])
        self._natural_row_counts = array("q")
        # The examples of a sentence are mostly consecutive, so one cached digest is enough.
        self._text_digest = lru_cache(1)(text_digest)

    def _place_phrases(self, tasks: list[Task]) -> dict[str, dict[WordRange, int]]:
        """Give a row to each phrase, which is a range that cannot use the row of a word.

        Returns:
            By text and range, the offset of the phrase from the text's first row.
        """
        if not self._sentences:
            return {}
        phrases = set()
        for task in tasks:
            for example in task.examples:
                for start, end in example.ranges:
                    if end - start > 1 or not self._every_word:
                        phrases.add((example.text, (start, end)))

        # No label can change this order, so relabelling embeds nothing again.
        offsets: dict[str, dict[WordRange, int]] = defaultdict(dict)
        for text, word_range in sorted(phrases):
            offsets[text][word_range] = self._word_row_count(text) + len(offsets[text])
        return offsets

    def _word_row_count(self, text: str) -> int:
        """Count the rows of single words, which come first among the rows of a text."""
        return len(self._sentences[text].words) if self._every_word else 0

    def texts_with_spans(self) -> Iterator[tuple[str, list[Span] | None]]:
        """Yield each distinct text with the characters of each of its rows, or None for one row."""
        for text in chain.from_iterable(self.distinct.batches()):
            spans = self._row_spans(text) if self._sentences else None
            if spans:
                row_count = len(spans)
                natural_row_count = self._word_row_count(text) or row_count
            else:
                row_count = natural_row_count = 1
            self.texts.add(text)
            self._first_rows.append(self._first_rows[-1] + row_count)
            self._natural_row_counts.append(natural_row_count)
            yield text, spans

    def _row_spans(self, text: str) -> list[Span]:
        """Return the characters of each row of a text: first the words, then the phrases."""
        word_spans = self._sentences[text].spans
        spans = word_spans[: self._word_row_count(text)]
        for start, end in self._phrase_offsets.get(text, {}):
            spans.append((word_spans[start][0], word_spans[end - 1][1]))
        return spans

    def natural_rows(self) -> NDArray:
        """Return the rows that similarity compares: the unaltered texts, their words or targets."""
        first_rows = self._first_rows
        row_ranges = (
            range(first_rows[number], first_rows[number] + self._natural_row_counts[number])
            for number in self.distinct.natural
        )
        return np.fromiter(chain.from_iterable(row_ranges), np.int64)

    def table(self, task: Task, text_numbers: NDArray) -> pa.Table:
        """Make the table of a task, with a line for each example.

        `length` counts the words of a whole text, and the characters of ranges.

        Args:
            task: One of the tasks that the layout was made for.
            text_numbers: The number of each example's text, as (examples,).
        """
        columns: _Columns = defaultdict(list)
        group_numbers: dict[str, int] = {}
        group_digest = lru_cache(1)(text_digest)
        for example in task.examples:
            columns["split"].append(intern(example.split))
            columns["label"].append(intern(example.label))
            columns["group"].append(group_numbers.setdefault(example.group, len(group_numbers)))
            columns["group_digest"].append(group_digest(example.group))
            if not example.ranges:
                columns["row"].append(0)
                columns["length"].append(len(example.text.split()))
            elif example.text in self._sentences:
                self._append_range_columns(columns, example)
            else:
                raise InputError(f"{task.name} points at words, so it belongs in word_registry.py.")

        # So far the row columns hold offsets from the first row of the example's text.
        first_rows = np.asarray(self._first_rows)[text_numbers]
        rows = {name: first_rows + columns[name] for name in ROW_COLUMNS if name in columns}
        return pa.table({**columns, **rows, "sentence": text_numbers})

    def _append_range_columns(self, columns: _Columns, example: Example) -> None:
        """Append the rows of an example's ranges, and what baselines and the report need of it."""
        sentence = self._sentences[example.text]
        ranges = example.ranges
        for name, (start, end) in zip(ROW_COLUMNS, ranges, strict=False):
            if end - start == 1 and self._every_word:
                columns[name].append(start)
            else:
                columns[name].append(self._phrase_offsets[example.text][start, end])

        form = "\t".join(" ".join(sentence.words[start:end]) for start, end in ranges)
        first_start, first_end = ranges[0]
        columns["form"].append(form)
        columns["length"].append(len(form))
        columns["punctuation"].append(sentence.is_punctuation(first_start))
        columns["digest"].append(self._text_digest(example.text))
        columns["passage"].append(quote_passage(sentence, ranges))
        place = WordPlace.from_range(sentence.words, first_start, first_end)
        for name, value in zip(WordPlace._fields, place, strict=True):
            columns[name].append(value)

        if not self._every_word:
            columns["context"].append(example.text)
        if len(ranges) == 2:
            (_, gap_start), (gap_end, _) = sorted(ranges)
            order = "ab" if ranges[0] < ranges[1] else "ba"
            columns["between"].append(" ".join([order, *sentence.words[gap_start:gap_end]]))


def quote_passage(sentence: Sentence, ranges: tuple[WordRange, ...]) -> str:
    """Quote the text around some ranges, with each range in ⟦ ⟧. Two ranges are numbered."""
    # The 0 and the 1 sort a closing mark before an opening one at the same character.
    marks = []
    for number, (start, end) in enumerate(ranges):
        subscript = "₁₂"[number] if len(ranges) == 2 else ""
        marks.append((sentence.spans[start][0], 1, "⟦"))
        marks.append((sentence.spans[end - 1][1], 0, "⟧" + subscript))
    marks.sort()

    text = sentence.text
    cursor = max(0, marks[0][0] - _PASSAGE_MARGIN)
    passage_end = marks[-1][0] + _PASSAGE_MARGIN
    passage = "…" if cursor else ""
    for character, _, mark in marks:
        passage += text[cursor:character] + mark
        cursor = character
    passage += text[cursor:passage_end]
    if passage_end < len(text):
        passage += "…"
    return passage


def _summarise(task: Task, table: pa.Table, file: str) -> TaskSummary:
    """Describe a task for the manifest, given its table and the name of the table's file."""
    split_sizes = Counter(table["split"].to_pylist())
    first_example = next(iter(task.examples))
    return TaskSummary(
        name=task.name,
        kind=task.kind,
        file=file,
        classes=len(table["label"].unique()) if task.kind == "classification" else None,
        examples=dict(sorted(split_sizes.items())),
        notes=task.notes,
        warnings=task.warnings,
        random_groups=task.random_groups,
        given_test="test" not in task.made_splits,
        split_notes=task.split_notes,
        columns=task.columns,
        family=FAMILY_OF.get(task.name),
        ranges=len(first_example.ranges),
    )
