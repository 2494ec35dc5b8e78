"""The params and stored results of similarity."""

from collections.abc import Iterable, Mapping, Sequence

from pipeline.analyses.base import Analysis, PoolingUse, ResultFolders
from pipeline.analyses.similarity.registry import MEASURES
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.analyses.similarity.stored import SIMILARITY_RESULTS, similarity_folder
from pipeline.store.params import Params


class Similarity(Analysis):
    """The layers of all models are compared on each corpus, under the section `similarity`."""

    sections = {"similarity": SimilaritySettings}

    def result_folders(self, params: Params) -> ResultFolders:
        return {SIMILARITY_RESULTS: {name: similarity_folder(name) for name in params["corpora"]}}

    def user_code(self, params: Params) -> Mapping[str, Sequence[str]]:
        return {"similarity": _settings(params).measures}

    def import_user_code(self, params: Params) -> None:
        MEASURES.check_user_entries(_settings(params).measures)

    def pooling_uses(self, params: Params) -> Iterable[PoolingUse]:
        if not params["corpora"]:
            return ()
        pooling = _settings(params).pooling
        return [PoolingUse("similarity", model, pooling) for model in params["models"]]


def _settings(params: Params) -> SimilaritySettings:
    return SimilaritySettings.parse(params.get("similarity", {}))


ANALYSIS = Similarity()
