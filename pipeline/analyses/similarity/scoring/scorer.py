"""Gathers the similarities of all corpora, and warns where a few neurons may decide them.

A similarity has no interval or test. Its noise floor is a row of the same table.
"""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.base import Scorer
from pipeline.analyses.similarity.stored import (
    FEW_NEURONS,
    SIMILARITY_RESULTS,
    Dominated,
    SimilarityRow,
)
from pipeline.errors import describe_layers
from pipeline.models.site_kinds import RESIDUAL
from pipeline.stats.inference.cautions import Doubt, warnings_table
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_COLUMNS = ["corpus", *SimilarityRow._fields]


class SimilarityScorer(Scorer):
    """Gives the table `similarity`, and similarity's rows of `warnings`."""

    def tables(self, study: StudyResults, draws: int) -> Tables:
        return {
            "similarity": _similarity_table(study),
            "warnings": warnings_table(_dominance_warnings(study)),
        }


def _similarity_table(study: StudyResults) -> pd.DataFrame:
    """Joins the corpora's tables, with a first column that names the corpus."""
    tables = []
    for corpus, results in study[SIMILARITY_RESULTS].items():
        tables.append(results.table("similarity").assign(corpus=corpus))
    if not tables:
        return pd.DataFrame(columns=_COLUMNS)
    return pd.concat(tables, ignore_index=True)[_COLUMNS]


def _dominance_warnings(study: StudyResults) -> Iterator[Doubt]:
    """Warns of layers that a few neurons dominate, if the study has only raw measures."""
    for corpus, results in study[SIMILARITY_RESULTS].items():
        if results.manifest.settings.standardise:
            # The report then shows the standardised form first, and names these layers beside it.
            continue
        for dominated in results.manifest.dominated:
            yield Doubt("few neurons", corpus, dominated.model, None, _dominance_message(dominated))


def _dominance_message(dominated: Dominated) -> str:
    site = "" if dominated.site == RESIDUAL else f" of the {dominated.site} output"
    return (
        f"{FEW_NEURONS} neurons hold up to {dominated.share:.0%} of the variance of the "
        f"{dominated.unit} vectors{site}, at {describe_layers(dominated.layers)}, and may "
        "decide the "
        "raw similarities. Set `similarity.standardise: true`."
    )


SCORER = SimilarityScorer()
