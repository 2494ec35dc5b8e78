"""Draws one entry of `report.paper` from the scores that the stage `report` stored."""

from pipeline.analyses.registry import presenters
from pipeline.analyses.study import naming_keys, read_study
from pipeline.report.paper.entry import paper_entry
from pipeline.report.paper.settings import PaperSettings
from pipeline.report.stored import paper_files
from pipeline.runtime.stage import Stage, run
from pipeline.store.folder import fresh
from pipeline.store.scores import SCORES_FOLDER


def main(stage: Stage, name: str) -> None:
    """Writes the entry `name` as a PDF, an SVG and a LaTeX float."""
    settings = stage.settings(PaperSettings, f"report.paper.{name}")
    study = read_study(stage.params(*naming_keys()), stage.private)
    contents = paper_entry(name, settings, study, SCORES_FOLDER, presenters())
    for path in paper_files(name):
        fresh(path).write_bytes(contents[path.suffix])


if __name__ == "__main__":
    run("paper", main)
