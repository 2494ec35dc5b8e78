"""Measures the geometry of every layer on one corpus."""

from pipeline.analyses.geometry.compute.layers import write_geometry
from pipeline.analyses.geometry.settings import GeometrySettings
from pipeline.runtime.stage import Stage, run


def main(stage: Stage, corpus: str) -> None:
    settings = stage.settings(GeometrySettings, f"geometry.{corpus}")
    models = stage.models_by_unit()
    if not settings.words:
        del models["word"]
    if "all" not in settings.models:
        for unit, names in models.items():
            models[unit] = [name for name in names if name in settings.models]
    write_geometry(corpus, models, settings, stage.cache)


if __name__ == "__main__":
    run("geometry", main)
