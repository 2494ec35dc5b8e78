"""erasure.csv: what probes read before and after a concept is erased from the stored vectors.

Each probe is tested against a reference, on the same rows. Where the question is whether a label
can be read at all, the reference is a constant answer. That holds for the erased task's linear
probe before erasure, for its fresh probe, and for its MLP probe. Where the question is what erasure
costs, the reference is the task's linear probe before erasure.
"""

from collections.abc import Iterator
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
from pipeline.stats.conventions import MAIN_METRIC
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.chance import chance_level
from pipeline.stats.inference.curves import CurveKey, score_task, select_examples
from pipeline.stats.inference.significance import Scores, Test, paired_tests, with_q_values
from pipeline.stats.stored import EVIDENCE, Predictions
from pipeline.store.params import Place
from pipeline.store.results import Results
from pipeline.store.study_results import StudyResults

_NO_TEST = Test(difference=nan, ci_low=nan, ci_high=nan, p=1.0)


class ErasureScore(NamedTuple):
    """The score of one probe, in one condition, at one layer."""

    concept: str
    model: str
    corpus: str
    erased: str
    """The task whose label was erased."""
    task: str
    """The task that was probed."""
    probe: str
    condition: str
    metric: str
    chance: float
    examples: int
    layer: int
    rank: int
    """How many directions the eraser removes."""
    value: float
    ci_low: float
    ci_high: float
    difference: float
    """The score less that of the reference, or NaN if the probe has none."""
    difference_low: float
    difference_high: float
    p: float


class _ScoredProbes:
    """The probes of one task in one condition, scored at a concept's layers."""

    def __init__(
        self, task: ProbedTask, tables: Predictions, layers: list[int], bootstrap: Bootstrap
    ) -> None:
        self.task = task
        self.tables = tables
        self.layers = layers
        self.bootstrap = bootstrap
        self.metric = task.metric or MAIN_METRIC[task.kind]
        self.gold = tables.predictions["gold"][: len(tables.examples)]
        self._curves = score_task(task.kind, tables, bootstrap, [self.metric])

    def scores(self, probe: str) -> Scores:
        """Gives the score of one kind of probe at each layer."""
        return self._curves[CurveKey(probe, "task", self.metric)].at_layers(self.layers)

    def constant_scores(self) -> Scores:
        """Scores answering the commonest class, or the mean, and repeats that for each layer."""
        examples, runs, predictions = self.tables
        answers = predictions[: len(examples)].copy()
        if self.task.kind == "regression":
            answers["predicted"] = self.gold.mean()
        else:
            commonest = self.gold.mode().iloc[0]
            classes = self.gold.cat.categories
            answers["predicted"] = pd.Categorical([commonest] * len(answers), classes)
        evidence_columns = [name for name in answers if name.startswith(EVIDENCE)]
        answers[evidence_columns] = 0.0

        # The constant answers take the place of the first run's, and so are found under its name.
        tables = Predictions(examples, runs[:1], answers)
        curves = score_task(self.task.kind, tables, self.bootstrap, [self.metric])
        curve = curves[CurveKey(runs["probe"].iloc[0], "task", self.metric)]
        return curve.layers.take([0] * len(self.layers))


class _Comparison(NamedTuple):
    """One kind of probe in one condition, with the scores that it is tested against."""

    probe: str
    condition: str
    scored: _ScoredProbes
    reference: Scores | None


def erasure_table(study: StudyResults, draws: int) -> pd.DataFrame:
    """Scores and tests every probe of every concept."""
    rows: list[ErasureScore] = []
    for name, concept in study[CONCEPT_RESULTS].items():
        for task in concept.manifest.tasks:
            for comparison in _comparisons(study, concept, task, draws):
                rows += _layer_scores(name, concept.manifest, comparison)
    table = _with_verdicts(_with_q_values(pd.DataFrame(rows, columns=ErasureScore._fields)))
    # Programs may read the other columns by position, so the size comes last.
    table["examples"] = table.pop("examples")
    return table


def _with_q_values(table: pd.DataFrame) -> pd.DataFrame:
    """Corrects the erased task's tests over layers, and the others' over tasks and layers."""
    table = table.assign(is_erased_task=table["task"] == table["erased"])
    table = with_q_values(table, ["concept", "is_erased_task", "probe", "condition"])
    is_untested = ~table["is_erased_task"] & (table["condition"] == BEFORE)
    table.loc[is_untested, ["p", "q"]] = nan
    return table.drop(columns="is_erased_task")


def _with_verdicts(table: pd.DataFrame) -> pd.DataFrame:
    """Calls the erased label `readable` where a probe beats both chance and a constant answer."""
    is_linear = table["probe"] == table.groupby("concept")["probe"].transform("first")
    is_against_constant = table["condition"].isin([BEFORE, FRESH]) | ~is_linear
    is_judged = (table["task"] == table["erased"]) & is_against_constant
    above_chance = table["ci_low"] > table["chance"]
    beats_reference = table["significant"] & (table["difference"] > 0)
    readable = is_judged & above_chance & beats_reference
    return table.assign(above_chance=above_chance, readable=readable)


def _comparisons(
    study: StudyResults, concept: Results[ConceptManifest], task: ProbedTask, draws: int
) -> Iterator[_Comparison]:
    """Pairs each probe of one task with its reference."""
    manifest = concept.manifest
    settings = manifest.settings
    layers = list(manifest.ranks)

    def read_condition(condition: str) -> Predictions:
        return Predictions.read(concept, f"{task.file}_{condition}")

    def score_with_new_bootstrap(tables: Predictions) -> _ScoredProbes:
        return _ScoredProbes(task, tables, layers, Bootstrap.of([tables.examples], draws))

    erased = score_with_new_bootstrap(read_condition(ERASED))
    linear, *added_probes = erased.tables.runs["probe"].unique()

    # Under folds, only the first is probed again. A paired test needs the same rows before erasure.
    probing = study[PROBE_RESULTS][Place(settings.model, settings.corpus, manifest.dump.unit)]
    unerased = Predictions.read(probing, task.file)
    is_retested = unerased.examples["example"].isin(erased.tables.examples["example"])
    retested = select_examples(unerased, np.flatnonzero(is_retested))
    before = _ScoredProbes(task, retested, layers, erased.bootstrap)

    is_erased_task = task.name == settings.task
    if is_erased_task:
        # All folds count here, so that this is the curve which the rest of the report shows.
        all_folds = before if is_retested.all() else score_with_new_bootstrap(unerased)
        yield _Comparison(linear, BEFORE, all_folds, all_folds.constant_scores())
    else:
        yield _Comparison(linear, BEFORE, before, None)
    yield _Comparison(linear, ERASED, erased, before.scores(linear))
    for probe in added_probes:
        yield _Comparison(probe, ERASED, erased, erased.constant_scores())
    if is_erased_task and manifest.has_fresh_probe:
        fresh = score_with_new_bootstrap(read_condition(FRESH))
        yield _Comparison(linear, FRESH, fresh, fresh.constant_scores())
    random = _ScoredProbes(task, read_condition(RANDOM), layers, erased.bootstrap)
    yield _Comparison(linear, RANDOM, random, before.scores(linear))


def _layer_scores(
    concept: str, manifest: ConceptManifest, comparison: _Comparison
) -> Iterator[ErasureScore]:
    """Runs one comparison, and gives its row at each layer."""
    scored = comparison.scored
    scores = scored.scores(comparison.probe)
    tests = [_NO_TEST] * len(scored.layers)
    if comparison.reference is not None:
        tests = list(paired_tests(scores, comparison.reference, scored.bootstrap))
    intervals = scores.intervals()
    chance = chance_level(scored.metric, scored.gold)
    for index, (layer, test) in enumerate(zip(scored.layers, tests, strict=True)):
        yield ErasureScore(
            concept=concept,
            model=manifest.settings.model,
            corpus=manifest.settings.corpus,
            erased=manifest.settings.task,
            task=scored.task.name,
            probe=comparison.probe,
            condition=comparison.condition,
            metric=scored.metric,
            chance=chance,
            examples=len(scored.gold),
            layer=layer,
            rank=manifest.ranks[layer],
            value=intervals.value[index],
            ci_low=intervals.low[index],
            ci_high=intervals.high[index],
            difference=test.difference,
            difference_low=test.ci_low,
            difference_high=test.ci_high,
            p=test.p,
        )
