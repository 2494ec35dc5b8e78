"""Scores the study's results, and shows them as a page with its tables and figures."""

from pipeline.analyses.registry import presenters
from pipeline.analyses.scoring import score_study
from pipeline.analyses.study import naming_keys, read_study
from pipeline.report.build import build_report
from pipeline.report.settings import ReportSettings
from pipeline.report.stored import PAGE
from pipeline.runtime.stage import Stage, run
from pipeline.store.scores import SCORES_FOLDER


def main(stage: Stage) -> None:
    settings = stage.settings(ReportSettings, "report")
    study = read_study(stage.params(*naming_keys()), stage.private)
    score_study(study, settings.draws, SCORES_FOLDER)
    build_report(study, SCORES_FOLDER, presenters(), settings, stage.cache)
    print(f"The report is {PAGE}")


if __name__ == "__main__":
    run("report", main)
