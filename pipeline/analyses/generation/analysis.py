"""The params and stored results of generation and grading."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.analyses.base import Analysis, ResultFolders
from pipeline.analyses.generation.settings import GenerateSettings, GradeSettings
from pipeline.analyses.generation.stored import (
    ANSWER_RESULTS,
    GRADE_RESULTS,
    answer_corpus_folder,
    answers_folder,
    grades_folder,
)
from pipeline.analyses.references import keys_only_for_probes, speechless_model
from pipeline.errors import suggest
from pipeline.registry import user_function
from pipeline.store.params import Params
from pipeline.store.sources import answers_name
from pipeline.store.study_results import StudyResults

if TYPE_CHECKING:
    from pipeline.corpora.stored import CorpusInfo
    from pipeline.models.card import ModelCard

# The other keys of a corpus are about a file, and belong to the entry that reads the prompts.
_KEYS_OF_ANSWER_CORPORA = (
    "source label_columns regression classification positive test_only ordinary language".split()
)


class Generation(Analysis):
    """Under `generate` a model answers prompts. Each entry under `grade` labels those answers."""

    groups = {"generate": GenerateSettings, "grade": GradeSettings}

    def result_folders(self, params: Params) -> ResultFolders:
        return {
            ANSWER_RESULTS: {name: answers_folder(name) for name in params["generate"]},
            GRADE_RESULTS: {name: grades_folder(name) for name in params["generate"]},
        }

    def corpus_folders(self, params: Params) -> Iterable[Path]:
        return [answer_corpus_folder(name) for name in params["generate"]]

    def problems(self, params: Params) -> Iterator[str]:
        entries = params["generate"]
        for name, entry in entries.items():
            yield from speechless_model(params, f"generate.{name}.model", entry["model"])
            yield from keys_only_for_probes(f"generate.{name}", entry)
        for label, entry in params["grade"].items():
            key = f"grade.{label}"
            if entry.get("answers"):
                yield from _unknown_answers(params, f"{key}.answers", entry["answers"])
            elif not entries:
                yield f"{key}: there is no entry under `generate` to grade."
            elif entry.get("source") and len(entries) > 1:
                yield f"{key}.answers: say which of {', '.join(entries)} its file labels."
        for corpus, entry in params["corpora"].items():
            name = answers_name(entry)
            if name:
                yield from _unknown_answers(params, f"corpora.{corpus}.source", name)
                for key in sorted(set(entry).difference(_KEYS_OF_ANSWER_CORPORA)):
                    yield f"corpora.{corpus}.{key}: for answers, set it under generate.{name}."

    def user_code(self, params: Params) -> Mapping[str, Sequence[str]]:
        return {"grade": _values_of(params, "function")}

    def user_files(self, params: Params) -> Mapping[str, Sequence[str]]:
        return {"grade": _values_of(params, "source")}

    def import_user_code(self, params: Params) -> None:
        for name in _values_of(params, "function"):
            user_function(name)

    def model_cards(self, study: StudyResults) -> Mapping[str, "ModelCard"]:
        manifests = [results.manifest for results in study[ANSWER_RESULTS].values()]
        return {manifest.settings.model: manifest.model for manifest in manifests}

    def data_sources(self, study: StudyResults) -> Iterable[tuple[str, "CorpusInfo | None"]]:
        answered = study[ANSWER_RESULTS].items()
        return [(f"the prompts of {name}", results.manifest.corpus) for name, results in answered]

    def libraries(self, study: StudyResults) -> Iterable[Mapping[str, str]]:
        return [results.manifest.libraries for results in study[ANSWER_RESULTS].values()]


def _unknown_answers(params: Params, key: str, name: str) -> Iterator[str]:
    if name not in params["generate"]:
        yield f"{key}: no '{name}' under `generate`. {suggest(name, params['generate'])}"


def _values_of(params: Params, key: str) -> list[str]:
    """Lists the values of one key in the entries under `grade` that have it."""
    return [entry[key] for entry in params.get("grade", {}).values() if entry.get(key)]


ANALYSIS = Generation()
