"""Erasing a task from a dump, layer by layer, and probing what is left."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.corpora.sentence import PAIR_SEPARATOR
from pipeline.errors import InputError, suggest, warn
from pipeline.evaluation.stored import text_digest
from pipeline.interventions.eraser import Eraser, rank_doubts, whiten
from pipeline.interventions.layer_tools import LayerTools, chosen_layers
from pipeline.interventions.settings import ConceptSettings
from pipeline.interventions.steering import class_directions
from pipeline.interventions.stored import (
    CONCEPT_RESULTS,
    ERASED,
    RANDOM,
    ConceptManifest,
    WholeModel,
)
from pipeline.probes.examples import identities, task_examples, task_rounds
from pipeline.probes.fitted import Probe
from pipeline.probes.labelled import LabelledTask, probe_labels
from pipeline.probes.stored import (
    PROBE_RESULTS,
    ProbedTask,
    ProbeManifest,
    probe_file,
    probes_folder,
)
from pipeline.runtime.progress import progress
from pipeline.store.kept import Kept
from pipeline.store.results import Results, read_results, write_results
from pipeline.tasks.stored import COVARIATE, LABELS, STRUCTURAL, labels_folder
from pipeline.vectors.dump import Dump
from pipeline.vectors.source import Vectors
from pipeline.vectors.stored import dump_folder

_SPREAD_ROWS = 4096
_FEWEST_TESTS = 20
_ALONE = {"controls": False, "code_length": False, "clustering": False, "beyond_layer": None}


class Concept:
    def __init__(
        self, settings: ConceptSettings, units: list[str], device: torch.device, kept: Kept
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
        (task, vectors), (probe, unsteerable) = self._examples(self.task), self._steering
        tools, tables = {}, {"seen": _seen(task, self.dump.manifest.paired)}
        probed, warnings = [self.task], []
        with progress(title, len(self.layers) + 1 + len(self.others), "step") as bar:
            for layer in self.layers:
                tools[layer] = self._tools(task, vectors, layer)
                bar.update()
            tables |= self._probed_again(self.task, task, vectors, tools)
            bar.update()
            for other in self.others:
                task, vectors = self._examples(other)
                task = _held_out(task, tables["seen"])
                if len(task.rounds[0].test) < _FEWEST_TESTS:
                    warnings.append(
                        f"{other.name} is left out: the eraser saw most of its test rows."
                    )
                else:
                    probed.append(other)
                    tables |= self._probed_again(other, task, vectors, tools)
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
            classes=probe.header.classes if probe else None,
            steerable=[layer for layer, found in tools.items() if len(found.steps)],
            unsteerable=unsteerable,
            warnings=warnings,
        )
        write_results(folder, CONCEPT_RESULTS, manifest, tables)

    def _examples(self, task: ProbedTask) -> tuple[LabelledTask, Vectors]:
        """Of folds, the first, as with kept probes."""
        table, vectors = task_examples(
            self.dump, self.labels, self._summaries[task.name], task.view
        )
        table = table[[name for name in table if not name.startswith(COVARIATE)]]
        rounds = task_rounds(table, task.kind, task.folds)
        return LabelledTask(table, task.kind, rounds[:1]), vectors

    def _tools(self, task: LabelledTask, vectors: Vectors, layer: int) -> LayerTools:
        train, width = task.rounds[0].train, self.dump.width

        def read(rows: slice) -> NDArray:
            return vectors.read(layer, train[rows]).reshape(len(train[rows]), -1, width)

        labels = task.table["label"].to_numpy()[train]
        # The eraser will meet other texts' tokens, and a plain covariance holds only for train.
        whitened = whiten(read, labels, task.kind == "regression", shrinkage=True)
        random = np.random.default_rng([self.settings.seed, layer])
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
    ) -> dict[str, pd.DataFrame]:
        tables: dict[str, pd.DataFrame] = {}
        plain = _ALONE | {"baselines": (), "kinds": (), "keep": "none"}
        for condition in (ERASED, RANDOM):
            erasers = {
                layer: own.eraser if condition == ERASED else own.controls[0]
                for layer, own in tools.items()
            }
            mlp = self.settings.mlp and task is self.task and condition == ERASED
            settings = self.probed.manifest.settings.model_copy(update=plain | {"mlp": mlp})
            left = _erased(vectors, erasers)
            outcome = probe_labels(left, labelled, settings, self.device, self.kept)
            tables |= outcome.predictions.named(f"{task.file}_{condition}")
        return tables


def _seen(task: LabelledTask, paired: bool) -> pd.DataFrame:
    """Digests of the texts of train and dev, their halves, and any that they were made from."""
    rows = task.table.iloc[np.concatenate(task.rounds[0][:2])]
    digests = set(identities(rows).to_numpy().ravel().tolist())
    for text in rows.get("context", rows["text"]) if paired else ():
        digests.update(map(text_digest, text.split(PAIR_SEPARATOR)))
    return pd.DataFrame({"text": sorted(digests)})


def _held_out(task: LabelledTask, seen: pd.DataFrame) -> LabelledTask:
    """Tasks have splits of their own. On an eraser's own rows, a related one falls below chance."""
    (rows,) = task.rounds
    is_seen = identities(task.table.iloc[rows.test])["text"].isin(seen["text"]).to_numpy()
    return replace(task, rounds=[rows._replace(test=rows.test[~is_seen])])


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
