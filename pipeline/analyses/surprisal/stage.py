"""Runs one model over SyntaxGym suites, minimal pairs, or a corpus word by word."""

from pathlib import Path

from pipeline.analyses.surprisal.compute.runs import SurprisalRun
from pipeline.analyses.surprisal.settings import SurprisalSettings
from pipeline.analyses.surprisal.stored import SURPRISAL_RESULTS, surprisal_folder
from pipeline.models.stored import MODELS
from pipeline.runtime.stage import Stage, run
from pipeline.store.params import read_model_options
from pipeline.store.results import write_results


def main(stage: Stage, name: str) -> None:
    """Compute and store the results of the entry `surprisal.<name>`."""
    settings = stage.settings(SurprisalSettings, f"surprisal.{name}")
    source = stage.watch(Path(settings.source))
    precision = read_model_options(settings.model, "precision").get("precision", "float32")
    model_folder = MODELS / settings.model
    surprisal_run = SurprisalRun(model_folder, settings, precision, stage.runtime, stage.name)
    results = surprisal_run.compute(source)
    write_results(surprisal_folder(name), SURPRISAL_RESULTS, results.manifest, results.tables)


if __name__ == "__main__":
    run("surprisal", main)
