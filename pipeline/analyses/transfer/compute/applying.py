"""Kept probes' answers for the test rows of another corpus. Nothing is fitted here."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.compute.examples import identities, task_examples
from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.compute.testing import log_odds
from pipeline.analyses.probing.stored import (
    PROBE_RESULTS,
    ProbedTask,
    ProbeManifest,
    probe_file,
    probes_folder,
    seen_table,
)
from pipeline.analyses.transfer.compute.matching import check_classes, matching_tasks, were_seen
from pipeline.analyses.transfer.compute.random_directions import alignment
from pipeline.analyses.transfer.settings import TransferSettings
from pipeline.analyses.transfer.stored import (
    TRANSFER_RESULTS,
    DirectionTest,
    TransferManifest,
    Transferred,
)
from pipeline.errors import InputError, suggest, warn
from pipeline.stats.splitting.vetting import Caution
from pipeline.stats.stored import Answers, Predictions, Run, tested_examples
from pipeline.store.results import Results, read_results, write_results
from pipeline.tasks.stored import LABELS, TaskSummary, labels_folder
from pipeline.vectors.dump import Dump
from pipeline.vectors.source import Vectors
from pipeline.vectors.stored import View, dump_folder

_ROWS_AT_ONCE = 8192


class _Outcome(NamedTuple):
    predictions: Predictions
    left_out: int
    direction_tests: list[DirectionTest]
    cautions: list[Caution]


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
                    outcome = self._answer(model, unit, probed, task, tested)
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
                    left_out=outcome.left_out,
                    direction_tests=outcome.direction_tests,
                    warnings=outcome.cautions,
                )
                self.transfers.append(transfer)
                self.tables |= outcome.predictions.named(transfer.file)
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
    ) -> _Outcome:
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
        test_rows = self._test_rows(model, unit, tested, task.view, table)
        is_seen = were_seen(probed.table(seen_table(task.file)), identities(table.iloc[test_rows]))
        if is_seen.all():
            raise InputError(
                f"the probe was fitted on the text or the group of all {len(test_rows):,} test "
                f"rows of {self.name}. If unrelated groups share names, rename those of one corpus."
            )
        rows = test_rows[~is_seen]
        labels, classes = table["label"].iloc[rows], first.header.classes
        cautions = []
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
        gold = gold if classes else gold.astype(float)
        examples = tested_examples(table, [rows])
        predictions = Predictions.of_answers(answers, [gold] * len(answers), examples, classes)
        direction_tests: list[DirectionTest] = []
        for name, probe in probes.items():
            direction_tests += _direction_tests(name, probe, vectors, rows, gold)
        return _Outcome(predictions, int(is_seen.sum()), direction_tests, cautions)

    def _test_rows(
        self, model: str, unit: str, task: TaskSummary, view: View, table: pd.DataFrame
    ) -> NDArray:
        """Those on which this corpus's own probe was tested, if it has one. Folds test all."""
        probed = read_results(probes_folder(model, self.name, unit), PROBE_RESULTS)
        for own_task in probed.manifest.tasks:
            if (own_task.name, own_task.view) == (task.name, view):
                return np.sort(probed.table(f"{own_task.file}_examples")["example"].to_numpy())
        rows = np.flatnonzero(table["split"] == "test")
        if not len(rows):
            raise InputError("no example is left in the test split.")
        return rows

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
            # The training corpus chose the layer, and the score carries only that choice.
            run = Run(name, "task", layer, seed, dev_score=float(layer == probe.chosen_layer))
            yield Answers.of(run, np.concatenate(outputs), ranked)


def _direction_tests(
    name: str, probe: Probe, vectors: Vectors, rows: NDArray, gold: NDArray
) -> Iterator[DirectionTest]:
    # One block of rows settles a correlation, and bounds the memory.
    sample = np.sort(np.random.default_rng(0).permutation(len(rows))[:_ROWS_AT_ONCE])
    for layer in probe.layers:
        at_layer = probe.at(layer)
        features = vectors.read(layer, rows[sample])
        outputs = at_layer.outputs(features)[0].mean(0).numpy()
        result = alignment(at_layer.standardised(features)[0].numpy(), outputs, gold[sample])
        if result:
            yield DirectionTest(probe=name, layer=layer, **result._asdict())
