"""Erases a concept, or steers by it, inside the forward pass, and measures a behaviour."""

from pathlib import Path

from pipeline.analyses.usage.compute.runs import intervene
from pipeline.analyses.usage.settings import InterventionSettings
from pipeline.analyses.usage.stored import intervention_folder
from pipeline.runtime.stage import Stage, run


def main(stage: Stage, name: str) -> None:
    """Compute and store the results of the entry `interventions.<name>`."""
    settings = stage.settings(InterventionSettings, f"interventions.{name}")
    source = stage.watch(Path(settings.source))
    folder = intervention_folder(name)
    intervene(settings, source, folder, stage.runtime, stage.cache, stage.name)


if __name__ == "__main__":
    run("intervene", main)
