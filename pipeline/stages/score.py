"""Turns the results that params name into scores, intervals and paired tests."""

from pipeline.analyses.study import score_study
from pipeline.report.scoring_settings import ScoringSettings
from pipeline.runtime.stage import Stage, run
from pipeline.stages.results import study_results
from pipeline.store.scores import SCORES_FOLDER


def main(stage: Stage) -> None:
    study = study_results(stage)
    settings = ScoringSettings.parse({"draws": stage.param("report.draws")}, "report")
    score_study(study, settings.draws, SCORES_FOLDER)


if __name__ == "__main__":
    run("score", main)
