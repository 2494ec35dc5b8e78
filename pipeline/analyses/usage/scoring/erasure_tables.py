"""What probes read before and after a concept is erased from the dump."""

from collections.abc import Iterable, Iterator
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.probing.stored import PROBE_RESULTS, ProbedTask
from pipeline.analyses.usage.stored import (
    BEFORE,
    CONCEPT_RESULTS,
    ERASED,
    FRESH,
    RANDOM,
    ConceptManifest,
)
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.chance import chance_level
from pipeline.stats.inference.curves import CurveKey, only, score_task
from pipeline.stats.inference.significance import Scores, corrected, paired_tests
from pipeline.stats.stored import EVIDENCE, Predictions
from pipeline.store.params import Place
from pipeline.store.results import Results
from pipeline.store.scores import MAIN_METRIC
from pipeline.store.study_results import StudyResults


class Reading(NamedTuple):
    """One probe's score at one layer.

    `difference` is from the plain probe before erasure, on the same rows. For the erased task's
    probe before, its fresh probe and its MLP probe, it is from one constant answer instead.
    """

    concept: str
    model: str
    corpus: str
    erased: str
    task: str
    probe: str
    condition: str
    metric: str
    chance: float
    examples: int
    layer: int
    rank: int
    value: float
    ci_low: float
    ci_high: float
    difference: float = nan
    difference_low: float = nan
    difference_high: float = nan
    p: float = 1.0


def erasure_table(study: StudyResults, draws: int) -> pd.DataFrame:
    rows = [
        row
        for name, concept in study[CONCEPT_RESULTS].items()
        for task in concept.manifest.tasks
        for row in _task_rows(study, name, concept, task, draws)
    ]
    table = pd.DataFrame(rows, columns=Reading._fields)
    table["own"] = table["task"] == table["erased"]
    table = corrected(table, ["concept", "own", "probe", "condition"]).drop(columns="own")
    is_other_task = table["task"] != table["erased"]
    table.loc[is_other_task & (table["condition"] == BEFORE), ["p", "q"]] = nan
    table = _with_verdicts(table)
    # Programs may read the earlier columns by position.
    return table[[*table.columns.drop("examples"), "examples"]]


def _with_verdicts(table: pd.DataFrame) -> pd.DataFrame:
    """A probe of the erased task is `readable` if it beats chance, and a constant answer too."""
    above_chance = table["ci_low"] > table["chance"]
    gains = table["significant"] & (table["difference"] > 0)
    is_plain = table["probe"] == table.groupby("concept")["probe"].transform("first")
    is_against_constant = table["condition"].isin([BEFORE, FRESH]) | ~is_plain
    is_judged = (table["task"] == table["erased"]) & is_against_constant
    return table.assign(above_chance=above_chance, readable=is_judged & above_chance & gains)


class _Scored:
    """The probes of some predictions, at a concept's layers."""

    def __init__(
        self, task: ProbedTask, tables: Predictions, layers: list[int], bootstrap: Bootstrap
    ) -> None:
        self.task, self.tables, self.layers, self.bootstrap = task, tables, layers, bootstrap
        self.metric = task.metric or MAIN_METRIC[task.kind]
        self.gold = tables.predictions["gold"][: len(tables.examples)]
        self._curves = score_task(task.kind, tables, bootstrap, [self.metric])

    def scores(self, probe: str) -> Scores:
        return self._curves[CurveKey(probe, "task", self.metric)].at(self.layers)

    def constant(self) -> Scores:
        """Of answering the commonest class or the mean, repeated for each layer."""
        examples, runs, predictions = self.tables
        answers = predictions[: len(examples)].copy()
        if self.task.kind == "regression":
            answers["predicted"] = self.gold.mean()
        else:
            commonest = self.gold.mode().iloc[0]
            answers["predicted"] = pd.Categorical(
                [commonest] * len(answers), self.gold.cat.categories
            )
        answers[[name for name in answers if name.startswith(EVIDENCE)]] = 0.0
        tables = Predictions(examples, runs[:1], answers)
        curves = score_task(self.task.kind, tables, self.bootstrap, [self.metric])
        key = CurveKey(runs["probe"].iloc[0], "task", self.metric)
        return curves[key].layers.take([0] * len(self.layers))


class _Comparison(NamedTuple):
    probe: str
    condition: str
    scored: _Scored
    reference: Scores | None


def _task_rows(
    study: StudyResults, name: str, concept: Results[ConceptManifest], task: ProbedTask, draws: int
) -> Iterator[Reading]:
    manifest, settings = concept.manifest, concept.manifest.settings
    subject = name, settings.model, settings.corpus, settings.task, task.name
    for probe, condition, scored, reference in _comparisons(study, concept, task, draws):
        scores = scored.scores(probe)
        tests: Iterable[tuple[float, ...]] = [()] * len(scored.layers)
        if reference is not None:
            tests = paired_tests(scores, reference, scored.bootstrap)
        chance = chance_level(scored.metric, scored.gold)
        keys = (*subject, probe, condition, scored.metric, chance, len(scored.gold))
        for layer, *score, test in zip(scored.layers, *scores.intervals(), tests, strict=True):
            yield Reading(*keys, layer, manifest.ranks[layer], *score, *test)


def _comparisons(
    study: StudyResults, concept: Results[ConceptManifest], task: ProbedTask, draws: int
) -> Iterator[_Comparison]:
    """Each probe of a task, with what it is tested against."""
    manifest, settings = concept.manifest, concept.manifest.settings
    layers = list(manifest.ranks)

    def scored_alone(tables: Predictions) -> _Scored:
        return _Scored(task, tables, layers, Bootstrap.of([tables.examples], draws))

    def stored(condition: str) -> Predictions:
        return Predictions.read(concept, f"{task.file}_{condition}")

    erased = scored_alone(stored(ERASED))
    plain, *added = erased.tables.runs["probe"].unique()
    probed = study[PROBE_RESULTS][Place(settings.model, settings.corpus, manifest.dump.unit)]
    unerased = Predictions.read(probed, task.file)
    is_tested = unerased.examples["example"].isin(erased.tables.examples["example"])
    before = _Scored(task, only(unerased, np.flatnonzero(is_tested)), layers, erased.bootstrap)
    is_erased_task = task.name == settings.task
    if is_erased_task:
        # All folds count here, so that this is the curve which the rest of the report shows.
        whole = before if is_tested.all() else scored_alone(unerased)
        yield _Comparison(plain, BEFORE, whole, whole.constant())
    else:
        yield _Comparison(plain, BEFORE, before, None)
    yield _Comparison(plain, ERASED, erased, before.scores(plain))
    for probe in added:
        yield _Comparison(probe, ERASED, erased, erased.constant())
    if is_erased_task and manifest.has_fresh_probe:
        fresh = scored_alone(stored(FRESH))
        yield _Comparison(plain, FRESH, fresh, fresh.constant())
    random = _Scored(task, stored(RANDOM), layers, erased.bootstrap)
    yield _Comparison(plain, RANDOM, random, before.scores(plain))
