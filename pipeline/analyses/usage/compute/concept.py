"""Erasing a task from a dump, layer by layer, and probing what is left.

Each layer gets an eraser of the task's label, control erasers of random labels, and the steps by
which a model can be steered. The erased vectors are then probed again: for the task itself, to see
that its label is gone, and for other tasks, to see what else was lost.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.probing.compute.examples import task_examples, task_rounds
from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.compute.labelled import LabelledTask, probe_labels
from pipeline.analyses.probing.stored import ProbedTask, probe_file
from pipeline.analyses.usage.compute.control_labels import LabelStructure
from pipeline.analyses.usage.compute.eraser import Eraser
from pipeline.analyses.usage.compute.held_out import (
    folds_of_test_rows,
    seen_digests,
    without_seen_test_rows,
)
from pipeline.analyses.usage.compute.layer_tools import LayerTools, chosen_layers
from pipeline.analyses.usage.compute.leace import label_covariances, rank_warnings, whiten
from pipeline.analyses.usage.compute.probed_task import find_other_tasks, find_task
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
from pipeline.store.results import write_results
from pipeline.tasks.stored import COVARIATE, LABELS, labels_folder
from pipeline.vectors.dump import Dump
from pipeline.vectors.source import Vectors
from pipeline.vectors.stored import dump_folder

# The spread along a steering direction is measured on at most this many rows.
_SPREAD_ROWS = 4096
# These settings leave the probe alone, without any control, baseline or further measure.
_PROBE_ONLY = {
    "controls": False,
    "code_length": False,
    "clustering": False,
    "beyond_layer": None,
    "baselines": (),
    "kinds": (),
    "keep": "none",
}


class _Steering(NamedTuple):
    """Where the directions for steering come from."""

    probe: Probe | None
    """The saved probe, if it has directions."""
    why_unsteerable: str
    """Why a layer lacks a direction, if one does."""


class Concept:
    """One entry under `concepts`: a probed task, from which erasers are fitted.

    Args:
        settings: The entry.
        units: The units in which the model was probed.
        device: Where the probes are trained.
        cache: Holds probes for reuse.
    """

    def __init__(
        self, settings: ConceptSettings, units: list[str], device: torch.device, cache: Cache
    ) -> None:
        self.settings = settings
        self.device = device
        self.cache = cache
        match = find_task(settings, units)
        self.probe_results = match.results
        self.task = match.task
        self.dump = Dump(dump_folder(settings.model, settings.corpus, match.unit))
        self.width = self.dump.manifest.width_at(settings.site)
        self.labels_folder = labels_folder(settings.corpus, match.unit)
        self._summaries = {task.name: task for task in LABELS.read(self.labels_folder).tasks}
        dump_layers = self.dump.manifest.layers_at(settings.site)
        self.layers = chosen_layers(dump_layers, settings.layers, f"the dump of {settings.model}")
        self.other_tasks = find_other_tasks(match, settings.others)

    def write(self, folder: Path, model: WholeModel, title: str) -> None:
        """Fit the erasers, probe what they leave, and store both in `folder`.

        Args:
            folder: The concept's results.
            model: Identifies the model, so that an intervention can refuse any other.
            title: The title of the progress bar.
        """
        labelled, vectors = self._load_examples(self.task)
        # With folds, the eraser is fitted on the first one, as the saved probe is.
        labelled = replace(labelled, rounds=labelled.rounds[:1])
        steering = self._steering
        training_examples = labelled.table.iloc[fitted_rows(labelled.rounds[0])]
        structure = LabelStructure.of(training_examples, labelled.kind == "regression")
        held_out = folds_of_test_rows(labelled)

        tools = {}
        tables = {"seen": seen_digests(labelled, self.dump.manifest.paired)}
        probed_tasks = [self.task]
        warnings = []
        with progress(title, len(self.layers) + 1 + len(self.other_tasks), "step") as bar:
            for layer in self.layers:
                tools[layer] = self._fit_layer(labelled, vectors, layer, structure)
                bar.update()
            tables |= self._probe_erased(self.task, labelled, vectors, tools)
            if held_out:
                tables |= self._probe_erased(self.task, held_out, vectors, tools, [FRESH])
            bar.update()
            for other in self.other_tasks:
                other_labelled, vectors = self._load_examples(other)
                unseen = without_seen_test_rows(other_labelled, tables["seen"])
                if unseen:
                    probed_tasks.append(other)
                    tables |= self._probe_erased(other, unseen, vectors, tools)
                else:
                    warnings.append(
                        f"{other.name} is left out: the eraser saw most of its test rows."
                    )
                bar.update()

        for layer in self.layers:
            tools[layer].save(folder, layer)
        ranks = {layer: tools[layer].eraser.rank for layer in self.layers}
        warnings += rank_warnings(max(ranks.values()), self.width)
        for message in warnings:
            warn(message)
        manifest = ConceptManifest(
            settings=self.settings,
            model=model,
            dump=self.dump.manifest,
            tasks=probed_tasks,
            ranks=ranks,
            label_unit=structure.unit if structure else None,
            has_fresh_probe=held_out is not None,
            classes=steering.probe.header.classes if steering.probe else None,
            steerable=[layer for layer in self.layers if len(tools[layer].steps)],
            unsteerable=steering.why_unsteerable,
            warnings=warnings,
        )
        write_results(folder, CONCEPT_RESULTS, manifest, tables)

    def _load_examples(self, task: ProbedTask) -> tuple[LabelledTask, Vectors]:
        """Load a task's examples without their covariates, in the splits that probing used."""
        summary = self._summaries[task.name]
        table, vectors = task_examples(self.dump, self.labels_folder, summary, task.view)
        table = table[[name for name in table if not name.startswith(COVARIATE)]]
        rounds = task_rounds(table, task.kind, task.folds)
        return LabelledTask(table, task.kind, rounds), vectors

    def _fit_layer(
        self, task: LabelledTask, vectors: Vectors, layer: int, structure: LabelStructure | None
    ) -> LayerTools:
        """Fit one layer's eraser and controls on train and dev, and find its steering steps."""
        train = fitted_rows(task.rounds[0])

        def read(rows: slice) -> NDArray:
            """Read a slice of the training rows, as (rows, ranges, width)."""
            return vectors.read(layer, train[rows]).reshape(len(train[rows]), -1, self.width)

        labels = task.table["label"].to_numpy()[train]
        is_regression = task.kind == "regression"
        # The eraser will meet the tokens of other texts. Without shrinkage, the covariance would
        # fit only the training rows.
        whitened = whiten(read, labels, is_regression, shrinkage=True)
        random = np.random.default_rng([self.settings.seed, layer])
        if structure:
            labellings = [structure.draw(labels, random) for _ in range(self.settings.controls)]
            covariances = label_covariances(read, labellings, is_regression)
            controls = [whitened.control(random, covariance) for covariance in covariances]
        else:
            controls = [whitened.control(random) for _ in range(self.settings.controls)]
        stride = math.ceil(len(train) / _SPREAD_ROWS)
        sample = read(slice(None, None, stride))[:, 0]
        return LayerTools(whitened.eraser(), controls, self._steering_steps(layer, sample))

    @cached_property
    def _steering(self) -> _Steering:
        """The saved probe whose directions steer the model, or the reason that there is none."""
        task = self.task
        name = self.settings.probe
        if name and name not in task.kept:
            raise InputError(f"probe: no {name} probe was kept. {suggest(name, task.kept)}")
        if not task.kept:
            return _Steering(None, "no probe was kept. See `probe.keep`")
        name = name or next(iter(task.kept))
        probe = Probe.load(self.probe_results.folder / probe_file(task.file, name))
        if task.ranges > 1:
            reason = (
                f"the probe reads two ranges of words, so its direction has width "
                f"{2 * self.width}, and the model {self.width}"
            )
            return _Steering(None, reason)
        if not probe.is_linear:
            return _Steering(None, f"the {name} probe is not linear")
        return _Steering(probe, "its probe was not kept there. See `probe.keep`")

    def _steering_steps(self, layer: int, sample: NDArray) -> Tensor:
        """Scale each class's direction to the spread of the `sample` (rows, width) along it."""
        probe = self._steering.probe
        if not probe or layer not in probe.layers:
            return torch.empty(0, self.width)
        directions = class_directions(torch.from_numpy(probe.at(layer).weights[0]))
        projections = directions @ torch.from_numpy(sample).double().T
        return directions * projections.std(1, keepdim=True)

    def _probe_erased(
        self,
        task: ProbedTask,
        labelled: LabelledTask,
        vectors: Vectors,
        tools: Mapping[int, LayerTools],
        conditions: Sequence[str] = (ERASED, RANDOM),
    ) -> dict[str, pd.DataFrame]:
        """Train new probes on erased vectors, and return their predictions' tables by name.

        The condition `RANDOM` applies each layer's first control. The others apply its eraser.
        """
        tables: dict[str, pd.DataFrame] = {}
        for condition in conditions:
            if condition == RANDOM:
                erasers = {layer: tools[layer].controls[0] for layer in tools}
            else:
                erasers = {layer: tools[layer].eraser for layer in tools}
            # An MLP shows whether the erased label can still be read in a nonlinear way.
            mlp = self.settings.mlp and task is self.task and condition == ERASED
            changes = _PROBE_ONLY | {"mlp": mlp}
            settings = self.probe_results.manifest.settings.model_copy(update=changes)
            erased = _erase_on_reading(vectors, erasers)
            outcome = probe_labels(erased, labelled, settings, self.device, self.cache)
            tables |= outcome.predictions.tables_by_name(f"{task.file}_{condition}")
        return tables


def _erase_on_reading(vectors: Vectors, erasers: Mapping[int, Eraser]) -> Vectors:
    """Wrap the vectors so that each layer's eraser is applied to the rows that are read."""

    def read(layer: int, rows: NDArray) -> NDArray:
        """Read some rows. The vectors of an example's two ranges are erased separately."""
        eraser = erasers[layer]
        by_range = torch.from_numpy(vectors.read(layer, rows)).view(-1, eraser.width)
        return np.asarray(eraser(by_range).view(len(rows), -1))

    return replace(vectors, read=read, layers=list(erasers))
