"""Planning a dump's probes as one job a task, site and pooling, and gathering their results."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import product
from pathlib import Path

from pipeline.analyses.probing.compute.clustering import Views, task_identity_nmi
from pipeline.analyses.probing.compute.header import Provenance
from pipeline.analyses.probing.compute.job import PROBED_TASK, TALLY_FILE, VIEWS_FILE, ProbeJob
from pipeline.analyses.probing.compute.kind import chosen_kinds
from pipeline.analyses.probing.compute.projection import write_points
from pipeline.analyses.probing.settings import TOKEN_KINDS, ProbeSettings, resolve_layer
from pipeline.analyses.probing.stored import (
    POINTS,
    PROBE_RESULTS,
    FamilyNmi,
    ProbedTask,
    ProbeManifest,
)
from pipeline.errors import InputError, layer_ranges, suggest, warn
from pipeline.models.site_kinds import RESIDUAL
from pipeline.registry import user_code_digest
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.cache import NO_CACHE, Cache
from pipeline.store.fingerprint import folder_digest
from pipeline.store.folder import fresh
from pipeline.store.results import write_results
from pipeline.tasks.stored import LABELS, SPANS, TaskSummary
from pipeline.vectors.dump import Dump
from pipeline.vectors.stored import TOKEN_POOLING, View

# The corpus's options that a saved probe needs in order to read new sentences alike.
_READING_OPTIONS = ("target_columns", "target_as", "second_text_column")


class ProbePlan:
    """The probes of one dump. Making a plan checks the settings against the dump and the tasks.

    Args:
        dump: The dump's folder.
        labels: The folder of the corpus's tasks.
        settings: The params under `probe`.
        structural_rank: The rank of the probes for trees.
        cache: Where single probes and baselines are stored for reuse.
    """

    def __init__(
        self,
        dump: Path,
        labels: Path,
        settings: ProbeSettings,
        structural_rank: int = 0,
        cache: Cache = NO_CACHE,
    ) -> None:
        self.dump = Dump(dump)
        self.labels = labels
        self.labels_manifest = LABELS.read(labels)
        self.settings = settings
        self.structural_rank = structural_rank
        self.cache = cache
        self.probes = [kind.info() for kind in chosen_kinds(settings)]
        self._warn_of_unknown_tasks()
        self._check_layers()
        self._warn_of_token_probes_without_classes()
        self._warn_of_kinds_without_joint_labels()
        if settings.clustering and all(probe.kind != "mlp" for probe in self.probes):
            warn("`probe.clustering` compares vectors with and without the MLP: set `probe.mlp`.")

    def _warn_of_unknown_tasks(self) -> None:
        known = [task.name for task in self.labels_manifest.tasks]
        known.extend(self.labels_manifest.skipped)
        for name in self.settings.tasks:
            if name != "all" and name not in known:
                warn(f"probe.tasks: this corpus has no task '{name}'. {suggest(name, known)}")

    def _warn_of_token_probes_without_classes(self) -> None:
        if not set(self.settings.kinds) & set(TOKEN_KINDS):
            return
        for task in self.labels_manifest.tasks:
            if task.kind == "regression" and self._is_wanted(task.name):
                warn(f"{task.name} gets no token probe, since those need classes.")

    def _warn_of_kinds_without_joint_labels(self) -> None:
        for task, kind in product(self.labels_manifest.tasks, chosen_kinds(self.settings)):
            is_left_out = kind.regresses and not kind.takes_values(task.columns)
            if is_left_out and self._is_wanted(task.name):
                warn(
                    f"{task.name} has several columns, and gets no {kind.title}, since that kind "
                    "does not set `takes_joint_labels`."
                )

    def _check_layers(self) -> None:
        """Checks each layer that the settings name."""
        settings = self.settings
        if settings.clustering:
            self._check_layer("cluster_layer", settings.cluster_layer)
        if settings.beyond_layer is not None:
            self._check_layer("beyond_layer", settings.beyond_layer)
        for layer in settings.keep:
            if isinstance(layer, int):
                self._check_layer("keep", layer)

    def _check_layer(self, key: str, layer: int) -> None:
        """Refuses a layer that no site of the dump has, and warns if only some have it."""
        manifest = self.dump.manifest
        sites = list(manifest.sites or [RESIDUAL])
        dumped_layers: set[int] = set()
        lacking = []
        for site in sites:
            layers = manifest.layers_at(site)
            dumped_layers.update(layers)
            if resolve_layer(layers, layer) is None:
                lacking.append(site)
        if lacking == sites:
            ranges = layer_ranges(sorted(dumped_layers))
            raise InputError(f"probe.{key}: this model's dump has layers {ranges}.")
        if lacking:
            warn(f"probe.{key}: there is no layer {layer} at {' or '.join(lacking)}.")

    def _is_wanted(self, task: str) -> bool:
        return self.settings.wants_task(task, in_profile=task in self.labels_manifest.profile)

    def _settings_for(self, view: View) -> ProbeSettings:
        """Token probes stand beside the linear probe of the mean, and under no other pooling."""
        if view.pooling == TOKEN_POOLING:
            return self.settings
        kinds = tuple(kind for kind in self.settings.kinds if kind not in TOKEN_KINDS)
        return self.settings.model_copy(update={"kinds": kinds})

    def inputs(self) -> tuple[object, ...]:
        """Returns all that decides the jobs' results, beside the code and the params."""
        user_code = [user_code_digest(kind) for kind in self.settings.kinds]
        return self._data_digest, self.settings, user_code

    @cached_property
    def _data_digest(self) -> tuple[str, str]:
        return folder_digest(self.labels), self.dump.digest()

    def jobs(self, runtime: RuntimeSettings) -> dict[str, ProbeJob]:
        """Returns the jobs, each under the name that its files start with."""
        corpus = self.labels_manifest.corpus
        if corpus and corpus.test_only:
            return {}
        tasks = [task for task in self.labels_manifest.tasks if self._is_wanted(task.name)]
        views = self.dump.manifest.views(self.dump.manifest.probe_poolings)
        jobs = {}
        for number, (view, task) in enumerate(product(views, tasks)):
            name = f"task_{number:02}"
            jobs[name] = ProbeJob(
                dump=self.dump.folder.resolve(),
                labels=self.labels.resolve(),
                task=task,
                view=view,
                file=name,
                provenance=self._provenance(task),
                settings=self._settings_for(view),
                structural_rank=self.structural_rank,
                language=corpus.language if corpus else None,
                positives=corpus.positive if corpus else [],
                runtime=runtime,
                cache=self.cache,
            )
        return jobs

    def _provenance(self, task: TaskSummary) -> Provenance:
        """Says where in the study a saved probe of this task comes from."""
        corpus = self.labels_manifest.corpus
        is_of_words = self.labels_manifest.unit == "word"
        reading_options = {}
        if corpus and not is_of_words:
            reading_options = {name: getattr(corpus, name) for name in _READING_OPTIONS}
        return Provenance(
            model=self.dump.folder.name.partition(".")[0],
            corpus=self.dump.folder.parent.name,
            task=task.name,
            of_spans=is_of_words and (task.ranges > 1 or task.name.endswith(SPANS)),
            of_conversations=self.dump.manifest.last_speaker is not None,
            **reading_options,
        )

    def write(self, folder: Path, finished: Mapping[str, Cache]) -> None:
        """Gathers the jobs' tables and probes in the output folder, under one manifest.

        Args:
            folder: The stage's output.
            finished: The entries that the jobs wrote, in the order of `jobs`.
        """
        shards = []
        for entry in finished.values():
            shard = entry.read_shard()
            for file in shard.glob("task_*"):
                shutil.copyfile(file, fresh(folder / file.name))
            self.cache.add_tally(shard / TALLY_FILE)
            shards.append(shard)
        tasks = [PROBED_TASK.read(shard) for shard in shards]
        if tasks:
            path = folder / f"{POINTS}.parquet"
            project = partial(write_points, path, self.dump, self.labels)
            self.cache.under(self._data_digest).folders({POINTS: path}, project, "projections")
        skipped = self.labels_manifest.skipped
        manifest = ProbeManifest(
            dump=self.dump.manifest,
            corpus=self.labels_manifest.corpus,
            settings=self.settings.resolved(),
            probes=self.probes,
            tasks=tasks,
            skipped={name: reason for name, reason in skipped.items() if self._is_wanted(name)},
            group_nmi=list(self._cluster_families(tasks, shards)),
        )
        write_results(folder, PROBE_RESULTS, manifest, {})

    def _cluster_families(
        self, tasks: Sequence[ProbedTask], shards: Sequence[Path]
    ) -> Iterator[FamilyNmi]:
        """Measures how well clusters tell apart the tasks of each family that has several."""
        files_by_family: dict[tuple[str, View], list[Path]] = defaultdict(list)
        for task, shard in zip(tasks, shards, strict=True):
            if task.family and task.nmi:
                files_by_family[task.family, task.view].append(shard / VIEWS_FILE)
        for (family, view), files in files_by_family.items():
            if len(files) > 1:
                nmi = task_identity_nmi([Views.load(file) for file in files], self.settings.seeds)
                yield FamilyNmi(group=family, site=view.site, pooling=view.pooling, nmi=nmi)
