"""One task as one model answered it, and the walk over all of them."""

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
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.chance import chance_level
from pipeline.stats.inference.curves import FURTHER_METRICS, Curve, CurveKey, only, score_task
from pipeline.stats.stored import Predictions
from pipeline.store.params import Place
from pipeline.store.scores import MAIN_METRIC
from pipeline.store.study_results import StudyResults


class Keys(NamedTuple):
    model: str
    corpus: str
    task: str
    unit: str
    site: str
    pooling: str
    protocol: str


@dataclass
class Probed:
    place: Place
    task: ProbedTask
    manifest: ProbeManifest
    tables: Predictions
    bootstrap: Bootstrap

    @property
    def keys(self) -> Keys:
        model, corpus, unit = self.place
        protocol = self.manifest.settings.protocol
        return Keys(model, corpus, self.task.name, unit, *self.task.view, protocol)

    @property
    def layers(self) -> list[int]:
        return self.manifest.dump.layers_at(self.task.site)

    @cached_property
    def curves(self) -> dict[CurveKey, Curve]:
        return score_task(self.task.kind, self.tables, self.bootstrap, FURTHER_METRICS)

    @property
    def metric(self) -> str:
        """The one that the task is judged by, in findings and comparisons."""
        return self.task.metric or MAIN_METRIC[self.task.kind]

    @property
    def probes(self) -> list[str]:
        """The plain probe comes first."""
        return list(dict.fromkeys(key.probe for key in self.curves if key.condition == "task"))

    @cached_property
    def below_chance_p(self) -> float:
        return below_chance_p(self.task.kind, self.tables, self.curves, self.bootstrap)

    def chance(self, metric: str) -> float:
        """What can be had without looking at the example."""
        examples, _, predictions = self.tables
        if chain := self.curves.get(CurveKey("structural", "chain", metric)):
            # Where the root is seldom first, any one word is a better guess than the chain's.
            words = [max(1, len(marks) - sum(marks)) for marks in examples["punctuation"]]
            return float(max(chain.draws[0, 0], np.mean(np.reciprocal(words, dtype=float))))
        return chance_level(metric, predictions["gold"][: len(examples)], self.task.chance or 0)

    def main_curve(self, probe: str) -> Curve:
        return self.curves[CurveKey(probe, "task", self.metric)]

    def paired_curve(self, other: "Probed", probe: str) -> Curve:
        """Its main curve on the test examples that `other` has too."""
        mine, theirs = (_example_ids(side.tables.examples) for side in (self, other))
        if (shared := np.isin(mine, theirs)).all():
            return self.main_curve(probe)
        tables = only(self.tables, np.flatnonzero(shared))
        curves = score_task(self.task.kind, tables, self.bootstrap, [self.metric])
        return curves[CurveKey(probe, "task", self.metric)]

    def shared_examples(self, other: "Probed") -> int:
        ids = [_example_ids(side.tables.examples) for side in (self, other)]
        return int(np.isin(ids[0], ids[1]).sum())

    def twin_among(self, group: list["Probed"]) -> "Probed | None":
        """The same model with random weights, if it was probed."""
        return next((other for other in group if other.is_twin_of(self)), None)

    def is_twin_of(self, other: "Probed") -> bool:
        mine, theirs = (
            (side.task.view, side.layers, side.manifest.dump.prompt) for side in (self, other)
        )
        twin_of = self.manifest.dump.model.random_twin_of
        return mine == theirs and twin_of == other.manifest.dump.model.weights_sha256


def _example_ids(examples: pd.DataFrame) -> NDArray:
    """What identifies an example across models, of which one may have dropped some."""
    return np.asarray(examples["row" if "row" in examples else "sentence"])


def by_task(study: StudyResults, draws: int) -> Iterator[list[Probed]]:
    """Each task's results for all models, under one bootstrap. Only one task is in memory."""
    groups: dict[tuple[str, str, str], list[tuple[Place, ProbedTask]]] = defaultdict(list)
    for place, results in study[PROBE_RESULTS].items():
        for task in results.manifest.tasks:
            groups[place.corpus, place.unit, task.name].append((place, task))
    for members in groups.values():
        _, first = members[0]
        if any(task.examples != first.examples for _, task in members):
            raise InputError(
                f"The models were probed on different {first.name} data. Run `dvc repro`."
            )
        tables = [
            Predictions.read(study[PROBE_RESULTS][place], task.file) for place, task in members
        ]
        bootstrap = Bootstrap.of([own.examples for own in tables], draws)
        yield [
            Probed(place, task, study[PROBE_RESULTS][place].manifest, own, bootstrap)
            for (place, task), own in zip(members, tables, strict=True)
        ]
