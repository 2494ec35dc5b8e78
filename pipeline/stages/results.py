"""The results that params name."""

from dataclasses import replace

from pipeline.runtime.stage import Stage
from pipeline.store.study_results import StudyResults

_GROUPS = ("corpora", "finetune", "surprisal", "transfer", "concepts", "interventions")


def study_results(stage: Stage) -> StudyResults:
    study = StudyResults.read(stage.models_by_unit(), *map(stage.param, _GROUPS))
    return replace(study, private=stage.private)
