"""The params and stored results of probing."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from pipeline.analyses.base import Analysis, ResultFolders
from pipeline.analyses.probing.projection.stored import PROJECTION_RESULTS, projection_folder
from pipeline.analyses.probing.registry import KINDS
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.probing.stored import PROBE_RESULTS, probes_folder
from pipeline.errors import suggest
from pipeline.store.params import Params, dump_places, look_up
from pipeline.store.study_results import StudyResults
from pipeline.tasks.settings import WordSettings

if TYPE_CHECKING:
    from pipeline.corpora.stored import CorpusInfo
    from pipeline.models.card import ModelCard


class Probing(Analysis):
    """Every dump is probed for every task of its corpus, under the section `probe`."""

    sections = {"probe": ProbeSettings}

    def result_folders(self, params: Params) -> ResultFolders:
        places = dump_places(params)
        return {
            PROBE_RESULTS: {place: probes_folder(*place) for place in places},
            PROJECTION_RESULTS: {name: projection_folder(name) for name in params["corpora"]},
        }

    def required_keys(self, params: Params) -> Iterable[str]:
        if not look_up(params, "words.models"):
            return ()
        return ("words.kinds", "probe.metric", "probe.beyond_layer", "probe.keep")

    def problems(self, params: Params) -> Iterator[str]:
        for name in WordSettings.parse(params["words"]).kinds:
            if name not in KINDS:
                yield f"words.kinds: no probe '{name}'. {suggest(name, KINDS)}"

    def task_names(self, params: Params) -> Iterable[tuple[str, str]]:
        settings = ProbeSettings.parse(params.get("probe", {}))
        return [("probe.tasks", name) for name in settings.tasks]

    def model_cards(self, study: StudyResults) -> Mapping[str, "ModelCard"]:
        probed = study[PROBE_RESULTS]
        return {place.model: results.manifest.dump.model for place, results in probed.items()}

    def data_sources(self, study: StudyResults) -> Iterable[tuple[str, "CorpusInfo | None"]]:
        probed = study[PROBE_RESULTS]
        return [(place.corpus, results.manifest.corpus) for place, results in probed.items()]

    def libraries(self, study: StudyResults) -> Iterable[Mapping[str, str]]:
        return [results.manifest.dump.libraries for results in study[PROBE_RESULTS].values()]


ANALYSIS = Probing()
