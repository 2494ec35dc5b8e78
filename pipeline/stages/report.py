"""Shows the scores as a page, with its tables and figures."""

from pipeline.report.build import build_report
from pipeline.report.settings import ReportSettings
from pipeline.report.stored import PAGE
from pipeline.runtime.stage import Stage, run
from pipeline.stages.results import study_results
from pipeline.store.scores import SCORES_FOLDER


def main(stage: Stage) -> None:
    settings = stage.settings(ReportSettings, "report")
    study = study_results(stage)
    series = {
        name: (entry["series"], entry["step"])
        for name, entry in stage.param("models").items()
        if entry.get("series")
    }
    build_report(study, SCORES_FOLDER, series, settings, stage.cache)
    print(f"The report is {PAGE}")


if __name__ == "__main__":
    run("report", main)
