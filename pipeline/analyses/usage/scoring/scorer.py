"""The entry point through which the report scores erasure and interventions."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.base import Scorer
from pipeline.analyses.usage.scoring.effects import effects_table
from pipeline.analyses.usage.scoring.erasure import erasure_table
from pipeline.analyses.usage.stored import BEFORE, CONCEPT_RESULTS, ERASE, INTERVENTION_RESULTS
from pipeline.stats.conventions import LOSS
from pipeline.stats.inference.cautions import Doubt, warnings_table
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_USAGE_KEYS = ["intervention", "concept", "model", "task", "behaviour", "layer"]


class UsageScorer(Scorer):
    """Scores what probes read after erasure and what the model does, and joins the two."""

    def tables(self, study: StudyResults, draws: int) -> Tables:
        effects = effects_table(study, draws)
        erasure = erasure_table(study, draws)
        return {
            "erasure": erasure,
            "interventions": effects,
            "usage": _usage_table(erasure, effects),
            "warnings": warnings_table(_doubts(study)),
        }


def _usage_table(erasure: pd.DataFrame, effects: pd.DataFrame) -> pd.DataFrame:
    """Judges a concept to be used at a layer if it is decodable there, and erasing it harms.

    Returns:
        A row for each intervention that erases, and each layer. `value`, `chance` and `examples`
        are the probe's, in `probe_metric`. `change` and `excess` are the erasure's, in `metric`.
    """
    is_before = (erasure["task"] == erasure["erased"]) & (erasure["condition"] == BEFORE)
    erasures = effects[effects["action"] == ERASE]
    probes = erasure[is_before].set_index(["concept", "layer"])
    probes = erasures[["concept", "layer"]].join(probes, on=["concept", "layer"])

    # Behaviour is worse if the loss rises, or if the accuracy falls.
    is_worse = (erasures["change"] > 0) == (erasures["metric"] == LOSS)
    harms = erasures["significant"] & is_worse
    return erasures[_USAGE_KEYS].assign(
        metric=erasures["metric"],
        value=probes["value"],
        chance=probes["chance"],
        decodable=probes["readable"],
        change=erasures["change"],
        excess=erasures["excess"],
        harms=harms,
        used=probes["readable"] & harms,
        probe_metric=probes["metric"],
        examples=probes["examples"],
    )


def _doubts(study: StudyResults) -> Iterator[Doubt]:
    """Gives the warnings of both stages. The name of the entry stands in the column `corpus`."""
    concepts = study[CONCEPT_RESULTS]
    for name, concept in concepts.items():
        for message in concept.manifest.warnings:
            yield Doubt("erasure", name, concept.manifest.settings.model, None, message)
    for name, intervention in study[INTERVENTION_RESULTS].items():
        model = concepts[intervention.manifest.settings.concept].manifest.settings.model
        for message in intervention.manifest.warnings:
            yield Doubt("intervention", name, model, None, message)


SCORER = UsageScorer()
