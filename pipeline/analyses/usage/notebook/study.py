"""The usage part of `open_study`: the erasers that a study fitted."""

from pipeline.analyses.usage.compute.eraser import Eraser
from pipeline.analyses.usage.compute.layer_tools import LayerTools, chosen_layers
from pipeline.analyses.usage.stored import CONCEPT_RESULTS, concept_folder
from pipeline.errors import InputError, suggest
from pipeline.notebook.study import StudyFolder


class UsageStudy(StudyFolder):
    """Reads the results of a study's `concepts`."""

    def eraser(self, concept: str, layer: int) -> Eraser:
        """Loads the eraser of an entry under `concepts`, at one of that entry's layers."""
        concepts = self.params["concepts"]
        if concept not in concepts:
            raise InputError(f"The study has no concept '{concept}'. {suggest(concept, concepts)}")
        folder = self._locate(concept_folder(concept))
        manifest = CONCEPT_RESULTS.read(folder)
        (layer,) = chosen_layers(list(manifest.ranks), (layer,), f"the concept '{concept}'")
        return LayerTools.load(folder, manifest, layer).eraser
