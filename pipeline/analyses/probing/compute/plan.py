"""Planning a dump's probes as one job a task, site and pooling, and gathering their results."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path

from pipeline.analyses.probing.compute.clustering import Views, task_identity_nmi
from pipeline.analyses.probing.compute.fitted import Provenance
from pipeline.analyses.probing.compute.job import PROBED_TASK, TALLY, VIEWS, ProbeJob
from pipeline.analyses.probing.compute.kind import chosen_kinds
from pipeline.analyses.probing.settings import ProbeSettings, layer_among
from pipeline.analyses.probing.stored import PROBE_RESULTS, FamilyNmi, ProbedTask, ProbeManifest
from pipeline.errors import InputError, layer_ranges, suggest, warn
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.cache import NO_CACHE, Cache
from pipeline.store.fingerprint import folder_digest
from pipeline.store.folder import fresh
from pipeline.store.results import write_results
from pipeline.store.shards import verified
from pipeline.tasks.stored import LABELS, SPANS, TaskSummary
from pipeline.vectors.dump import Dump
from pipeline.vectors.stored import RESIDUAL, View


class ProbePlan:
    def __init__(
        self,
        dump: Path,
        labels: Path,
        settings: ProbeSettings,
        structural_rank: int = 0,
        kept: Cache = NO_CACHE,
    ) -> None:
        self.kept = kept
        self.dump, self.labels, self.manifest = Dump(dump), labels, LABELS.read(labels)
        self.settings, self.structural_rank = settings, structural_rank
        self.probes = [kind.info() for kind in chosen_kinds(settings)]
        self._check()

    def _check(self) -> None:
        settings, dump = self.settings, self.dump.manifest
        sites = {site: dump.layers_at(site) for site in dump.sites or [RESIDUAL]}
        known = [*(task.name for task in self.manifest.tasks), *self.manifest.skipped]
        for name in settings.tasks:
            if name not in (*known, "all"):
                warn(f"probe.tasks: this corpus has no task '{name}'. {suggest(name, known)}")
        for key, layer in (
            ("cluster_layer", settings.cluster_layer if settings.clustering else None),
            ("beyond_layer", settings.beyond_layer),
            *(("keep", layer) for layer in settings.keep if isinstance(layer, int)),
        ):
            lacking = [site for site, own in sites.items() if layer_among(own, layer) is None]
            if layer is not None and len(lacking) == len(sites):
                held = layer_ranges(sorted({n for own in sites.values() for n in own}))
                raise InputError(f"probe.{key}: this model's dump has layers {held}.")
            if layer is not None and lacking:
                warn(f"probe.{key}: there is no layer {layer} at {' or '.join(lacking)}.")
        if settings.clustering and all(probe.kind != "mlp" for probe in self.probes):
            warn("`probe.clustering` compares vectors with and without the MLP: set `probe.mlp`.")

    def _wanted(self, task: str) -> bool:
        return self.settings.wants(task, in_profile=task in self.manifest.profile)

    def inputs(self) -> tuple[object, ...]:
        """With the code, all that decides a shard."""
        return folder_digest(self.labels), folder_digest(self.dump.folder), self.settings

    def jobs(self, runtime: RuntimeSettings) -> dict[str, ProbeJob]:
        job = partial(
            ProbeJob,
            self.dump.folder.resolve(),
            self.labels.resolve(),
            settings=self.settings,
            structural_rank=self.structural_rank,
            language=self.manifest.corpus.language if self.manifest.corpus else None,
            runtime=runtime,
            kept=self.kept,
        )
        if self.manifest.corpus and self.manifest.corpus.test_only:
            return {}
        tasks = [task for task in self.manifest.tasks if self._wanted(task.name)]
        views = self.dump.manifest.views(self.dump.manifest.probe_poolings)
        jobs = (
            job(task, view, f"task_{at:02}", self._provenance(task))
            for at, (view, task) in enumerate(product(views, tasks))
        )
        return {own.file: own for own in jobs}

    def _provenance(self, task: TaskSummary) -> Provenance:
        corpus, of_words = self.manifest.corpus, self.manifest.unit == "word"
        reading = {}
        if corpus and not of_words:
            names = ("target_columns", "target_as", "second_text_column")
            reading = {name: getattr(corpus, name) for name in names}
        return Provenance(
            model=self.dump.folder.name.partition(".")[0],
            corpus=self.dump.folder.parent.name,
            task=task.name,
            of_spans=of_words and (task.ranges > 1 or task.name.endswith(SPANS)),
            **reading,
        )

    def write(self, folder: Path, finished: Mapping[str, Path]) -> None:
        shards = list(finished.values())
        for shard in shards:
            for file in verified(shard).glob("task_*"):
                shutil.copyfile(file, fresh(folder / file.name))
            self.kept.add_tally(shard / TALLY)
        tasks = [PROBED_TASK.read(shard) for shard in shards]
        skipped = self.manifest.skipped
        manifest = ProbeManifest(
            dump=self.dump.manifest,
            corpus=self.manifest.corpus,
            settings=self.settings.resolved(),
            probes=self.probes,
            tasks=tasks,
            skipped={name: reason for name, reason in skipped.items() if self._wanted(name)},
            group_nmi=list(self._cluster_families(tasks, shards)),
        )
        write_results(folder, PROBE_RESULTS, manifest, {})

    def _cluster_families(
        self, tasks: Sequence[ProbedTask], shards: Sequence[Path]
    ) -> Iterator[FamilyNmi]:
        members: dict[tuple[str, View], list[Path]] = defaultdict(list)
        for task, shard in zip(tasks, shards, strict=True):
            if task.family and task.nmi:
                members[task.family, task.view].append(shard / VIEWS)
        for (family, view), files in members.items():
            if len(files) > 1:
                nmi = task_identity_nmi(list(map(Views.load, files)), self.settings.seeds)
                yield FamilyNmi(group=family, site=view.site, pooling=view.pooling, nmi=nmi)
