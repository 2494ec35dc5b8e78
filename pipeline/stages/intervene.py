"""Erases a concept, or steers by it, inside the forward pass, and measures a behaviour."""

from pathlib import Path

from pipeline.interventions.runs import intervene
from pipeline.interventions.settings import InterventionSettings
from pipeline.interventions.stored import intervention_folder
from pipeline.stages.runner import Stage, run


def main(stage: Stage, name: str) -> None:
    settings = stage.settings(InterventionSettings, f"interventions.{name}")
    source, folder = stage.watch(Path(settings.source)), intervention_folder(name)
    intervene(settings, source, folder, stage.runtime, stage.kept, stage.name)


if __name__ == "__main__":
    run("intervene", main)
