"""Turns the results that params name into scores, intervals and paired tests."""

from pipeline.scoring.results import StudyResults
from pipeline.scoring.settings import ScoringSettings
from pipeline.scoring.stored import SCORES_FOLDER
from pipeline.scoring.study import score_study
from pipeline.stages.params import DATA_GROUPS, OPTIONAL_GROUPS, read_option
from pipeline.stages.runner import Stage, run
from pipeline.store.results import RESULTS
from pipeline.store.written import prune


def main(stage: Stage) -> None:
    groups = [*map(stage.param, DATA_GROUPS), *map(read_option, OPTIONAL_GROUPS)]
    study = StudyResults.read(stage.models_by_unit(), *groups)
    prune(RESULTS, list(study.folders()))
    settings = ScoringSettings.parse(read_option("report.draws"), "report")
    score_study(study, settings.draws, SCORES_FOLDER)


if __name__ == "__main__":
    run("score", main)
