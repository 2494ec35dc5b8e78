"""The job that runs one task's probes, baselines and checks, here or on a cluster's worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from pipeline.analyses.probing.compute.examples import (
    example_digests,
    task_examples,
    task_folds,
    task_rounds,
)
from pipeline.analyses.probing.compute.fitted import Probe, Provenance
from pipeline.analyses.probing.compute.labelled import LabelledTask, Outcome, probe_labels
from pipeline.analyses.probing.compute.trees import probe_trees
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.probing.stored import ProbedTask, probe_file, seen_table
from pipeline.errors import InputError
from pipeline.runtime.device import choose_device, within_memory
from pipeline.runtime.settings import RuntimeSettings
from pipeline.stats.splitting.splits import Splits
from pipeline.store.cache import Cache
from pipeline.store.manifest import Format
from pipeline.tasks.stored import STRUCTURAL, TaskSummary
from pipeline.vectors.dump import Dump
from pipeline.vectors.source import Vectors
from pipeline.vectors.stored import Origin, View

# What a shard holds beside the files that go into the stage's output.
PROBED_TASK = Format("probed task", 1, ProbedTask)
VIEWS_FILE = "views.npy"
TALLY_FILE = "tally.json"


@dataclass(frozen=True)
class ProbeJob:
    """All that a worker needs to probe one site and pooling for one task.

    Attributes:
        dump: The dump's folder, as an absolute path.
        labels: The folder of the corpus's tasks, as an absolute path.
        file: What the names of the job's tables and probes start with.
        language: The corpus's, for the baseline of word frequency.
        cache: Where single probes and baselines are stored for reuse.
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
    runtime: RuntimeSettings
    cache: Cache

    def __call__(self, shard: Path) -> None:
        """Writes the task's tables, its fitted probes and its description into the folder."""
        task = self.task
        dump = Dump(self.dump)
        cache = self.cache.with_empty_tally()
        table, vectors = task_examples(dump, self.labels, task, self.view)
        try:
            folds = task_folds(table, task.kind, task.given_test, self.settings, task.random_groups)
            rounds = task_rounds(table, task.kind, folds)
            predictions, checks, probes, views = self._probe(vectors, table, rounds, cache)
        except InputError as error:
            raise InputError(f"{task.name}: {error}") from None

        # The saved probes are those of the first round, and have seen its train and dev rows.
        seen_rows = np.concatenate([rounds[0].train, rounds[0].dev])
        seen = example_digests(table.iloc[seen_rows]).drop_duplicates()
        tables = predictions.tables_by_name(self.file) | {seen_table(self.file): seen}
        for name, part in tables.items():
            part.to_parquet(shard / f"{name}.parquet", index=False, compression="zstd")
        if views:
            views.save(shard / VIEWS_FILE)
        origin = dump.manifest.origin(self.view, task.ranges)
        saved_layers = self._save_probes(shard, probes, vectors.layers, origin)

        fields = dict(task) | dict(checks) | self.view._asdict()
        fields |= {"file": self.file, "kept": saved_layers, "folds": folds}
        PROBED_TASK.write(shard, ProbedTask.model_validate(fields))
        cache.save_tally(shard / TALLY_FILE)

    def _probe(
        self, vectors: Vectors, table: pd.DataFrame, rounds: list[Splits[NDArray]], cache: Cache
    ) -> Outcome:
        """Trains and tests the probes that suit the task's kind."""
        kind = self.task.kind
        device = choose_device(self.runtime)
        if kind not in STRUCTURAL:
            task = LabelledTask(table, kind, rounds, self.language)
            return probe_labels(vectors, task, self.settings, device, cache)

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
            layers_to_save = sorted({*self.settings.kept_layers(layers), probe.chosen_layer or 0})
            described = probe.at(*layers_to_save).with_header(origin=origin, study=self.provenance)
            described.save(shard / probe_file(self.file, name))
            saved_layers[name] = layers_to_save
        return saved_layers
