"""The params and stored results of erasure and interventions."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from pipeline.analyses.base import Analysis, ResultFolders
from pipeline.analyses.references import (
    keys_only_for_probes,
    predicts_no_words,
    unknown_corpus,
    unknown_model,
)
from pipeline.analyses.usage.settings import ConceptSettings, InterventionSettings
from pipeline.analyses.usage.stored import (
    CONCEPT_RESULTS,
    INTERVENTION_RESULTS,
    concept_folder,
    intervention_folder,
)
from pipeline.errors import suggest
from pipeline.store.params import Params
from pipeline.store.study_results import StudyResults

if TYPE_CHECKING:
    from pipeline.corpora.stored import CorpusInfo


class Usage(Analysis):
    """A concept is a task to erase from a dump. An intervention erases it in the running model."""

    groups = {"concepts": ConceptSettings, "interventions": InterventionSettings}

    def result_folders(self, params: Params) -> ResultFolders:
        interventions = {name: intervention_folder(name) for name in params["interventions"]}
        return {
            CONCEPT_RESULTS: {name: concept_folder(name) for name in params["concepts"]},
            INTERVENTION_RESULTS: interventions,
        }

    def problems(self, params: Params) -> Iterator[str]:
        concepts = params["concepts"]
        for name, entry in concepts.items():
            yield from unknown_model(params, f"concepts.{name}.model", entry["model"])
            yield from unknown_corpus(params, f"concepts.{name}.corpus", entry["corpus"])
        for name, entry in params["interventions"].items():
            yield from keys_only_for_probes(f"interventions.{name}", entry)
            key = f"interventions.{name}.concept"
            concept = entry["concept"]
            if concept not in concepts:
                yield f"{key}: no concept '{concept}'. {suggest(concept, concepts)}"
            elif predicts_no_words(params, concepts[concept]["model"]):
                yield (
                    f"{key}: '{concepts[concept]['model']}' is tuned, random or given vectors, and "
                    "predicts no words. Its concepts can be erased only from its dump."
                )

    def run_names(self, params: Params) -> Iterable[str]:
        return list(params["interventions"])

    def data_sources(self, study: StudyResults) -> Iterable[tuple[str, "CorpusInfo | None"]]:
        return [
            (name, results.manifest.corpus) for name, results in study[INTERVENTION_RESULTS].items()
        ]

    def libraries(self, study: StudyResults) -> Iterable[Mapping[str, str]]:
        return [results.manifest.libraries for results in study[INTERVENTION_RESULTS].values()]


ANALYSIS = Usage()
