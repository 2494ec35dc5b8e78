"""The params and stored results of fine-tuning."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from pipeline.analyses.base import Analysis, PoolingUse, ResultFolders
from pipeline.analyses.finetuning.settings import FinetuneSettings, seed_warnings
from pipeline.analyses.finetuning.stored import TUNING_RESULTS, tuning_folder
from pipeline.analyses.references import keys_only_for_probes, unrunnable_model
from pipeline.store.params import Params, lineage
from pipeline.store.study_results import StudyResults

if TYPE_CHECKING:
    from pipeline.corpora.stored import CorpusInfo
    from pipeline.models.card import ModelCard


class Finetuning(Analysis):
    """Each entry under `finetune` trains a model, which then takes part like any other."""

    groups = {"finetune": FinetuneSettings}

    def result_folders(self, params: Params) -> ResultFolders:
        return {TUNING_RESULTS: {name: tuning_folder(name) for name in params["finetune"]}}

    def problems(self, params: Params) -> Iterator[str]:
        for name, entry in params["finetune"].items():
            if name in params["models"]:
                yield f"finetune.{name}: a model has that name."
            yield from unrunnable_model(params, f"finetune.{name}.base", entry["base"])
            bases = lineage(params["finetune"], name)
            if name in bases[1:]:
                yield (
                    f"finetune.{name}.base: the bases form a cycle, {' → '.join(bases)}. "
                    "One of them must be a name under `models`."
                )
            yield from keys_only_for_probes(f"finetune.{name}", entry)

    def pooling_uses(self, params: Params) -> Iterator[PoolingUse]:
        for name, entry in params["finetune"].items():
            if entry.get("pooling"):
                first_base = lineage(params["finetune"], name)[-1]
                yield PoolingUse(f"finetune.{name}", first_base, entry["pooling"])

    def warnings(self, params: Params) -> Iterator[str]:
        for name, entry in params["finetune"].items():
            for message in seed_warnings(entry.get("seeds")):
                yield f"finetune.{name}: {message}"

    def model_cards(self, study: StudyResults) -> Mapping[str, "ModelCard"]:
        return {name: results.manifest.model for name, results in study[TUNING_RESULTS].items()}

    def data_sources(self, study: StudyResults) -> Iterable[tuple[str, "CorpusInfo | None"]]:
        return [(name, results.manifest.corpus) for name, results in study[TUNING_RESULTS].items()]

    def libraries(self, study: StudyResults) -> Iterable[Mapping[str, str]]:
        return [results.manifest.libraries for results in study[TUNING_RESULTS].values()]


ANALYSIS = Finetuning()
