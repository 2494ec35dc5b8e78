"""One task as one model answered it, which is what every table of the probes is computed from.

`by_task` reads a study's results one task at a time. All models share that task's bootstrap, so any
two of their scores can be compared draw by draw.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.scoring.below_chance import below_chance_p
from pipeline.analyses.probing.stored import PROBE_RESULTS, ProbedTask, ProbeManifest
from pipeline.errors import InputError
from pipeline.stats.conventions import MAIN_METRIC
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.chance import chance_level
from pipeline.stats.inference.curves import (
    FURTHER_METRICS,
    Curve,
    CurveKey,
    score_task,
    select_examples,
)
from pipeline.stats.stored import Predictions
from pipeline.store.params import Place
from pipeline.store.study_results import StudyResults


class Keys(NamedTuple):
    """The first columns of a table of scores, which say whose scores a row holds."""

    model: str
    corpus: str
    task: str
    unit: str
    site: str
    pooling: str
    protocol: str


# A row of such a table: the fields of `Keys`, followed by those of the table's own record.
KeyedRow = tuple[object, ...]


@dataclass
class Probed:
    """The results of one task for one model, site and pooling."""

    place: Place
    task: ProbedTask
    manifest: ProbeManifest
    tables: Predictions
    bootstrap: Bootstrap

    @property
    def keys(self) -> Keys:
        """What its rows begin with."""
        return Keys(
            model=self.place.model,
            corpus=self.place.corpus,
            task=self.task.name,
            unit=self.place.unit,
            site=self.task.site,
            pooling=self.task.pooling,
            protocol=self.manifest.settings.protocol,
        )

    @property
    def layers(self) -> list[int]:
        """The numbers of the layers that were probed."""
        return self.manifest.dump.layers_at(self.task.site)

    @property
    def test_size(self) -> int:
        """The number of test examples. Those of a structural probe are sentences."""
        return len(self.tables.examples)

    @property
    def metric(self) -> str:
        """The metric that the task is judged by, in findings and comparisons."""
        return self.task.metric or MAIN_METRIC[self.task.kind]

    @cached_property
    def curves(self) -> dict[CurveKey, Curve]:
        """The scores of every probe and condition, in every metric."""
        return score_task(self.task.kind, self.tables, self.bootstrap, FURTHER_METRICS)

    @property
    def probes(self) -> list[str]:
        """The names of its probes, beginning with the plain one."""
        names = [key.probe for key in self.curves if key.condition == "task"]
        return list(dict.fromkeys(names))

    @property
    def plain_probe(self) -> str:
        """The name of the linear or structural probe, which any others are added to."""
        return self.probes[0]

    @cached_property
    def below_chance_p(self) -> float:
        """The p of the test for a leak, before any correction."""
        return below_chance_p(self.task.kind, self.tables, self.curves, self.bootstrap)

    def chance(self, metric: str) -> float:
        """Return the score that can be had without looking at the example."""
        chain = self.curves.get(CurveKey("structural", "chain", metric))
        if chain is None:
            return chance_level(metric, self.tables.gold, self.task.chance or 0)

        # The chain takes the first word for the root. Where that is seldom right, a random word is
        # the better guess.
        punctuation = self.tables.examples["punctuation"]
        word_counts = [max(1, len(marks) - sum(marks)) for marks in punctuation]
        random_word = np.mean(np.reciprocal(word_counts, dtype=float))
        return float(max(chain.draws[0, 0], random_word))

    def knows_nothing_at(self, layers: list[int]) -> bool:
        """Say whether each of these layers gives all examples the same vector."""
        return set(layers) <= set(self.task.constant_layers)

    def main_curve(self, probe: str) -> Curve:
        """Return a probe's curve on the real labels, in the metric that the task is judged by."""
        return self.curves[CurveKey(probe, "task", self.metric)]

    def example_layers(self, probe: str) -> NDArray:
        """Return the layer that each test example's fold chose for a probe, as (examples,)."""
        layer_of_fold = np.asarray(self.main_curve(probe).chosen)
        return np.asarray(layer_of_fold[self.tables.examples["fold"].to_numpy()])

    def chosen_rows(self, probe: str) -> NDArray:
        """Find a probe's predictions at the `example_layers`, as positions (seeds, examples)."""
        runs = self.tables.runs
        layers = runs.loc[(runs["probe"] == probe) & (runs["condition"] == "task"), "layer"]
        layer_numbers = pd.Index(layers.unique().astype(int))
        runs_by_layer = layers.index.to_numpy().reshape(len(layer_numbers), -1)
        run_of_example = runs_by_layer[layer_numbers.get_indexer(self.example_layers(probe))]
        return np.asarray(run_of_example.T * self.test_size + np.arange(self.test_size))

    @property
    def label_columns(self) -> list[str]:
        """The columns of a regression's label. One that is not joint has its task's name."""
        return self.task.columns or [self.task.name]

    @property
    def gold_values(self) -> NDArray:
        """A regression's true values, as (examples, columns)."""
        return self.tables.values("gold")[: self.test_size].reshape(self.test_size, -1)

    def chosen_values(self, probe: str) -> NDArray:
        """Return a regression's predictions at the `example_layers`: (seeds, examples, columns)."""
        return np.atleast_3d(self.tables.values("predicted")[self.chosen_rows(probe)])

    def shared_rows(self, other: "Probed") -> NDArray:
        """Find the positions of its test examples that `other` has too.

        A model may have had to drop some examples, such as texts that were too long for it.
        """
        is_shared = np.isin(_example_ids(self.tables.examples), _example_ids(other.tables.examples))
        return np.flatnonzero(is_shared)

    def paired_curve(self, other: "Probed", probe: str) -> Curve:
        """Return `main_curve`, but measured only on the test examples that `other` has too."""
        rows = self.shared_rows(other)
        if len(rows) == self.test_size:
            return self.main_curve(probe)
        curves = score_task(
            self.task.kind, select_examples(self.tables, rows), self.bootstrap, [self.metric]
        )
        return curves[CurveKey(probe, "task", self.metric)]

    def twin_among(self, group: list["Probed"]) -> "Probed | None":
        """Find the results of the same model with random weights, if it was probed."""
        return next((other for other in group if other.is_twin_of(self)), None)

    def is_twin_of(self, other: "Probed") -> bool:
        """Say whether this is `other`'s model with random weights, probed in the same way."""
        dump = self.manifest.dump
        other_dump = other.manifest.dump
        return (
            dump.model.random_twin_of == other_dump.model.weights_sha256
            and self.task.view == other.task.view
            and self.layers == other.layers
            and dump.prompt == other_dump.prompt
        )


def _example_ids(examples: pd.DataFrame) -> NDArray:
    """Return what identifies each example across models. A tree has no row, but is a sentence."""
    return np.asarray(examples["row" if "row" in examples else "sentence"])


class _StoredTask(NamedTuple):
    """A task's results for one model, site and pooling, before they are read."""

    place: Place
    task: ProbedTask


def by_task(study: StudyResults, draws: int) -> Iterator[list[Probed]]:
    """Yield each task's results for all models, so that only one task is in memory at a time.

    Args:
        study: The results of every analysis.
        draws: The size of each task's bootstrap.

    Raises:
        InputError: If the models were not probed on the same data.
    """
    groups: dict[tuple[str, str, str], list[_StoredTask]] = defaultdict(list)
    for place, results in study[PROBE_RESULTS].items():
        for task in results.manifest.tasks:
            groups[place.corpus, place.unit, task.name].append(_StoredTask(place, task))
    for members in groups.values():
        yield _read_group(study, members, draws)


def _read_group(study: StudyResults, members: list[_StoredTask], draws: int) -> list[Probed]:
    """Read all the results of one task, and give them one bootstrap."""
    first_task = members[0].task
    if any(member.task.examples != first_task.examples for member in members):
        raise InputError(
            f"The models were probed on different {first_task.name} data. Run `dvc repro`."
        )

    results = study[PROBE_RESULTS]
    predictions = [Predictions.read(results[member.place], member.task.file) for member in members]
    bootstrap = Bootstrap.of([tables.examples for tables in predictions], draws)
    group = []
    for member, tables in zip(members, predictions, strict=True):
        manifest = results[member.place].manifest
        group.append(Probed(member.place, member.task, manifest, tables, bootstrap))
    return group
