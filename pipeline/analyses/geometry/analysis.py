"""The params and stored results of geometry."""

from collections.abc import Iterator

from pipeline.analyses.base import Analysis, ResultFolders
from pipeline.analyses.geometry.settings import GeometrySettings
from pipeline.analyses.geometry.stored import GEOMETRY_RESULTS, geometry_folder
from pipeline.analyses.references import unknown_corpus, unknown_model
from pipeline.store.params import Params


class Geometry(Analysis):
    """Each entry under `geometry` is named after the corpus whose vectors it measures."""

    groups = {"geometry": GeometrySettings}

    def result_folders(self, params: Params) -> ResultFolders:
        return {GEOMETRY_RESULTS: {name: geometry_folder(name) for name in params["geometry"]}}

    def problems(self, params: Params) -> Iterator[str]:
        for corpus, entry in params["geometry"].items():
            yield from unknown_corpus(params, f"geometry.{corpus}", corpus)
            for model in GeometrySettings.parse(entry).models:
                if model != "all":
                    yield from unknown_model(params, f"geometry.{corpus}.models", model)


ANALYSIS = Geometry()
