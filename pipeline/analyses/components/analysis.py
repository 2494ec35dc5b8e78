"""The params and stored results of the probes of heads and neurons."""

from collections.abc import Iterator

from pipeline.analyses.base import Analysis, ResultFolders
from pipeline.analyses.components.settings import ComponentSettings
from pipeline.analyses.components.stored import COMPONENT_RESULTS, components_folder
from pipeline.analyses.references import unknown_corpus, unknown_model
from pipeline.models.site_kinds import HEADS, NEURONS
from pipeline.schema import as_list
from pipeline.store.params import Params, lineage, models_by_unit


class Components(Analysis):
    """Each entry under `components` is named after the corpus whose tasks it probes."""

    groups = {"components": ComponentSettings}

    def result_folders(self, params: Params) -> ResultFolders:
        return {COMPONENT_RESULTS: {name: components_folder(name) for name in params["components"]}}

    def problems(self, params: Params) -> Iterator[str]:
        for corpus, entry in params["components"].items():
            key = f"components.{corpus}"
            yield from unknown_corpus(params, key, corpus)
            named = [name for name in ComponentSettings.parse(entry).models if name != "all"]
            for model in named:
                yield from unknown_model(params, f"{key}.models", model)
            models = [
                name for name in models_by_unit(params)["sentence"] if name in named or not named
            ]
            if models and not any(_dumps_components(params, model) for model in models):
                yield f"{key}: add `heads` or `neurons` to `embed.sites`, so that they are stored."

    def task_names(self, params: Params) -> Iterator[tuple[str, str]]:
        if params["words"]["models"]:
            # The tasks of words are not known here. The stage checks all names.
            return
        for corpus, entry in params["components"].items():
            for task in ComponentSettings.parse(entry).tasks:
                yield f"components.{corpus}.tasks", task


def _dumps_components(params: Params, model: str) -> bool:
    entry = params["models"].get(lineage(params["finetune"], model)[-1], {})
    sites = entry.get("sites") or params.get("embed", {}).get("sites")
    return not {HEADS, NEURONS}.isdisjoint(as_list(sites))


ANALYSIS = Components()
