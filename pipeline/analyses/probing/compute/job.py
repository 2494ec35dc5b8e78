"""One task's probes, baselines and checks, wherever they run."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.compute.examples import (
    identities,
    task_examples,
    task_folds,
    task_rounds,
)
from pipeline.analyses.probing.compute.fitted import Provenance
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
from pipeline.vectors.stored import View

# What a shard holds beside its tables.
PROBED_TASK = Format("probed task", 1, ProbedTask)
VIEWS, TALLY = "views.npy", "tally.json"


@dataclass(frozen=True)
class ProbeJob:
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
    kept: Cache

    def __call__(self, shard: Path) -> None:
        dump, task, work = Dump(self.dump), self.task, self.kept.counted_apart()
        table, vectors = task_examples(dump, self.labels, task, self.view)
        try:
            folds = task_folds(table, task.kind, task.given_test, self.settings, task.random_groups)
            rounds = task_rounds(table, task.kind, folds)
            predictions, checks, probes, views = self._probe(vectors, table, rounds, work)
        except InputError as error:
            raise InputError(f"{task.name}: {error}") from None
        seen = identities(table.iloc[np.concatenate([rounds[0].train, rounds[0].dev])])
        tables = predictions.named(self.file) | {seen_table(self.file): seen.drop_duplicates()}
        for name, part in tables.items():
            part.to_parquet(shard / f"{name}.parquet", index=False, compression="zstd")
        if views:
            views.save(shard / VIEWS)
        origin, kept = dump.manifest.origin(self.view, task.ranges), {}
        for name, probe in probes.items() if self.settings.keep != "none" else ():
            layers = sorted({*self.settings.kept_layers(vectors.layers), probe.chosen_layer or 0})
            probe = probe.at(*layers).described(origin=origin, study=self.provenance)
            probe.save(shard / probe_file(self.file, name))
            kept[name] = layers
        own = self.view._asdict() | {"file": self.file, "kept": kept, "folds": folds}
        PROBED_TASK.write(shard, ProbedTask.model_validate(dict(task) | dict(checks) | own))
        work.save_tally(shard / TALLY)

    def _probe(
        self, vectors: Vectors, table: pd.DataFrame, rounds: list[Splits[NDArray]], kept: Cache
    ) -> Outcome:
        kind, settings, device = self.task.kind, self.settings, choose_device(self.runtime)
        if kind in STRUCTURAL:
            probe = partial(
                probe_trees, vectors, table, kind, rounds, self.structural_rank, settings, kept=kept
            )
            return within_memory(lambda place, _: probe(place), device, "structural probes")
        labelled = LabelledTask(table, kind, rounds, self.language)
        return probe_labels(vectors, labelled, settings, device, kept)
