"""Fits a concept's erasers from a dump, and probes what they leave."""

from pipeline.interventions.concept import Concept
from pipeline.interventions.settings import ConceptSettings
from pipeline.interventions.stored import WholeModel, concept_folder
from pipeline.models.stored import MODELS
from pipeline.probes.stored import PROBES, probes_folder
from pipeline.runtime.device import choose_device
from pipeline.stages.params import read_model_options
from pipeline.stages.runner import Stage, run
from pipeline.store.fingerprint import folder_digest
from pipeline.store.written import prune
from pipeline.vectors.stored import DUMPS, dump_folder


def main(stage: Stage, name: str) -> None:
    settings, models = stage.settings(ConceptSettings, f"concepts.{name}"), stage.models_by_unit()
    places = [(model, settings.corpus, unit) for unit, own in models.items() for model in own]
    for root, folder in ((DUMPS, dump_folder), (PROBES, probes_folder)):
        prune(root / settings.corpus, [folder(*place) for place in places])
    units = [unit for unit, own in models.items() if settings.model in own]
    concept = Concept(settings, units, choose_device(stage.runtime), stage.kept)
    precision = read_model_options(settings.model, "precision").get("precision", "float32")
    model = WholeModel(digest=folder_digest(MODELS / settings.model), precision=precision)
    concept.write(concept_folder(name), model, stage.name)


if __name__ == "__main__":
    run("erase", main)
