"""The probing part of `open_study`: each task's examples, vectors, predictions and probes.

The probes' manifests say which tasks a study has. Every method first narrows those down to one
`Entry` by the names that the user gave, and then reads that entry's files.
"""

import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.probing.compute.examples import task_examples, task_rounds
from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.settings import TOKEN_KINDS, resolve_layer
from pipeline.analyses.probing.stored import PROBE_RESULTS, ProbedTask, probe_file, probes_folder
from pipeline.errors import InputError, layer_ranges, suggest
from pipeline.notebook.study import StudyFolder
from pipeline.stats.stored import Predictions
from pipeline.store.joint_label import label_values
from pipeline.store.results import read_results
from pipeline.tasks.stored import LABELS, TaskSummary, labels_folder
from pipeline.vectors.dump import Dump
from pipeline.vectors.embedded import Embedded
from pipeline.vectors.source import Vectors
from pipeline.vectors.stored import TOKEN_POOLING, View, dump_folder

_EXAMPLE_COLUMNS = ["text", "second", "context", "sentence", "label", "split", "group"]
# The user must give these wherever there is a choice. A pooling or a site that is not given is
# the first in the manifest.
_KEYS_WITHOUT_DEFAULT = ("task", "model", "corpus", "unit")


class Entry(NamedTuple):
    """A row of `tasks`: one task of a corpus, on one kind of vector of one model."""

    task: str
    model: str
    corpus: str
    unit: str
    pooling: str
    site: str

    @property
    def view(self) -> View:
        """Which of the dump's vectors it is about."""
        return View(self.site, self.pooling)


class ProbingStudy(StudyFolder):
    """Reads the inputs and the results of a study's probes.

    In each method, `task` and `where` are fields of an `Entry`, and together name one.
    """

    @property
    def tasks(self) -> pd.DataFrame:
        """A row for each task, model, corpus, unit, pooling and site."""
        return pd.DataFrame(list(self._entries), columns=Entry._fields)

    def examples(self, task: str | None = None, **where: str | None) -> pd.DataFrame:
        """Reads every split's examples. Row n is example n of `vectors` and `predictions`."""
        entry = self._find_entry(task, where)
        summary = self._task_summary(entry)
        table, _ = self._read_examples(entry, summary)
        probed_task = self._entries[entry]
        if probed_task and probed_task.folds:
            # The saved probe is the first fold's, so the splits shown are that fold's too.
            first_fold = task_rounds(table, summary.kind, probed_task.folds)[0]
            for split, rows in first_fold._asdict().items():
                table.loc[rows, "split"] = split
        if summary.kind == "regression":
            # A joint label becomes a list of numbers, which `probe` and `fit_probe` take.
            table["label"] = label_values(table["label"]).tolist()
        columns = [name for name in _EXAMPLE_COLUMNS if name in table]
        return table[columns].rename_axis("example")

    def vectors(
        self, task: str | None = None, layers: Sequence[int] | None = None, **where: str | None
    ) -> Embedded:
        """Reads the vectors of `examples`, as float32 (layers, examples, width)."""
        entry = self._find_entry(task, where)
        summary = self._task_summary(entry)
        table, vectors = self._read_examples(entry, summary)
        layer_numbers = _select_layers(list(vectors.layers), layers)
        rows = np.arange(len(table))
        stack = np.empty((len(layer_numbers), len(rows), vectors.width), np.float32)
        for index, layer in enumerate(layer_numbers):
            stack[index] = vectors.read(layer, rows)
        origin = self._open_dump(entry).manifest.origin(entry.view, summary.ranges)
        return Embedded.of(stack, origin, layer_numbers, numbered=True)

    def predictions(self, task: str | None = None, **where: str | None) -> pd.DataFrame:
        """Reads a row for each probe, condition, layer, seed and test example."""
        entry = self._find_entry(task, where)
        results = read_results(self._results_folder(entry), PROBE_RESULTS)
        return join_texts(Predictions.read(results, self._probed_task(entry).file))

    def probe(self, task: str | None = None, kind: str | None = None, **where: str | None) -> Probe:
        """Loads a probe at the layers of `probe.keep`. The default `kind` is the linear probe."""
        entry = self._find_entry(task, where)
        mean_entry = entry._replace(pooling=TOKEN_POOLING)
        if kind in TOKEN_KINDS and not where.get("pooling") and mean_entry in self._entries:
            entry = mean_entry
        probed_task = self._probed_task(entry)
        saved_kinds = probed_task.kept
        if not saved_kinds:
            raise InputError(
                f"No probe of '{entry.task}' was kept. Set `probe.keep`, or upgrade the study, "
                "and run `dvc repro`."
            )
        if kind and kind not in saved_kinds:
            raise InputError(f"'{entry.task}' has no {kind} probe. {suggest(kind, saved_kinds)}")
        linear_kind = next(iter(saved_kinds))
        return Probe.load(self._probe_path(entry, probed_task, kind or linear_kind))

    def _probe_path(self, entry: Entry, task: ProbedTask, kind: str) -> Path:
        """Returns the file of a saved probe."""
        return self._results_folder(entry) / probe_file(task.file, kind)

    @cached_property
    def _entries(self) -> dict[Entry, ProbedTask | None]:
        """Every entry, with the record of its probes. Those of a test-only corpus have None."""
        entries: dict[Entry, ProbedTask | None] = {}
        for model, corpus, unit in self._finished_runs():
            manifest = PROBE_RESULTS.read(self._locate(probes_folder(model, corpus, unit)))
            for task in manifest.tasks:
                entries[Entry(task.name, model, corpus, unit, task.pooling, task.site)] = task
            if manifest.corpus and manifest.corpus.test_only:
                summaries = LABELS.read(self._locate(labels_folder(corpus, unit))).tasks
                views = manifest.dump.views(manifest.dump.probe_poolings)
                for summary, view in product(summaries, views):
                    entry = Entry(summary.name, model, corpus, unit, view.pooling, view.site)
                    entries[entry] = None
        if not entries:
            raise InputError(f"{self.folder} has no probed task. Run `dvc pull` or `dvc repro`.")
        return entries

    def _finished_runs(self) -> Iterator[tuple[str, str, str]]:
        """Yields each model, corpus and unit that has been probed.

        Only those that the params name count, so a removed model's leftovers never do.
        """
        models_by_unit = {
            "sentence": [*self.params["models"], *self.params["finetune"]],
            "word": self.params["words"]["models"],
        }
        for unit, models in models_by_unit.items():
            for model, corpus in product(models, self.params["corpora"]):
                if self._locate(probes_folder(model, corpus, unit)).is_dir():
                    yield model, corpus, unit

    def _find_entry(self, task: str | None, where: Mapping[str, str | None]) -> Entry:
        """Finds the one entry that matches the user's names. None matches anything.

        Raises:
            InputError: If the names fit no entry, or leave a choice that has no default.
        """
        entries = list(self._entries)
        for key, name in {"task": task, **where}.items():
            if key not in Entry._fields:
                raise InputError(f"Unknown argument '{key}'. {suggest(key, Entry._fields)}")
            if name is None:
                continue
            known = _distinct_values(list(self._entries), key)
            if name not in known:
                raise InputError(f"The study has no such {key}: '{name}'. {suggest(name, known)}")
            choices = _distinct_values(entries, key)
            if name not in choices:
                raise InputError(
                    f"The {key} '{name}' does not go with the other names that you gave. "
                    f"With those, the choices are: {', '.join(choices)}."
                )
            entries = [entry for entry in entries if getattr(entry, key) == name]

        # Prefer entries with probes to those of a test-only corpus.
        entries_with_probes = [entry for entry in entries if self._entries[entry]]
        entries = entries_with_probes or entries
        for key in _KEYS_WITHOUT_DEFAULT:
            choices = sorted(_distinct_values(entries, key))
            if len(choices) > 1:
                raise InputError(f"Say which {key}: {', '.join(choices)}.")
        return entries[0]

    def _probed_task(self, entry: Entry) -> ProbedTask:
        """Returns the record of an entry's probes, and refuses an entry that trained none."""
        probed_task = self._entries[entry]
        if not probed_task:
            raise InputError(
                f"{entry.corpus} is test-only: name the corpus that trained the probe."
            )
        return probed_task

    def _results_folder(self, entry: Entry) -> Path:
        """Returns the folder with an entry's predictions and saved probes."""
        return self._locate(probes_folder(entry.model, entry.corpus, entry.unit))

    def _labels_folder(self, entry: Entry) -> Path:
        """Returns the folder with the labels of all tasks of an entry's corpus and unit."""
        return self._locate(labels_folder(entry.corpus, entry.unit))

    def _open_dump(self, entry: Entry) -> Dump:
        """Opens the dump that holds an entry's vectors."""
        return Dump(self._locate(dump_folder(entry.model, entry.corpus, entry.unit)))

    def _task_summary(self, entry: Entry) -> TaskSummary:
        """Reads what the labels' manifest says of an entry's task."""
        for summary in LABELS.read(self._labels_folder(entry)).tasks:
            if summary.name == entry.task:
                return summary
        raise InputError(f"The labels of '{entry.task}' are gone. Run `dvc repro`.")

    def _read_examples(self, entry: Entry, summary: TaskSummary) -> tuple[pd.DataFrame, Vectors]:
        """Reads a task's table of examples, and opens their vectors."""
        dump = self._open_dump(entry)
        return task_examples(dump, self._labels_folder(entry), summary, entry.view)


def join_texts(tables: Predictions) -> pd.DataFrame:
    """Returns the predictions with each example's text, and its context if it has one."""
    texts = tables.examples.set_index("example").filter(["text", "context"])
    return tables.predictions.join(texts, on="example")


def _distinct_values(entries: list[Entry], key: str) -> list[str]:
    """Lists the values of one field of the entries, in the order in which they first occur."""
    return list(dict.fromkeys(getattr(entry, key) for entry in entries))


def _select_layers(stored: list[int], asked: Sequence[int] | None) -> list[int]:
    """Checks the layers that the user asked for. None means all, and -1 is the last one stored."""
    if asked is None:
        return stored
    message = f"layers must be a list of numbers from {layer_ranges(stored)}."
    try:
        numbers = [operator.index(layer) for layer in asked]
    except TypeError:
        raise InputError(message) from None
    layers = []
    for number in numbers:
        layer = resolve_layer(stored, number)
        if layer is None:
            raise InputError(message)
        layers.append(layer)
    return layers
