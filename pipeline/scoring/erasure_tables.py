"""What probes read before and after a concept is erased from the dump."""

from collections.abc import Iterator
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.evaluation.stored import Predictions
from pipeline.interventions.stored import BEFORE, ERASED, RANDOM, ConceptManifest
from pipeline.probes.stored import ProbedTask
from pipeline.scoring.bootstrap import Bootstrap, interval
from pipeline.scoring.chance import chance_level
from pipeline.scoring.curves import CurveKey, only, score_task
from pipeline.scoring.results import Place, StudyResults
from pipeline.scoring.significance import Scores, corrected, paired_tests
from pipeline.scoring.stored import MAIN_METRIC
from pipeline.store.results import Results


class Reading(NamedTuple):
    """`difference` is from the plain probe before; for the MLP, from the plain probe after."""

    concept: str
    model: str
    corpus: str
    erased: str
    task: str
    probe: str
    condition: str
    metric: str
    chance: float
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
        for name, concept in study.concepts.items()
        for task in concept.manifest.tasks
        for row in _task_rows(study, name, concept, task, draws)
    ]
    table = pd.DataFrame(rows, columns=Reading._fields)
    table["own"] = table["task"] == table["erased"]
    table = corrected(table, ["concept", "own", "probe", "condition"]).drop(columns="own")
    table.loc[table["condition"] == BEFORE, ["p", "q"]] = nan
    return _with_verdicts(table)


def _with_verdicts(table: pd.DataFrame) -> pd.DataFrame:
    """`readable` is for the erased task's plain probe before, and its MLP probe after.

    Each must beat chance, and the plain probe after erasure, which gives one answer to everything.
    """
    table["above_chance"] = table["ci_low"] > table["chance"]
    table["readable"] = False
    for _, own in table[table["task"] == table["erased"]].groupby("concept"):
        is_plain = own["probe"] == own["probe"].iloc[0]
        before, after = (own[is_plain & (own["condition"] == state)] for state in (BEFORE, ERASED))
        loses = (after["significant"] & (after["difference"] < 0)).to_numpy()
        table.loc[before.index, "readable"] = before["above_chance"] & loses
        mlp = own[~is_plain]
        gains = mlp["significant"] & (mlp["difference"] > 0)
        table.loc[mlp.index, "readable"] = mlp["above_chance"] & gains
    return table


def _task_rows(
    study: StudyResults, name: str, concept: Results[ConceptManifest], task: ProbedTask, draws: int
) -> Iterator[Reading]:
    manifest, settings = concept.manifest, concept.manifest.settings
    tables = {own: Predictions.read(concept, f"{task.file}_{own}") for own in (ERASED, RANDOM)}
    probed = study.probes[Place(settings.model, settings.corpus, manifest.dump.unit)]
    before = Predictions.read(probed, task.file)
    tested = before.examples["example"].isin(tables[ERASED].examples["example"])
    tables[BEFORE] = only(before, np.flatnonzero(tested))
    bootstrap, layers = Bootstrap.of([tables[ERASED].examples], draws), list(manifest.ranks)
    metric = task.metric or MAIN_METRIC[task.kind]
    scores: dict[tuple[str, str], Scores] = {}
    plain, *added = (str(probe) for probe in tables[ERASED].runs["probe"].unique())
    for condition in (BEFORE, ERASED, RANDOM):
        curves = score_task(task.kind, tables[condition], bootstrap, [metric])
        for probe in (plain, *added) if condition == ERASED else (plain,):
            scores[probe, condition] = curves[CurveKey(probe, "task", metric)].at(layers)
    gold = tables[ERASED].predictions["gold"][: len(tables[ERASED].examples)]
    subject = name, settings.model, settings.corpus, settings.task, task.name
    for (probe, condition), own in scores.items():
        other = scores[plain, BEFORE if probe == plain else ERASED]
        tests = [()] * len(layers) if condition == BEFORE else paired_tests(own, other, bootstrap)
        keys = (*subject, probe, condition, metric, chance_level(metric, gold))
        for layer, *score, test in zip(layers, *interval(own.draws), tests, strict=True):
            yield Reading(*keys, layer, manifest.ranks[layer], *score, *test)
