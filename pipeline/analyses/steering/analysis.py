"""The params and stored results of steering."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from pipeline.analyses.base import Analysis, ResultFolders
from pipeline.analyses.references import keys_only_for_probes, speechless_model, unknown_corpus
from pipeline.analyses.steering.settings import SteerSettings
from pipeline.analyses.steering.stored import STEERING_RESULTS, steering_folder
from pipeline.registry import user_function
from pipeline.store.params import Params
from pipeline.store.study_results import StudyResults

if TYPE_CHECKING:
    from pipeline.corpora.stored import CorpusInfo


class Steering(Analysis):
    """Each entry under `steer` takes a direction from a corpus, and tries it on some prompts."""

    groups = {"steer": SteerSettings}

    def result_folders(self, params: Params) -> ResultFolders:
        return {STEERING_RESULTS: {name: steering_folder(name) for name in params["steer"]}}

    def problems(self, params: Params) -> Iterator[str]:
        for name, entry in params["steer"].items():
            yield from speechless_model(params, f"steer.{name}.model", entry["model"])
            yield from unknown_corpus(params, f"steer.{name}.corpus", entry["corpus"])
            yield from keys_only_for_probes(f"steer.{name}", entry)

    def user_code(self, params: Params) -> Mapping[str, Sequence[str]]:
        return {"steer": _functions(params)}

    def user_files(self, params: Params) -> Mapping[str, Sequence[str]]:
        return {"steer": [entry.neutral for entry in _entries(params) if entry.neutral]}

    def import_user_code(self, params: Params) -> None:
        for name in _functions(params):
            user_function(name)

    def data_sources(self, study: StudyResults) -> Iterable[tuple[str, "CorpusInfo | None"]]:
        steered = study[STEERING_RESULTS].items()
        return [(f"the prompts of {name}", results.manifest.corpus) for name, results in steered]

    def libraries(self, study: StudyResults) -> Iterable[Mapping[str, str]]:
        return [results.manifest.libraries for results in study[STEERING_RESULTS].values()]


def _entries(params: Params) -> list[SteerSettings]:
    return [SteerSettings.parse(entry) for entry in params.get("steer", {}).values()]


def _functions(params: Params) -> list[str]:
    return [entry.behaviour.function for entry in _entries(params) if entry.behaviour.function]


ANALYSIS = Steering()
