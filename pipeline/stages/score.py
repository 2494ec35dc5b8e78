"""Turns the results that params name into scores, intervals and paired tests."""

from pipeline.scoring.settings import ScoringSettings
from pipeline.scoring.stored import SCORES_FOLDER
from pipeline.scoring.study import score_study
from pipeline.stages.results import study_results
from pipeline.stages.runner import Stage, run


def main(stage: Stage) -> None:
    study = study_results(stage)
    settings = ScoringSettings.parse({"draws": stage.param("report.draws")}, "report")
    score_study(study, settings.draws, SCORES_FOLDER)


if __name__ == "__main__":
    run("score", main)
