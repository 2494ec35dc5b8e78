"""Runs one model over SyntaxGym suites, minimal pairs, or a corpus word by word."""

from pathlib import Path

from pipeline.models.stored import MODELS
from pipeline.stages.params import read_model_options
from pipeline.stages.runner import Stage, run
from pipeline.store.results import write_results
from pipeline.surprisal.runs import SurprisalRun
from pipeline.surprisal.settings import SurprisalSettings
from pipeline.surprisal.stored import SURPRISAL_RESULTS, surprisal_folder


def main(stage: Stage, name: str) -> None:
    settings = stage.settings(SurprisalSettings, f"surprisal.{name}")
    source = stage.watch(Path(settings.source))
    precision = read_model_options(settings.model, "precision").get("precision", "float32")
    work = SurprisalRun(MODELS / settings.model, settings, precision, stage.runtime, stage.name)
    manifest, tables = work.over(source)
    write_results(surprisal_folder(name), SURPRISAL_RESULTS, manifest, tables)


if __name__ == "__main__":
    run("surprisal", main)
