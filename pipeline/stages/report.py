"""Shows the scores as a page, with its tables and figures."""

from pipeline.report.build import build_report
from pipeline.report.settings import ReportSettings
from pipeline.report.stored import PAGE
from pipeline.scoring.stored import SCORES_FOLDER
from pipeline.stages.results import study_results
from pipeline.stages.runner import Stage, run


def main(stage: Stage) -> None:
    settings = stage.settings(ReportSettings, "report")
    study = study_results(stage)
    series = {
        name: (entry["series"], entry["step"])
        for name, entry in stage.param("models").items()
        if entry.get("series")
    }
    build_report(study, SCORES_FOLDER, series, settings, stage.kept)
    print(f"The report is {PAGE}")


if __name__ == "__main__":
    run("report", main)
