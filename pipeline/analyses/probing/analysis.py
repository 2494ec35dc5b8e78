"""The params and stored results of probing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from pipeline.analyses.base import Analysis, ResultFolders
from pipeline.analyses.probing.registry import KINDS
from pipeline.analyses.probing.settings import TOKEN_KINDS, ProbeSettings
from pipeline.analyses.probing.stored import PROBE_RESULTS, probes_folder
from pipeline.corpora.settings import CorpusSettings
from pipeline.errors import InputError
from pipeline.schema import as_list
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
        return {PROBE_RESULTS: {place: probes_folder(*place) for place in dump_places(params)}}

    def required_keys(self, params: Params) -> Iterable[str]:
        if not look_up(params, "words.models"):
            return ()
        return ("words.kinds", "probe.metric", "probe.fpr", "probe.beyond_layer", "probe.keep")

    def problems(self, params: Params) -> Iterator[str]:
        try:
            ProbeSettings.parse({"kinds": WordSettings.parse(params["words"]).kinds}, "words")
            KINDS.distinct(_kinds(params))
        except InputError as error:
            yield str(error)
        yield from _token_probes_without_tokens(params)

    def user_code(self, params: Params) -> Mapping[str, Sequence[str]]:
        return {"probe": _kinds(params)}

    def import_user_code(self, params: Params) -> None:
        KINDS.check_user_entries(_kinds(params))

    def task_names(self, params: Params) -> Iterable[tuple[str, str]]:
        settings = ProbeSettings.parse(params.get("probe", {}))
        return [("probe.tasks", name) for name in settings.tasks]

    def reads_tokens(self, params: Params) -> bool:
        return any(kind in TOKEN_KINDS for kind in as_list(look_up(params, "probe.kinds")))

    def model_cards(self, study: StudyResults) -> Mapping[str, "ModelCard"]:
        probed = study[PROBE_RESULTS]
        return {place.model: results.manifest.dump.model for place, results in probed.items()}

    def data_sources(self, study: StudyResults) -> Iterable[tuple[str, "CorpusInfo | None"]]:
        probed = study[PROBE_RESULTS]
        return [(place.corpus, results.manifest.corpus) for place, results in probed.items()]

    def libraries(self, study: StudyResults) -> Iterable[Mapping[str, str]]:
        return [results.manifest.dump.libraries for results in study[PROBE_RESULTS].values()]


def _kinds(params: Params) -> tuple[str, ...]:
    """Lists the further kinds of probe that the params ask for, on sentences or on words."""
    for_sentences = ProbeSettings.parse(params.get("probe", {})).kinds
    for_words = WordSettings.parse(params["words"]).kinds
    return (*for_sentences, *for_words)


def _token_probes_without_tokens(params: Params) -> Iterator[str]:
    """Finds each place where a token probe would be given one vector for each example."""
    for kind in WordSettings.parse(params["words"]).kinds:
        if kind in TOKEN_KINDS:
            yield f"words.kinds: {kind} reads the tokens of a whole text. Name it in `probe.kinds`."
    kinds = ProbeSettings.parse(params.get("probe", {})).kinds
    token_kinds = [kind for kind in kinds if kind in TOKEN_KINDS]
    if not token_kinds:
        return
    kind = token_kinds[0]
    for name, entry in params["models"].items():
        if entry.get("rows"):
            yield f"probe.kinds: {kind} reads each token's vector, and '{name}' has pooled ones."
    for name, entry in params["corpora"].items():
        if CorpusSettings.parse(entry).target_column:
            yield f"probe.kinds: {kind} reads whole texts, and '{name}' has a `target_column`."


ANALYSIS = Probing()
