"""The params and stored results of surprisal."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from pipeline.analyses.base import Analysis, ResultFolders
from pipeline.analyses.references import keys_only_for_probes, unrunnable_model
from pipeline.analyses.surprisal.settings import SurprisalSettings
from pipeline.analyses.surprisal.stored import SURPRISAL_RESULTS, surprisal_folder
from pipeline.store.params import Params
from pipeline.store.study_results import StudyResults

if TYPE_CHECKING:
    from pipeline.corpora.stored import CorpusInfo
    from pipeline.models.card import ModelCard


class Surprisal(Analysis):
    """Each entry under `surprisal` runs one model over suites, minimal pairs or a corpus."""

    groups = {"surprisal": SurprisalSettings}

    def result_folders(self, params: Params) -> ResultFolders:
        return {SURPRISAL_RESULTS: {name: surprisal_folder(name) for name in params["surprisal"]}}

    def problems(self, params: Params) -> Iterator[str]:
        for name, entry in params["surprisal"].items():
            yield from unrunnable_model(params, f"surprisal.{name}.model", entry["model"])
            yield from keys_only_for_probes(f"surprisal.{name}", entry)

    def run_names(self, params: Params) -> Iterable[str]:
        return list(params["surprisal"])

    def model_cards(self, study: StudyResults) -> Mapping[str, "ModelCard"]:
        manifests = [results.manifest for results in study[SURPRISAL_RESULTS].values()]
        return {manifest.settings.model: manifest.model for manifest in manifests}

    def data_sources(self, study: StudyResults) -> Iterable[tuple[str, "CorpusInfo | None"]]:
        return [
            (name, results.manifest.corpus) for name, results in study[SURPRISAL_RESULTS].items()
        ]

    def libraries(self, study: StudyResults) -> Iterable[Mapping[str, str]]:
        return [results.manifest.libraries for results in study[SURPRISAL_RESULTS].values()]


ANALYSIS = Surprisal()
