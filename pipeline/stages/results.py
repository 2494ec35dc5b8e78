"""The results that params name."""

from pipeline.scoring.results import StudyResults
from pipeline.stages.params import DATA_GROUPS, OPTIONAL_GROUPS, read_option
from pipeline.stages.runner import Stage


def study_results(stage: Stage) -> StudyResults:
    groups = [*map(stage.param, DATA_GROUPS), *map(read_option, OPTIONAL_GROUPS)]
    return StudyResults.read(stage.models_by_unit(), *groups)
