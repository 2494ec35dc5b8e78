"""Draws one entry of `report.paper`."""

from pipeline.report.paper.entry import paper_entry
from pipeline.report.paper.settings import PaperSettings
from pipeline.report.stored import paper_files
from pipeline.runtime.stage import Stage, run
from pipeline.stages.results import study_results
from pipeline.store.folder import fresh
from pipeline.store.scores import SCORES_FOLDER


def main(stage: Stage, name: str) -> None:
    settings = stage.settings(PaperSettings, f"report.paper.{name}")
    contents = paper_entry(name, settings, study_results(stage), SCORES_FOLDER)
    for path in paper_files(name):
        fresh(path).write_bytes(contents[path.suffix])


if __name__ == "__main__":
    run("paper", main)
