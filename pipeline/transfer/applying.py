"""Kept probes' answers for the test rows of another corpus. Nothing is fitted here."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.errors import InputError, suggest, warn
from pipeline.evaluation.stored import Answers, Predictions, Run, tested_examples
from pipeline.evaluation.vetting import Caution
from pipeline.probes.examples import identities, task_examples
from pipeline.probes.fitted import Probe
from pipeline.probes.stored import (
    PROBE_RESULTS,
    ProbedTask,
    ProbeManifest,
    probe_file,
    probes_folder,
    seen_table,
)
from pipeline.probes.testing import log_odds
from pipeline.store.results import Results, read_results, write_results
from pipeline.tasks.stored import LABELS, TaskSummary, labels_folder
from pipeline.transfer.matching import check_classes, check_overlap, matching_tasks
from pipeline.transfer.settings import TransferSettings
from pipeline.transfer.stored import TRANSFER_RESULTS, TransferManifest, Transferred
from pipeline.vectors.dump import Dump
from pipeline.vectors.source import Vectors
from pipeline.vectors.stored import dump_folder

_ROWS_AT_ONCE = 8192


class TestedCorpus:
    def __init__(self, name: str, settings: TransferSettings) -> None:
        self.name, self.settings = name, settings
        self.transfers: list[Transferred] = []
        self.tables: dict[str, pd.DataFrame] = {}

    def test(self, trained_on: str, models: Mapping[str, Sequence[str]]) -> None:
        """`models` are by unit."""
        before = len(self.transfers)
        names: tuple[set[str], set[str]] = set(), set()
        for unit, model in [(key, name) for key, own in models.items() for name in own]:
            probed = read_results(probes_folder(model, trained_on, unit), PROBE_RESULTS)
            tasks = probed.manifest.tasks, LABELS.read(labels_folder(self.name, unit)).tasks
            names[0].update(task.name for task in tasks[0])
            names[1].update(task.name for task in tasks[1])
            for task, tested in matching_tasks(*tasks, self.settings.tasks):
                try:
                    predictions, cautions = self._answer(model, unit, probed, task, tested)
                except InputError as error:
                    raise InputError(f"{task.name}, from {trained_on}: {error}") from None
                transfer = Transferred(
                    model=model,
                    unit=unit,
                    pooling=task.pooling,
                    site=task.site,
                    trained_on=trained_on,
                    task=task.name,
                    tested_task=tested.name,
                    file=f"task_{len(self.transfers):02}",
                    warnings=cautions,
                )
                self.transfers.append(transfer)
                self.tables |= predictions.named(transfer.file)
        if len(self.transfers) == before:
            theirs, ours = (", ".join(sorted(found)) or "none" for found in names)
            message = (
                f"{trained_on} has no probe for a task of {self.name} that `tasks` names. Their "
                f"tasks are: {theirs}; and: {ours}."
            )
            if "all" not in self.settings.trained_on:
                raise InputError(message)
            warn(message)

    def _answer(
        self,
        model: str,
        unit: str,
        probed: Results[ProbeManifest],
        task: ProbedTask,
        tested: TaskSummary,
    ) -> tuple[Predictions, list[Caution]]:
        if task.kind != tested.kind:
            raise InputError(
                f"it is {task.kind} there and {tested.kind} here. Say which under "
                f"`corpora.<name>.{task.kind}`."
            )
        if not task.kept:
            raise InputError("its probes were not kept. See `probe.keep`.")
        dump = Dump(dump_folder(model, self.name, unit))
        probes = {
            name: Probe.load(probed.folder / probe_file(task.file, name)) for name in task.kept
        }
        first = next(iter(probes.values()))
        if (task.ranges, probed.manifest.dump.paired) != (tested.ranges, dump.manifest.paired):
            raise InputError(
                "the two corpora's labels are not about the same thing. See `target_column` and "
                "`second_text_column`."
            )
        first.require(dump.manifest.origin(task.view, tested.ranges))
        table, vectors = task_examples(dump, labels_folder(self.name, unit), tested, task.view)
        # Folds test every row, and so must the probes that they are compared with.
        rows = np.flatnonzero((table["split"] == "test") | bool(task.folds))
        if not len(rows):
            raise InputError("no example is left in the test split.")
        labels, classes = table["label"].iloc[rows], first.header.classes
        cautions = check_overlap(probed.table(seen_table(task.file)), identities(table.iloc[rows]))
        gold, ranked = labels.to_numpy(), False
        if classes:
            cautions += check_classes(classes, labels, self.settings.other_classes == "wrong")
            others = sorted(set(labels) - set(classes))
            ranked = not others and (len(classes) == 2 or task.metric == "auroc")
            classes = [*classes, *others]
            gold = pd.Categorical(labels, classes).codes
        answers = [
            answer
            for name, probe in probes.items()
            for answer in _answers(name, probe, vectors, rows, ranked)
        ]
        golds = [gold if classes else gold.astype(float)] * len(answers)
        examples = tested_examples(table, [rows])
        return Predictions.of_answers(answers, golds, examples, classes), cautions

    def write(self, folder: Path) -> None:
        found = {name for own in self.transfers for name in (own.task, own.tested_task)}
        if not found:
            raise InputError(f"No other corpus has a probe for a task of {self.name}.")
        for name in sorted({*self.settings.tasks} - {*found, "all"}):
            raise InputError(f"tasks: no probe for '{name}' can be tested. {suggest(name, found)}")
        for message in dict.fromkeys(
            f"{own.task}, from {own.trained_on}: {caution.message}"
            for own in self.transfers
            for caution in own.warnings
        ):
            warn(message)
        manifest = TransferManifest(transfers=self.transfers)
        write_results(folder, TRANSFER_RESULTS, manifest, self.tables)


def _answers(
    name: str, probe: Probe, vectors: Vectors, rows: NDArray, ranked: bool
) -> Iterator[Answers]:
    blocks = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
    for layer in probe.layers:
        parts = [probe.at(layer).outputs(vectors.read(layer, block))[0] for block in blocks]
        for at, seed in enumerate(probe.seeds):
            outputs = [log_odds(part[at]) if probe.classes else part[at, :, 0] for part in parts]
            # The training corpus's dev chose the layer, and the score carries only that choice.
            run = Run(name, "task", layer, seed, dev_score=float(layer == probe.chosen_layer))
            yield Answers.of(run, np.concatenate(outputs), ranked)
