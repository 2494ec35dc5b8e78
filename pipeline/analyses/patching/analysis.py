"""The params and stored results of patching."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from pipeline.analyses.base import Analysis, ResultFolders
from pipeline.analyses.patching.settings import PatchSettings
from pipeline.analyses.patching.stored import PATCHING_RESULTS, patching_folder
from pipeline.analyses.references import predicts_no_words, unknown_model
from pipeline.store.params import Params
from pipeline.store.study_results import StudyResults

if TYPE_CHECKING:
    from pipeline.corpora.stored import CorpusInfo
    from pipeline.models.card import ModelCard


class Patching(Analysis):
    """Each entry under `patch` patches one model between the prompts of one table."""

    groups = {"patch": PatchSettings}

    def result_folders(self, params: Params) -> ResultFolders:
        return {PATCHING_RESULTS: {name: patching_folder(name) for name in params["patch"]}}

    def problems(self, params: Params) -> Iterator[str]:
        for name, entry in params["patch"].items():
            model = entry["model"]
            yield from unknown_model(params, f"patch.{name}.model", model)
            if predicts_no_words(params, model):
                yield (
                    f"patch.{name}.model: '{model}' predicts no answers, as it is tuned, random or "
                    "given vectors."
                )

    def task_names(self, params: Params) -> Iterator[tuple[str, str]]:
        for name, entry in params["patch"].items():
            for task in PatchSettings.parse(entry).tasks:
                yield f"patch.{name}.tasks", task

    def run_names(self, params: Params) -> Iterable[str]:
        return list(params["patch"])

    def model_cards(self, study: StudyResults) -> Mapping[str, "ModelCard"]:
        manifests = [results.manifest for results in study[PATCHING_RESULTS].values()]
        return {manifest.settings.model: manifest.model for manifest in manifests}

    def data_sources(self, study: StudyResults) -> Iterable[tuple[str, "CorpusInfo | None"]]:
        patched = study[PATCHING_RESULTS].items()
        return [(f"the pairs of {name}", results.manifest.corpus) for name, results in patched]

    def libraries(self, study: StudyResults) -> Iterable[Mapping[str, str]]:
        return [results.manifest.libraries for results in study[PATCHING_RESULTS].values()]


ANALYSIS = Patching()
