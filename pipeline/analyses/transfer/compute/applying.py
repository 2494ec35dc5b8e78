"""Applying one task's saved probes to the test rows of another corpus. Nothing is fitted here.

A test row counts only if the probes were fitted on neither its text nor its group.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.compute.examples import example_digests, task_examples
from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.compute.testing import log_odds
from pipeline.analyses.probing.compute.transcripts import telling_transcripts
from pipeline.analyses.probing.stored import (
    PROBE_RESULTS,
    ProbedTask,
    ProbeManifest,
    probe_file,
    probes_folder,
    seen_table,
)
from pipeline.analyses.transfer.compute.matching import (
    check_classes,
    column_order,
    require_alike_tasks,
    respelled_classes,
    were_seen,
)
from pipeline.analyses.transfer.compute.random_directions import alignment
from pipeline.analyses.transfer.stored import DirectionTest
from pipeline.errors import InputError
from pipeline.stats.splitting.vetting import Caution
from pipeline.stats.stored import Answers, Predictions, Run, tested_examples
from pipeline.store.joint_label import label_values
from pipeline.store.results import Results, read_results
from pipeline.tasks.stored import TaskSummary, labels_folder
from pipeline.vectors.dump import Dump
from pipeline.vectors.source import TokenSource, Vectors
from pipeline.vectors.stored import dump_folder

_ROWS_AT_ONCE = 8192


class TransferOutcome(NamedTuple):
    """How one task's probes fared on the tested corpus."""

    predictions: Predictions
    left_out: int
    """How many test rows did not count, as the probes were fitted on their text or group."""
    direction_tests: list[DirectionTest]
    cautions: list[Caution]
    transcripts: pd.DataFrame


class Loaded(NamedTuple):
    """A task's saved probes by name, and the other corpus's dump, examples and their vectors."""

    probes: dict[str, Probe]
    dump: Dump
    table: pd.DataFrame
    vectors: Vectors


class _Gold(NamedTuple):
    """The tested rows' labels, in the probe's terms."""

    values: NDArray
    """Class numbers, or the values of a regression."""
    classes: list[str] | None
    """The probe's classes, followed by any that only the tested rows have."""
    ranked: bool
    """Whether the probe's scores are stored, so that the rows can be ranked for AUROC."""


@dataclass
class TaskTransfer:
    """One model's probes of one task, and the task of another corpus on which they are tested."""

    model: str
    unit: str
    probe_results: Results[ProbeManifest]
    """The results of the corpus on which the probes were trained."""
    task: ProbedTask
    tested_corpus: str
    tested_task: TaskSummary

    def apply(self, allow_other_classes: bool) -> TransferOutcome:
        """Predict the tested rows with every saved probe, layer and seed.

        Args:
            allow_other_classes: Whether a row of a class that the probes lack counts as wrong.
                Otherwise it is refused.

        Raises:
            InputError: If the two tasks do not fit together, or no test row is left.
        """
        probes, dump, table, vectors = self.load()
        test_rows = self._test_rows(table)
        rows = self.without_seen(table, test_rows)
        labels = table["label"].iloc[rows]
        classes = next(iter(probes.values())).header.classes
        cautions = []
        if classes:
            labels = labels.astype(object).map(respelled_classes(classes, set(table["label"])))
            cautions = check_classes(classes, labels, allow_other_classes)
        gold = _encode_labels(labels, classes, self.task.metric)
        columns = self.task.columns
        if columns:
            order = column_order(columns, self.tested_task.columns)
            gold = gold._replace(values=gold.values[:, order])

        answers: list[Answers] = []
        direction_tests: list[DirectionTest] = []
        for name, probe in probes.items():
            answers += _predict(name, probe, vectors, rows, gold.ranked)
            direction_tests += _test_directions(name, probe, vectors, rows, gold.values)
        examples = tested_examples(table, [rows])
        gold_by_run = [gold.values] * len(answers)
        predictions = Predictions.from_answers(
            answers, gold_by_run, examples, gold.classes, columns
        )
        transcripts = telling_transcripts(probes, dump, table, vectors, rows)
        left_out = len(test_rows) - len(rows)
        return TransferOutcome(predictions, left_out, direction_tests, cautions, transcripts)

    def names(self, trained_on: str) -> dict[str, Any]:
        """Return the fields of `AppliedProbes` that say whose probes these are."""
        names = {"model": self.model, "unit": self.unit, "trained_on": trained_on}
        return names | {"task": self.task.name, **self.task.view._asdict()}

    def load(self) -> Loaded:
        """Open the probes and the other corpus, and check that they fit together."""
        dump = Dump(dump_folder(self.model, self.tested_corpus, self.unit))
        same_pairing = self.probe_results.manifest.dump.paired == dump.manifest.paired
        require_alike_tasks(self.task, self.tested_task, same_pairing)
        if not self.task.kept:
            raise InputError("its probes were not kept. See `probe.keep`.")
        probes = {}
        for name in self.task.kept:
            probes[name] = Probe.load(self.probe_results.folder / probe_file(self.task.file, name))
        self._check_vectors(next(iter(probes.values())), dump)
        folder = labels_folder(self.tested_corpus, self.unit)
        return Loaded(probes, dump, *task_examples(dump, folder, self.tested_task, self.task.view))

    def _check_vectors(self, probe: Probe, dump: Dump) -> None:
        """Refuse a dump whose vectors differ in kind from those that the probe was fitted on."""
        dumps = (self.probe_results.manifest.dump, dump.manifest)
        if dumps[0].template != dumps[1].template and any(each.last_speaker for each in dumps):
            raise InputError("one of the two corpora holds conversations, and the other does not.")
        probe.require_origin(dump.manifest.origin(self.task.view, self.tested_task.ranges))

    def _test_rows(self, table: pd.DataFrame) -> NDArray:
        """Return the rows on which the tested corpus's own probe was tested, or its test split.

        If that probe had folds, it was tested on all rows.
        """
        folder = probes_folder(self.model, self.tested_corpus, self.unit)
        results = read_results(folder, PROBE_RESULTS)
        for task in results.manifest.tasks:
            if task.name == self.tested_task.name and task.view == self.task.view:
                return np.sort(results.table(f"{task.file}_examples")["example"].to_numpy())
        rows = np.flatnonzero(table["split"] == "test")
        if not len(rows):
            raise InputError("no example is left in the test split.")
        return rows

    def without_seen(self, table: pd.DataFrame, rows: NDArray) -> NDArray:
        """Drop the rows on whose text or group the probes were fitted."""
        seen = self.probe_results.table(seen_table(self.task.file))
        is_seen = were_seen(seen, example_digests(table.iloc[rows]))
        if is_seen.all():
            raise InputError(
                f"the probe was fitted on the text or the group of all {len(rows):,} test rows of "
                f"{self.tested_corpus}. If unrelated groups share names, rename those of one "
                "corpus."
            )
        return np.asarray(rows[~is_seen])


def _encode_labels(
    labels: pd.Series, probe_classes: Sequence[str] | None, metric: str | None
) -> _Gold:
    """Number the classes as the probe does. A class that it lacks gets a number beyond its own."""
    if not probe_classes:
        return _Gold(label_values(labels), classes=None, ranked=False)
    others = sorted(set(labels) - set(probe_classes))
    ranked = not others and (len(probe_classes) == 2 or metric == "auroc")
    classes = [*probe_classes, *others]
    return _Gold(pd.Categorical(labels, classes).codes, classes, ranked)


def features_by_block(
    probe: Probe, vectors: Vectors, layer: int, rows: NDArray
) -> Iterator[NDArray | TokenSource]:
    """Yield what a probe reads of these rows at one layer, some rows at a time."""
    for block in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)):
        if probe.reads_tokens and vectors.tokens:
            yield vectors.tokens.select_rows(block)
        else:
            yield vectors.read(layer, block)


def _predict(
    name: str, probe: Probe, vectors: Vectors, rows: NDArray, ranked: bool
) -> Iterator[Answers]:
    """Yield the probe's answers for the rows, for each of its layers and seeds."""
    for layer in probe.layers:
        blocks = features_by_block(probe, vectors, layer, rows)
        # Each block gives (seeds, rows, outputs).
        block_outputs = [probe.at(layer).outputs(features)[0] for features in blocks]
        # The training corpus chose the layer. This score only passes that choice on.
        dev_score = 1.0 if layer == probe.chosen_layer else 0.0
        for index, seed in enumerate(probe.seeds):
            run = Run(name, "task", layer, seed, dev_score=dev_score)
            if probe.classes:
                odds = np.concatenate([log_odds(outputs[index]) for outputs in block_outputs])
                yield Answers.from_outputs(run, odds, ranked)
            else:
                values = np.concatenate([outputs[index] for outputs in block_outputs])
                yield Answers.from_values(run, values if probe.columns else values[:, 0])


def _test_directions(
    name: str, probe: Probe, vectors: Vectors, rows: NDArray, gold: NDArray
) -> Iterator[DirectionTest]:
    """Compare the probe with random directions at each layer, on the mean output of its seeds."""
    # One block of rows is enough to estimate a correlation, and bounds the memory.
    sample = np.sort(np.random.default_rng(0).permutation(len(rows))[:_ROWS_AT_ONCE])
    for layer in probe.layers:
        layer_probe = probe.at(layer)
        (features,) = features_by_block(probe, vectors, layer, rows[sample])
        outputs = layer_probe.outputs(features)[0].mean(0).numpy()
        if probe.reads_tokens:
            # The random directions read the tokens that the probe picks, with its weights.
            standardised = layer_probe.applied_to(features)[0].pooled()
        else:
            standardised = layer_probe.standardise(features)[0]
        result = alignment(standardised.numpy(), outputs, gold[sample])
        if result:
            yield DirectionTest(
                probe=name,
                layer=layer,
                correlation=result.correlation,
                random_bound=result.random_bound,
                p=result.p,
            )
