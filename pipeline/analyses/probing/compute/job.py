"""The job that runs one task's probes, baselines and checks, here or on a cluster's worker."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import torch
from numpy.typing import NDArray

from pipeline.analyses.probing.compute.baselines import Prepared
from pipeline.analyses.probing.compute.examples import (
    example_digests,
    task_examples,
    task_folds,
    task_rounds,
)
from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.compute.header import Provenance
from pipeline.analyses.probing.compute.labelled import (
    LabelledTask,
    Outcome,
    probe_labels,
    task_baselines,
    task_runner,
)
from pipeline.analyses.probing.compute.transcripts import telling_transcripts
from pipeline.analyses.probing.compute.trees import probe_trees
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.probing.stored import (
    ProbedTask,
    negatives_table,
    probe_file,
    seen_table,
    transcripts_table,
)
from pipeline.errors import InputError
from pipeline.runtime.device import choose_device, within_memory
from pipeline.runtime.forking import can_fork, started_in_background
from pipeline.runtime.settings import RuntimeSettings
from pipeline.stats.splitting.splits import Splits
from pipeline.store.cache import Arrays, Cache
from pipeline.store.manifest import Format
from pipeline.tasks.stored import STRUCTURAL, TaskSummary
from pipeline.vectors.dump import Dump
from pipeline.vectors.source import Vectors
from pipeline.vectors.stored import Origin, View

# What a shard holds beside the files that go into the stage's output.
PROBED_TASK = Format("probed task", 1, ProbedTask)
VIEWS_FILE = "views.npy"
TALLY_FILE = "tally.json"
# The baselines of 100,000 sentences take about half of this.
_BYTES_FOR_BASELINES = 2_000_000_000


@dataclass(frozen=True)
class ProbeJob:
    """All that a worker needs to probe one site and pooling for one task.

    Attributes:
        dump: The dump's folder, as an absolute path.
        labels: The folder of the corpus's tasks, as an absolute path.
        file: What the names of the job's tables and probes start with.
        language: The corpus's, for the baseline of word frequency.
        positives: The classes that the corpus calls positive.
        cache: Where single probes and baselines are stored for reuse.
        baselines: Set if another process is already fitting them.
    """

    dump: Path
    labels: Path
    task: TaskSummary
    view: View
    file: str
    provenance: Provenance
    settings: ProbeSettings
    structural_rank: int
    language: str | None
    positives: Sequence[str]
    runtime: RuntimeSettings
    cache: Cache
    baselines: Prepared | None = None

    def __call__(self, shard: Path) -> None:
        """Writes the task's tables, its fitted probes and its description into the folder."""
        task = self.task
        dump = Dump(self.dump)
        cache = self.cache.with_empty_tally()
        table, vectors = task_examples(dump, self.labels, task, self.view)
        try:
            folds = self._folds(table)
            rounds = task_rounds(table, task.kind, folds)
            outcome = self._probe(vectors, table, rounds, cache)
        except InputError as error:
            raise InputError(f"{task.name}: {error}") from None

        # The saved probes are those of the first round, and have seen its train and dev rows.
        seen_rows = np.concatenate([rounds[0].train, rounds[0].dev])
        seen = example_digests(table.iloc[seen_rows]).drop_duplicates()
        tables = outcome.predictions.tables_by_name(self.file) | {seen_table(self.file): seen}
        if outcome.negatives is not None:
            tables[negatives_table(self.file)] = outcome.negatives
        transcripts = telling_transcripts(outcome.probes, dump, table, vectors, rounds[0].test)
        if len(transcripts):
            tables[transcripts_table(self.file)] = transcripts
        for name, part in tables.items():
            part.to_parquet(shard / f"{name}.parquet", index=False, compression="zstd")
        if outcome.views:
            outcome.views.save(shard / VIEWS_FILE)
        origin = dump.manifest.origin(self.view, task.ranges)
        saved_layers = self._save_probes(shard, outcome.probes, vectors.layers, origin)

        fields = dict(task) | dict(outcome.checks) | self.view._asdict()
        fields |= {"file": self.file, "kept": saved_layers, "folds": folds}
        PROBED_TASK.write(shard, ProbedTask.model_validate(fields))
        cache.save_tally(shard / TALLY_FILE)

    def fit_baselines(self) -> Arrays | None:
        """Fits only the task's baselines, on the CPU, unless the cache has them."""
        table, vectors = task_examples(Dump(self.dump), self.labels, self.task, self.view)
        rounds = task_rounds(table, self.task.kind, self._folds(table))
        task = self._labelled(table, rounds)
        runner = task_runner(vectors, task, self.settings, torch.device("cpu"))
        return task_baselines(task, runner).compute_if_new(self.cache)

    @property
    def baselines_key(self) -> str:
        """Jobs with the same key have the same baselines."""
        return repr((self.task.name, self.view.pooling == "before"))

    def _labelled(self, table: pd.DataFrame, rounds: list[Splits[NDArray]]) -> LabelledTask:
        return LabelledTask(
            table,
            self.task.kind,
            rounds,
            self.language,
            positives=self.positives,
            precedes_answer=self.view.pooling == "before",
            columns=self.task.columns,
        )

    def _folds(self, table: pd.DataFrame) -> int:
        task = self.task
        return task_folds(table, task.kind, task.given_test, self.settings, task.random_groups)

    def _probe(
        self, vectors: Vectors, table: pd.DataFrame, rounds: list[Splits[NDArray]], cache: Cache
    ) -> Outcome:
        """Trains and tests the probes that suit the task's kind."""
        kind = self.task.kind
        device = choose_device(self.runtime)
        if kind not in STRUCTURAL:
            task = self._labelled(table, rounds)
            return probe_labels(vectors, task, self.settings, device, cache, self.baselines)

        def probe_on(device: torch.device, memory_share: float) -> Outcome:
            rank = self.structural_rank
            return probe_trees(vectors, table, kind, rounds, rank, self.settings, device, cache)

        return within_memory(probe_on, device, "structural probes")

    def _save_probes(
        self, shard: Path, probes: Mapping[str, Probe], layers: Sequence[int], origin: Origin
    ) -> dict[str, list[int]]:
        """Saves each probe at its chosen layer and at those that `probe.keep` names.

        Returns:
            The layers that were saved, by the probe's name.
        """
        if self.settings.keep == "none":
            return {}
        saved_layers = {}
        for name, probe in probes.items():
            wanted_layers = {*self.settings.kept_layers(layers), probe.chosen_layer or 0}
            # A token probe may lack some of them.
            layers_to_save = sorted(wanted_layers.intersection(probe.layers))
            described = probe.at(*layers_to_save).with_header(origin=origin, study=self.provenance)
            described.save(shard / probe_file(self.file, name))
            saved_layers[name] = layers_to_save
        return saved_layers


@contextmanager
def baselines_started(
    jobs: Mapping[str, ProbeJob], runtime: RuntimeSettings
) -> Iterator[Mapping[str, ProbeJob]]:
    """Starts every task's baselines on the cores that probes leave idle.

    Yields:
        The same jobs, which now wait for those. On a cluster each job fits its own.
    """
    job_by_task: dict[str, ProbeJob] = {}
    for job in jobs.values():
        if job.settings.baselines and job.task.kind not in STRUCTURAL:
            job_by_task.setdefault(job.baselines_key, job)
    cores = runtime.threads or torch.get_num_threads()
    if not job_by_task or cores == 1 or runtime.cluster != "none" or not can_fork():
        yield jobs
        return
    fit_in_memory = max(1, psutil.virtual_memory().available // _BYTES_FOR_BASELINES)
    workers = min(len(job_by_task), cores, fit_in_memory)

    def fit(task: str) -> Arrays | None:
        torch.set_num_threads(1)
        return job_by_task[task].fit_baselines()

    with started_in_background(fit, list(job_by_task), workers) as results:
        yield {
            name: replace(job, baselines=results.get(job.baselines_key))
            for name, job in jobs.items()
        }
