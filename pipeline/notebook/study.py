"""A finished study's tables, vectors, predictions and probes, by name."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from operator import index
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.probing.compute.examples import task_examples, task_rounds
from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.settings import layer_among
from pipeline.analyses.probing.stored import PROBE_RESULTS, ProbedTask, probe_file, probes_folder
from pipeline.analyses.transfer.stored import TRANSFER_RESULTS, transfer_folder
from pipeline.analyses.usage.compute.eraser import Eraser
from pipeline.analyses.usage.compute.layer_tools import LayerTools, chosen_layers
from pipeline.analyses.usage.stored import CONCEPT_RESULTS, concept_folder
from pipeline.errors import InputError, layer_ranges, suggest
from pipeline.notebook.arguments import path_of
from pipeline.stats.stored import Predictions
from pipeline.store.layout import TABLES, stored_at
from pipeline.store.params import PARAMS, read_params
from pipeline.store.results import read_results
from pipeline.store.scores import SCORES_FOLDER
from pipeline.tasks.stored import LABELS, TaskSummary, labels_folder
from pipeline.vectors.dump import Dump
from pipeline.vectors.embedded import Embedded
from pipeline.vectors.source import Vectors
from pipeline.vectors.stored import View, dump_folder

_EXAMPLE_COLUMNS = ["text", "second", "context", "sentence", "label", "split", "group"]


class Entry(NamedTuple):
    task: str
    model: str
    corpus: str
    unit: str
    pooling: str
    site: str

    @property
    def view(self) -> View:
        return View(self.site, self.pooling)


class Study:
    """`task`, `model`, `corpus`, `unit`, `pooling` and `site` name a row of `tasks`.

    Each may be left out where the study leaves no choice. The first pooling and site are the
    defaults.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = path_of(folder, "folder").resolve()
        if not (self.folder / PARAMS).is_file():
            raise InputError(f"{self.folder} is not a study: it has no {PARAMS}.")
        self.params = read_params(self.folder / PARAMS)

    def __repr__(self) -> str:
        return f"Study({str(self.folder)!r})"

    @property
    def tables(self) -> list[str]:
        return sorted(path.stem for path in self._stored(TABLES).glob("*.csv"))

    def table(self, name: str) -> pd.DataFrame:
        if not self.tables:
            raise InputError(f"{self.folder} has no report. Run `dvc pull` or `dvc repro`.")
        if name not in self.tables:
            raise InputError(f"The study has no table '{name}'. {suggest(name, self.tables)}")
        # The CSV rounds numbers, and guards text against spreadsheets.
        if (exact := self._stored(SCORES_FOLDER) / f"{name}.parquet").exists():
            return pd.read_parquet(exact)
        path = self._stored(TABLES) / f"{name}.csv"
        return pd.read_csv(path, keep_default_na=False, na_values=[""])

    @property
    def tasks(self) -> pd.DataFrame:
        return pd.DataFrame(list(self._probed), columns=Entry._fields)

    def examples(self, task: str | None = None, **where: str | None) -> pd.DataFrame:
        """Those of every split. Row n goes with example n of `vectors` and `predictions`."""
        table, _, summary = self._examples(entry := self._find(task, where))
        probed = self._probed[entry]
        if probed and probed.folds:
            # The kept probe is the first fold's.
            for split, rows in task_rounds(table, summary.kind, probed.folds)[0]._asdict().items():
                table.loc[rows, "split"] = split
        if summary.kind == "regression":
            table["label"] = table["label"].astype(float)
        return table[[name for name in _EXAMPLE_COLUMNS if name in table]].rename_axis("example")

    def vectors(
        self, task: str | None = None, layers: Sequence[int] | None = None, **where: str | None
    ) -> Embedded:
        """float32 (layers, examples, width)."""
        entry = self._find(task, where)
        table, vectors, summary = self._examples(entry)
        held = wanted = list(vectors.layers)
        if layers is not None:
            try:
                found = [layer_among(held, index(layer)) for layer in layers]
            except TypeError:
                found = [None]
            wanted = [layer for layer in found if layer is not None]
            if len(wanted) < len(found):
                raise InputError(f"layers must be a list of numbers from {layer_ranges(held)}.")
        stack = np.empty((len(wanted), len(table), vectors.width), np.float32)
        for at, layer in enumerate(wanted):
            stack[at] = vectors.read(layer, np.arange(len(table)))
        origin = self._dump(entry).manifest.origin(entry.view, summary.ranges)
        return Embedded.of(stack, origin, wanted, numbered=True)

    def predictions(
        self, task: str | None = None, trained_on: str | None = None, **where: str | None
    ) -> pd.DataFrame:
        """A row a probe, condition, layer, seed and test example."""
        entry = self._find(task, where)
        if trained_on in (None, entry.corpus):
            results = read_results(self._results(entry), PROBE_RESULTS)
            tables = Predictions.read(results, self._own(entry).file)
        else:
            tables = self._transferred(entry, trained_on)
        texts = tables.examples.set_index("example").filter(["text", "context"])
        return tables.predictions.join(texts, on="example")

    def probe(self, task: str | None = None, kind: str | None = None, **where: str | None) -> Probe:
        """At the layers that `probe.keep` kept. The plain probe, unless `kind` names another."""
        own = self._own(entry := self._find(task, where))
        if not own.kept:
            raise InputError(
                f"No probe of '{entry.task}' was kept. Set `probe.keep`, or upgrade the study, "
                "and run `dvc repro`."
            )
        if kind and kind not in own.kept:
            raise InputError(f"'{entry.task}' has no {kind} probe. {suggest(kind, own.kept)}")
        name = kind or next(iter(own.kept))
        return Probe.load(self._results(entry) / probe_file(own.file, name))

    def eraser(self, concept: str, layer: int) -> Eraser:
        """That of an entry under `concepts`, at one of its layers."""
        if concept not in (known := self.params["concepts"]):
            raise InputError(f"The study has no concept '{concept}'. {suggest(concept, known)}")
        manifest = CONCEPT_RESULTS.read(folder := self._stored(concept_folder(concept)))
        (layer,) = chosen_layers(list(manifest.ranks), (layer,), f"the concept '{concept}'")
        return LayerTools.load(folder, manifest, layer).eraser

    @cached_property
    def _probed(self) -> dict[Entry, ProbedTask | None]:
        """None for a task of a test-only corpus."""
        found: dict[Entry, ProbedTask | None] = {}
        for model, corpus, unit in self._places():
            manifest = PROBE_RESULTS.read(self._stored(probes_folder(model, corpus, unit)))
            for task in manifest.tasks:
                found[Entry(task.name, model, corpus, unit, task.pooling, task.site)] = task
            if manifest.corpus and manifest.corpus.test_only:
                tasks = LABELS.read(self._stored(labels_folder(corpus, unit))).tasks
                for own, view in product(tasks, manifest.dump.views(manifest.dump.probe_poolings)):
                    found[Entry(own.name, model, corpus, unit, view.pooling, view.site)] = None
        if not found:
            raise InputError(f"{self.folder} has no probed task. Run `dvc pull` or `dvc repro`.")
        return found

    def _places(self) -> Iterator[tuple[str, str, str]]:
        """Those that the params name and that have run, so never a removed model's leftovers."""
        models = [*self.params["models"], *self.params["finetune"]]
        for unit, names in (("sentence", models), ("word", self.params["words"]["models"])):
            for model, corpus in product(names, self.params["corpora"]):
                if self._stored(probes_folder(model, corpus, unit)).is_dir():
                    yield model, corpus, unit

    def _find(self, task: str | None, where: dict[str, str | None]) -> Entry:
        entries = list(self._probed)
        for key, name in ({"task": task} | where).items():
            if key not in Entry._fields:
                raise InputError(f"Unknown argument '{key}'. {suggest(key, Entry._fields)}")
            known = list(dict.fromkeys(getattr(entry, key) for entry in entries))
            if name is not None and name not in known:
                raise InputError(f"The study has no such {key}: '{name}'. {suggest(name, known)}")
            entries = [entry for entry in entries if name in (None, getattr(entry, key))]
        entries = [entry for entry in entries if self._probed[entry]] or entries
        for key in Entry._fields[:-2]:
            if len(known := sorted({getattr(entry, key) for entry in entries})) > 1:
                raise InputError(f"Say which {key}: {', '.join(known)}.")
        return entries[0]

    def _own(self, entry: Entry) -> ProbedTask:
        if task := self._probed[entry]:
            return task
        raise InputError(f"{entry.corpus} is test-only: name the corpus that trained the probe.")

    def _stored(self, output: Path) -> Path:
        return stored_at(self.folder, output)

    def _results(self, entry: Entry) -> Path:
        return self._stored(probes_folder(entry.model, entry.corpus, entry.unit))

    def _dump(self, entry: Entry) -> Dump:
        return Dump(self._stored(dump_folder(entry.model, entry.corpus, entry.unit)))

    def _examples(self, entry: Entry) -> tuple[pd.DataFrame, Vectors, TaskSummary]:
        labels = self._stored(labels_folder(entry.corpus, entry.unit))
        for task in LABELS.read(labels).tasks:
            if task.name == entry.task:
                return *task_examples(self._dump(entry), labels, task, entry.view), task
        raise InputError(f"The labels of '{entry.task}' are gone. Run `dvc repro`.")

    def _transferred(self, entry: Entry, trained_on: str | None) -> Predictions:
        if entry.corpus in self.params["transfer"]:
            results = read_results(self._stored(transfer_folder(entry.corpus)), TRANSFER_RESULTS)
            for own in results.manifest.transfers:
                tested = Entry(
                    own.tested_task, own.model, entry.corpus, own.unit, own.pooling, own.site
                )
                if (tested, own.trained_on) == (entry, trained_on):
                    return Predictions.read(results, own.file)
        raise InputError(f"No probe of {trained_on} was tested on {entry.corpus}. See `transfer`.")
