"""Turns the results that params name into scores, intervals and paired tests."""

from pipeline.scoring.settings import ScoringSettings
from pipeline.scoring.stored import SCORES_FOLDER
from pipeline.scoring.study import score_study
from pipeline.stages.params import read_option
from pipeline.stages.results import study_results
from pipeline.stages.runner import Stage, run
from pipeline.store.results import RESULTS
from pipeline.store.written import prune


def main(stage: Stage) -> None:
    study = study_results(stage)
    prune(RESULTS, list(study.folders()))
    settings = ScoringSettings.parse(read_option("report.draws"), "report")
    score_study(study, settings.draws, SCORES_FOLDER)


if __name__ == "__main__":
    run("score", main)
