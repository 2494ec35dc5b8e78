"""Erasing a task from a dump, layer by layer, and probing what is left."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.probing.compute.examples import task_examples, task_rounds
from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.compute.labelled import LabelledTask, probe_labels
from pipeline.analyses.probing.stored import (
    PROBE_RESULTS,
    ProbedTask,
    ProbeManifest,
    probe_file,
    probes_folder,
)
from pipeline.analyses.usage.compute.control_labels import LabelStructure
from pipeline.analyses.usage.compute.eraser import Eraser, label_covariances, rank_doubts, whiten
from pipeline.analyses.usage.compute.held_out import (
    seen_digests,
    tested_on_unseen,
    within_test_rows,
)
from pipeline.analyses.usage.compute.layer_tools import LayerTools, chosen_layers
from pipeline.analyses.usage.compute.steering import class_directions
from pipeline.analyses.usage.settings import ConceptSettings
from pipeline.analyses.usage.stored import (
    CONCEPT_RESULTS,
    ERASED,
    FRESH,
    RANDOM,
    ConceptManifest,
    WholeModel,
)
from pipeline.errors import InputError, suggest, warn
from pipeline.runtime.progress import progress
from pipeline.stats.splitting.folds import fitted_rows
from pipeline.store.cache import Cache
from pipeline.store.results import Results, read_results, write_results
from pipeline.tasks.stored import COVARIATE, LABELS, STRUCTURAL, labels_folder
from pipeline.vectors.dump import Dump
from pipeline.vectors.source import Vectors
from pipeline.vectors.stored import dump_folder

_SPREAD_ROWS = 4096
_ALONE = {"controls": False, "code_length": False, "clustering": False, "beyond_layer": None}


class Concept:
    def __init__(
        self, settings: ConceptSettings, units: list[str], device: torch.device, kept: Cache
    ) -> None:
        """`units` are those in which the model was probed."""
        self.settings, self.device, self.kept = settings, device, kept
        self.probed, self.task = _find_task(settings, units)
        unit = self.probed.manifest.dump.unit
        self.dump = Dump(dump_folder(settings.model, settings.corpus, unit))
        self.labels = labels_folder(settings.corpus, unit)
        self._summaries = {task.name: task for task in LABELS.read(self.labels).tasks}
        held = self.dump.manifest.layers_at(settings.site)
        self.layers = chosen_layers(held, settings.layers, f"the dump of {settings.model}")
        self.others = self._other_tasks()

    def _other_tasks(self) -> list[ProbedTask]:
        found = {
            task.name: task
            for task in self.probed.manifest.tasks
            if task.view == self.task.view and task.kind not in STRUCTURAL
        }
        for name in self.settings.others:
            if name not in (*found, "all"):
                raise InputError(f"others: no task '{name}' was probed. {suggest(name, found)}")
        del found[self.task.name]
        return [task for name, task in found.items() if {name, "all"} & {*self.settings.others}]

    def write(self, folder: Path, model: WholeModel, title: str) -> None:
        task, vectors = self._examples(self.task)
        # Of folds, the eraser is the first's, as the kept probe is.
        task = replace(task, rounds=task.rounds[:1])
        probe, unsteerable = self._steering
        fitting = task.table.iloc[fitted_rows(task.rounds[0])]
        structure = LabelStructure.of(fitting, task.kind == "regression")
        held_out = within_test_rows(task)
        tools, tables = {}, {"seen": seen_digests(task, self.dump.manifest.paired)}
        probed, warnings = [self.task], []
        with progress(title, len(self.layers) + 1 + len(self.others), "step") as bar:
            for layer in self.layers:
                tools[layer] = self._tools(task, vectors, layer, structure)
                bar.update()
            tables |= self._probed_again(self.task, task, vectors, tools)
            if held_out:
                tables |= self._probed_again(self.task, held_out, vectors, tools, [FRESH])
            bar.update()
            for other in self.others:
                other_task, vectors = self._examples(other)
                unseen = tested_on_unseen(other_task, tables["seen"])
                if unseen:
                    probed.append(other)
                    tables |= self._probed_again(other, unseen, vectors, tools)
                else:
                    warnings.append(
                        f"{other.name} is left out: the eraser saw most of its test rows."
                    )
                bar.update()
        for layer, found in tools.items():
            found.save(folder, layer)
        ranks = {layer: found.eraser.rank for layer, found in tools.items()}
        warnings += rank_doubts(max(ranks.values()), self.dump.width)
        for message in warnings:
            warn(message)
        manifest = ConceptManifest(
            settings=self.settings,
            model=model,
            dump=self.dump.manifest,
            tasks=probed,
            ranks=ranks,
            label_unit=structure.unit if structure else None,
            has_fresh_probe=held_out is not None,
            classes=probe.header.classes if probe else None,
            steerable=[layer for layer, found in tools.items() if len(found.steps)],
            unsteerable=unsteerable,
            warnings=warnings,
        )
        write_results(folder, CONCEPT_RESULTS, manifest, tables)

    def _examples(self, task: ProbedTask) -> tuple[LabelledTask, Vectors]:
        table, vectors = task_examples(
            self.dump, self.labels, self._summaries[task.name], task.view
        )
        table = table[[name for name in table if not name.startswith(COVARIATE)]]
        rounds = task_rounds(table, task.kind, task.folds)
        return LabelledTask(table, task.kind, rounds), vectors

    def _tools(
        self, task: LabelledTask, vectors: Vectors, layer: int, structure: LabelStructure | None
    ) -> LayerTools:
        train, width = fitted_rows(task.rounds[0]), self.dump.width

        def read(rows: slice) -> NDArray:
            return vectors.read(layer, train[rows]).reshape(len(train[rows]), -1, width)

        labels = task.table["label"].to_numpy()[train]
        is_regression = task.kind == "regression"
        # The eraser will meet other texts' tokens, and a plain covariance holds only for train.
        whitened = whiten(read, labels, is_regression, shrinkage=True)
        random = np.random.default_rng([self.settings.seed, layer])
        if structure:
            labellings = [structure.draw(labels, random) for _ in range(self.settings.controls)]
            crosses = label_covariances(read, labellings, is_regression)
            controls = [whitened.control(random, cross) for cross in crosses]
        else:
            controls = [whitened.control(random) for _ in range(self.settings.controls)]
        sample = read(slice(None, None, -(-len(train) // _SPREAD_ROWS)))[:, 0]
        return LayerTools(whitened.eraser(), controls, self._steps(layer, sample))

    @cached_property
    def _steering(self) -> tuple[Probe | None, str]:
        """The kept probe, if it has directions, and why a layer may lack them."""
        task, name = self.task, self.settings.probe
        if name and name not in task.kept:
            raise InputError(f"probe: no {name} probe was kept. {suggest(name, task.kept)}")
        if not task.kept:
            return None, "no probe was kept. See `probe.keep`"
        name = name or next(iter(task.kept))
        probe = Probe.load(self.probed.folder / probe_file(task.file, name))
        if task.ranges > 1:
            return None, (
                f"the probe reads two ranges of words, so its direction has width "
                f"{2 * self.dump.width}, and the model {self.dump.width}"
            )
        if not probe.is_linear:
            return None, f"the {name} probe is not linear"
        return probe, "its probe was not kept there. See `probe.keep`"

    def _steps(self, layer: int, sample: NDArray) -> Tensor:
        probe, _ = self._steering
        if not probe or layer not in probe.layers:
            return torch.empty(0, self.dump.width)
        directions = class_directions(torch.from_numpy(probe.at(layer).weights[0]))
        return directions * (directions @ torch.from_numpy(sample).double().T).std(1, keepdim=True)

    def _probed_again(
        self,
        task: ProbedTask,
        labelled: LabelledTask,
        vectors: Vectors,
        tools: Mapping[int, LayerTools],
        conditions: Sequence[str] = (ERASED, RANDOM),
    ) -> dict[str, pd.DataFrame]:
        tables: dict[str, pd.DataFrame] = {}
        plain = _ALONE | {"baselines": (), "kinds": (), "keep": "none"}
        for condition in conditions:
            erasers = {
                layer: own.controls[0] if condition == RANDOM else own.eraser
                for layer, own in tools.items()
            }
            mlp = self.settings.mlp and task is self.task and condition == ERASED
            settings = self.probed.manifest.settings.model_copy(update=plain | {"mlp": mlp})
            left = _erased(vectors, erasers)
            outcome = probe_labels(left, labelled, settings, self.device, self.kept)
            tables |= outcome.predictions.named(f"{task.file}_{condition}")
        return tables


def _erased(vectors: Vectors, erasers: Mapping[int, Eraser]) -> Vectors:
    def read(layer: int, rows: NDArray) -> NDArray:
        each_range = torch.from_numpy(vectors.read(layer, rows)).view(-1, erasers[layer].width)
        return np.asarray(erasers[layer](each_range).view(len(rows), -1))

    return replace(vectors, read=read, layers=list(erasers))


def _find_task(
    settings: ConceptSettings, units: list[str]
) -> tuple[Results[ProbeManifest], ProbedTask]:
    probed = {
        unit: read_results(probes_folder(settings.model, settings.corpus, unit), PROBE_RESULTS)
        for unit in units
        if settings.unit in (unit, "auto")
    }
    found = pd.DataFrame(
        [
            (unit, task.name, task.site, task.pooling, task)
            for unit, results in probed.items()
            for task in results.manifest.tasks
        ],
        columns=["unit", "task", "site", "pooling", "probed"],
    )
    for key in ("task", "site", "pooling"):
        if (name := getattr(settings, key)) is not None:
            if name not in (known := list(found[key].unique())):
                words = "" if "word" in units else " Words need the model under `words.models`."
                raise InputError(
                    f"{key}: {settings.model} was not probed on {settings.corpus} for the {key} "
                    f"'{name}'. {suggest(name, known)}{words if key == 'task' else ''}"
                )
            found = found[found[key] == name]
    if found["unit"].nunique() > 1:
        raise InputError(f"unit: '{settings.task}' is a task of sentences and of words. Say which.")
    # The mean of erased tokens is the erased mean, which holds for no other pooling.
    first = found.iloc[(found["pooling"] == "mean").argmax()]
    if first["probed"].kind in STRUCTURAL:
        raise InputError(
            f"task: '{settings.task}' is about whole trees, and has no label to erase."
        )
    return probed[first["unit"]], first["probed"]
