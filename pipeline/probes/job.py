"""One task's probes, baselines and checks, wherever they run."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.errors import InputError
from pipeline.evaluation.folds import make_rounds
from pipeline.probes.labelled import LabelledTask, Outcome, probe_labels
from pipeline.probes.settings import ProbeSettings
from pipeline.probes.stored import ProbedTask
from pipeline.probes.trees import probe_trees
from pipeline.runtime.device import choose_device
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.manifest import Format
from pipeline.tasks.stored import ROW_COLUMNS, TaskSummary, read_task
from pipeline.vectors.dump import Dump

# What a shard holds beside its tables.
PROBED_TASK = Format("probed task", 1, ProbedTask)
VIEWS = "views.npy"


@dataclass(frozen=True)
class ProbeJob:
    dump: Path
    labels: Path
    task: TaskSummary
    pooling: str
    file: str
    settings: ProbeSettings
    structural_rank: int
    language: str | None
    runtime: RuntimeSettings

    def __call__(self, shard: Path) -> None:
        try:
            predictions, checks, views = self._probe()
        except InputError as error:
            raise InputError(f"{self.task.name}: {error}") from None
        for name, table in predictions.named(self.file).items():
            table.to_parquet(shard / f"{name}.parquet", index=False, compression="zstd")
        if views:
            views.save(shard / VIEWS)
        fields = dict(self.task) | dict(checks) | {"pooling": self.pooling, "file": self.file}
        PROBED_TASK.write(shard, ProbedTask.model_validate(fields))

    def _probe(self) -> Outcome:
        dump, task, settings = Dump(self.dump), self.task, self.settings
        structural = task.kind in ("distance", "depth")
        table, columns = read_task(self.labels, task), list(ROW_COLUMNS[: max(1, task.ranges)])
        kept = pd.Series(dump.kept()[table[columns].to_numpy()].all(1))
        if structural:
            kept = kept.groupby(table["sentence"]).transform("all")
        table = table[kept].reset_index(drop=True)
        table["text"] = dump.index("text").take(table["row"].to_numpy()).to_pandas()
        vectors = dump.vectors(self.pooling).at([table[name].to_numpy() for name in columns])

        strata = table["label"] if task.kind == "classification" else np.zeros(len(table))
        splits, groups = table["split"].to_numpy(), table["group"].to_numpy()
        rounds = make_rounds(splits, groups, np.asarray(strata), settings.folds)
        device = choose_device(self.runtime)
        if structural:
            rank = self.structural_rank
            return probe_trees(vectors, table, task.kind, rounds, rank, settings.seeds, device)
        labelled = LabelledTask(table, task.kind, rounds, self.language)
        return probe_labels(vectors, labelled, settings, device)
