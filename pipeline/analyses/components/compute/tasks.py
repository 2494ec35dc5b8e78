"""Chooses among the tasks that a study has probed, and probes each by head or by few neurons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pipeline.analyses.components.compute.heads import by_head
from pipeline.analyses.components.compute.sparse import probe_sparsely
from pipeline.analyses.components.settings import ComponentSettings
from pipeline.analyses.components.stored import ComponentTask
from pipeline.analyses.probing.compute.examples import task_examples, task_rounds
from pipeline.analyses.probing.compute.labelled import LabelledTask
from pipeline.analyses.probing.compute.narrow import probe_narrow
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.probing.stored import PROBE_RESULTS, ProbedTask, ProbeManifest, probes_folder
from pipeline.errors import InputError, suggest
from pipeline.models.site_kinds import HEADS, NEURONS
from pipeline.runtime.device import choose_device
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.cache import Cache, content_key
from pipeline.store.fingerprint import folder_digest
from pipeline.store.manifest import Format
from pipeline.tasks.stored import LABELS, STRUCTURAL, labels_folder
from pipeline.vectors.dump import Dump
from pipeline.vectors.stored import dump_folder

FINISHED_TASK = Format("component task", 1, ComponentTask)
"""What a job writes beside its tables."""


@dataclass(frozen=True)
class ComponentJob:
    """All that a worker needs for one task of one model at one site. The paths are absolute."""

    model: str
    dump: Path
    labels: Path
    task: ProbedTask
    settings: ComponentSettings
    probe: ProbeSettings
    runtime: RuntimeSettings
    cache: Cache

    @property
    def key(self) -> str:
        """It differs whenever the results may."""
        data = (Dump(self.dump).digest(), folder_digest(self.labels))
        sizes = (self.settings.k, self.settings.top) if self.task.site == NEURONS else ()
        task = (self.task.name, self.task.view, self.task.folds)
        return content_key(self.model, data, task, sizes, self.probe.l2, self.probe.metric)

    def __call__(self, shard: Path) -> None:
        """Write the task's tables and its description into the folder."""
        probed = self.task
        dump = Dump(self.dump)
        (summary,) = (task for task in LABELS.read(self.labels).tasks if task.name == probed.name)
        table, vectors = task_examples(dump, self.labels, summary, probed.view)
        # These are the rounds of the task's other probes and baselines, so that all are paired.
        rounds = task_rounds(table, probed.kind, probed.folds)
        task = LabelledTask(table, probed.kind, rounds, columns=probed.columns)
        device = choose_device(self.runtime)
        fit = partial(probe_narrow, task=task, settings=self.probe, device=device, cache=self.cache)
        if probed.site == HEADS:
            per_layer = dump.manifest.units[HEADS]
            heads = by_head(vectors, per_layer)
            tables = fit(lambda _: heads).predictions._asdict()
            overlaps = {}
        else:
            per_layer = vectors.width
            sparse = probe_sparsely(vectors, task, self.settings, fit)
            tables = sparse.predictions._asdict() | {
                "neurons": sparse.neurons,
                "texts": sparse.texts,
            }
            overlaps = sparse.overlaps
        for name, part in tables.items():
            part.to_parquet(shard / f"{name}.parquet", index=False, compression="zstd")
        description = ComponentTask(
            model=self.model,
            unit=dump.manifest.unit,
            task=probed.name,
            **probed.view._asdict(),
            file="",
            layers=list(vectors.layers),
            per_layer=per_layer,
            overlaps=overlaps,
        )
        FINISHED_TASK.write(shard, description)


def plan_jobs(
    corpus: str,
    models: Mapping[str, Sequence[str]],
    settings: ComponentSettings,
    runtime: RuntimeSettings,
    cache: Cache,
) -> tuple[list[ComponentJob], list[str]]:
    """Return a job for each wanted task at each site, and warnings of those that are left out.

    Args:
        corpus: Its name in the params.
        models: By unit, the names of the models that were probed.
        settings: Those of the corpus's entry.
        runtime: Where the jobs run.
        cache: Where their fits are stored for reuse.
    """
    jobs = []
    warnings = []
    known: set[str] = set()
    for unit, names in models.items():
        for model in names:
            if "all" not in settings.models and model not in settings.models:
                continue
            manifest = PROBE_RESULTS.read(probes_folder(model, corpus, unit))
            known.update(task.name for task in manifest.tasks)
            for task in _wanted_tasks(model, manifest, settings):
                if task.kind in STRUCTURAL or task.ranges > 1:
                    warnings.append(
                        f"{task.name} is of trees or pairs, and is not probed by parts."
                    )
                    continue
                if task.columns and task.site == NEURONS:
                    warnings.append(
                        f"{task.name} has several columns, and neurons are ranked by one. To rank "
                        "them, list a column under `label_columns` too."
                    )
                    continue
                folders = (dump_folder(model, corpus, unit), labels_folder(corpus, unit))
                dump, labels = (folder.resolve() for folder in folders)
                probe = manifest.settings.model_copy(update={"keep": "none"})
                jobs.append(
                    ComponentJob(model, dump, labels, task, settings, probe, runtime, cache)
                )
    for name in sorted(set(settings.tasks) - known - {"all"}):
        raise InputError(f"tasks: '{name}' was not probed on {corpus}. {suggest(name, known)}")
    if not jobs:
        warnings.append("No task was probed by head or by neuron. A task of words must be named.")
    return jobs, list(dict.fromkeys(warnings))


def _wanted_tasks(
    model: str, manifest: ProbeManifest, settings: ComponentSettings
) -> list[ProbedTask]:
    """List one model's tasks that the entry asks for, at the heads and at the neurons."""
    is_of_sentences = manifest.dump.unit == "sentence"
    poolings = manifest.dump.probe_poolings
    pooling = settings.pooling if is_of_sentences and settings.pooling else poolings[0]
    if pooling not in poolings:
        raise InputError(
            f"pooling: {model} was not probed under '{pooling}'. {suggest(pooling, poolings)}"
        )
    takes_all = is_of_sentences and "all" in settings.tasks
    tasks = []
    for task in manifest.tasks:
        is_in_view = task.site in (HEADS, NEURONS) and task.pooling == pooling
        if is_in_view and (takes_all or task.name in settings.tasks):
            tasks.append(task)
    return tasks
