"""The effect of each intervention on behaviour, and where that parts from what probes read."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.usage.scoring.erasure_tables import erasure_table
from pipeline.analyses.usage.stored import (
    BEFORE,
    CONCEPT_RESULTS,
    ERASE,
    INTERVENTION_RESULTS,
    REAL,
    InterventionManifest,
)
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.cautions import Doubt
from pipeline.stats.inference.excess import excess_over_controls
from pipeline.stats.inference.intervals import percentile_interval
from pipeline.stats.inference.significance import Scores, corrected, paired_tests
from pipeline.store.results import Results
from pipeline.store.scores import LOSS, Tables
from pipeline.store.study_results import StudyResults

_USAGE = "intervention concept model task behaviour layer".split()


class Effect(NamedTuple):
    """`change` is from the unaltered model, and `excess` is that less the controls' mean."""

    intervention: str
    concept: str
    model: str
    task: str
    behaviour: str
    metric: str
    items: int
    action: str
    layer: int
    strength: float
    unaltered: float
    value: float
    change: float
    change_low: float
    change_high: float
    random: float
    random_low: float
    random_high: float
    excess: float
    excess_low: float
    excess_high: float
    p: float
    toward: str | None
    """The class that a positive strength steers toward."""


def usage_tables(study: StudyResults, draws: int) -> Tables:
    rows = [
        row
        for name, results in study[INTERVENTION_RESULTS].items()
        for row in _effects(study, name, results, draws)
    ]
    effects = corrected(pd.DataFrame(rows, columns=Effect._fields), ["intervention", "action"])
    # Programs may read the earlier columns by position.
    effects = effects[[*effects.columns.drop("toward"), "toward"]]
    erasure = erasure_table(study, draws)
    return {
        "erasure": erasure,
        "interventions": effects,
        "usage": _usage(erasure, effects),
        "warnings": pd.DataFrame(list(_doubts(study)), columns=Doubt._fields),
    }


def _effects(
    study: StudyResults, name: str, results: Results[InterventionManifest], draws: int
) -> Iterator[Effect]:
    manifest, items, variants = results.manifest, results.table("items"), results.table("variants")
    values = results.table("values")["value"].to_numpy().reshape(len(variants), -1)
    scored = np.flatnonzero(items["weight"])
    values, items = values[:, scored], items.iloc[scored]
    bootstrap = Bootstrap(scored, draws, groups=items["group"].to_numpy())
    means = bootstrap.ratio(values, items["weight"].to_numpy(), scored)
    changes = means - means[:, :1]
    counts = manifest.behaviour != "words"
    scores = Scores(means, means[0, :, None], bootstrap.totals(values, scored) if counts else None)
    concept = study[CONCEPT_RESULTS][manifest.settings.concept].manifest.settings
    subject = name, manifest.settings.concept, concept.model, concept.task, manifest.behaviour
    for key, own in variants[1:].groupby(["action", "layer", "strength"]):
        (real,), controls = own.index[own["draw"] == REAL], own.index[own["draw"] != REAL]
        (change,) = paired_tests(scores.take([real]), scores.take([0]), bootstrap)
        excess = excess_over_controls(changes[:, real], changes[:, controls], bootstrap, counts)
        # It must differ from no change and from the controls, and to the same side.
        p = max(change.p, excess.p) if change.difference * excess.difference > 0 else 1.0
        of_controls = changes[:, controls].mean(1, keepdims=True)
        random = np.concatenate(percentile_interval(of_controls, bootstrap.drawn))
        measured = "accuracy" if counts else LOSS, len(items), *key, *means[0, [0, real]]
        toward = None if key[0] == ERASE else manifest.toward
        yield Effect._make((*subject, *measured, *change[:3], *random, *excess[:3], p, toward))


def _usage(erasure: pd.DataFrame, effects: pd.DataFrame) -> pd.DataFrame:
    """A concept is used where it is decodable, and erasing it harms."""
    before = erasure[(erasure["task"] == erasure["erased"]) & (erasure["condition"] == BEFORE)]
    read = before.set_index(["concept", "layer"])[["metric", "value", "chance", "readable"]]
    erased = effects[effects["action"] == ERASE]
    harms = (erased["change"] > 0) == (erased["metric"] == LOSS)
    table = erased[_USAGE].join(
        read.rename(columns={"readable": "decodable"}), on=["concept", "layer"]
    )
    table = table.assign(**erased[["change", "excess"]], harms=erased["significant"] & harms)
    # As in the table of interventions, `metric` is that of `change` and `excess`.
    metrics = {"probe_metric": table["metric"], "metric": erased["metric"]}
    return table.assign(used=table["decodable"] & table["harms"], **metrics)


def _doubts(study: StudyResults) -> Iterator[Doubt]:
    for name, concept in study[CONCEPT_RESULTS].items():
        model = concept.manifest.settings.model
        yield from (Doubt("erasure", name, model, None, own) for own in concept.manifest.warnings)
    for name, results in study[INTERVENTION_RESULTS].items():
        model = study[CONCEPT_RESULTS][results.manifest.settings.concept].manifest.settings.model
        yield from (
            Doubt("intervention", name, model, None, own) for own in results.manifest.warnings
        )
