"""The table of similarities, and the warning that a few neurons may decide them."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.base import Scorer
from pipeline.analyses.similarity.stored import (
    FEW_NEURONS,
    SIMILARITY_RESULTS,
    Dominated,
    SimilarityRow,
)
from pipeline.errors import layers_named
from pipeline.models.site_kinds import RESIDUAL
from pipeline.stats.inference.cautions import Doubt, warnings_table
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults


class SimilarityScorer(Scorer):
    def tables(self, study: StudyResults, draws: int) -> Tables:
        return {"similarity": _similarity_table(study), "warnings": warnings_table(_doubts(study))}


def _similarity_table(study: StudyResults) -> pd.DataFrame:
    columns = ["corpus", *SimilarityRow._fields]
    parts = [
        results.table("similarity").assign(corpus=corpus)
        for corpus, results in study[SIMILARITY_RESULTS].items()
    ]
    return pd.concat(parts, ignore_index=True)[columns] if parts else pd.DataFrame(columns=columns)


def _doubts(study: StudyResults) -> Iterator[Doubt]:
    for corpus, compared in study[SIMILARITY_RESULTS].items():
        if compared.manifest.settings.standardise:
            # The report then shows that form first, and names these layers beside the raw one.
            continue
        for found in compared.manifest.dominated:
            yield Doubt("few neurons", corpus, found.model, None, _dominated(found))


def _dominated(found: Dominated) -> str:
    site = "" if found.site == RESIDUAL else f" of the {found.site} output"
    return (
        f"{FEW_NEURONS} neurons hold up to {found.share:.0%} of the variance of the {found.unit} "
        f"vectors{site}, at {layers_named(found.layers)}, and may decide the raw "
        "similarities. Set `similarity.standardise: true`."
    )


SCORER = SimilarityScorer()
