"""Fits a concept's erasers from a dump, and probes what they leave."""

from pipeline.analyses.usage.compute.concept import Concept
from pipeline.analyses.usage.settings import ConceptSettings
from pipeline.analyses.usage.stored import WholeModel, concept_folder
from pipeline.models.stored import MODELS, model_digest
from pipeline.runtime.device import choose_device
from pipeline.runtime.stage import Stage, run
from pipeline.store.params import read_model_options


def main(stage: Stage, name: str) -> None:
    """Compute and store the results of the entry `concepts.<name>`."""
    settings = stage.settings(ConceptSettings, f"concepts.{name}")
    units = [unit for unit, models in stage.models_by_unit().items() if settings.model in models]
    concept = Concept(settings, units, choose_device(stage.runtime), stage.cache)
    precision = read_model_options(settings.model, "precision").get("precision", "float32")
    model = WholeModel(digest=model_digest(MODELS / settings.model), precision=precision)
    concept.write(concept_folder(name), model, stage.name)


if __name__ == "__main__":
    run("erase", main)
