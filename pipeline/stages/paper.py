"""Draws one entry of `report.paper`."""

from pipeline.paper.entry import paper_entry
from pipeline.paper.settings import PaperSettings
from pipeline.report.stored import paper_files
from pipeline.scoring.stored import SCORES_FOLDER
from pipeline.stages.results import study_results
from pipeline.stages.runner import Stage, run
from pipeline.store.folder import fresh


def main(stage: Stage, name: str) -> None:
    settings = stage.settings(PaperSettings, f"report.paper.{name}")
    contents = paper_entry(name, settings, study_results(stage), SCORES_FOLDER)
    for path in paper_files(name):
        fresh(path).write_bytes(contents[path.suffix])


if __name__ == "__main__":
    run("paper", main)
