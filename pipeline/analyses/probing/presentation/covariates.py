"""Calls a corpus's covariates by their names. The tables of scores know them only as a whole."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.probing.stored import PROBE_RESULTS
from pipeline.corpora.stored import CONFIDENCE_PREFIX
from pipeline.report.wording import join_with_and
from pipeline.stats.conventions import ALONE, COVARIATES
from pipeline.store.study_results import StudyResults

# A finding or a legend names this many, and counts the rest. The methods name them all.
_MOST_NAMED = 4


def _covariates_by_corpus(study: StudyResults) -> dict[str, list[str]]:
    """Lists the user's covariates. A model's confidence in its answers is given apart from them."""
    names_by_corpus = {}
    for place, results in study[PROBE_RESULTS].items():
        corpus = results.manifest.corpus
        if corpus and results.manifest.tasks:
            names = [name for name in corpus.covariates if not name.startswith(CONFIDENCE_PREFIX)]
            if names:
                names_by_corpus[place.corpus] = names
    return names_by_corpus


def _phrase(names: list[str]) -> str:
    noun = "covariate" if len(names) == 1 else "covariates"
    return f"the {noun} {join_with_and(names)}"


def with_named_covariates(study: StudyResults, rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """Writes a phrase such as "the covariates age and length" wherever a column means them.

    Args:
        study: The results of every analysis.
        rows: Rows of a table of scores that has the column `corpus`.
        column: One of baselines or conditions. `condition_name` leaves the phrase as it is.
    """
    for corpus, names in _covariates_by_corpus(study).items():
        if len(names) > _MOST_NAMED:
            names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} more"]
        means_them = rows[column].isin([COVARIATES, ALONE + COVARIATES])
        conditions = rows[column].astype(object)
        conditions = conditions.mask(means_them & (rows["corpus"] == corpus), _phrase(names))
        rows = rows.assign(**{column: conditions})
    return rows


def covariate_methods(study: StudyResults) -> Iterator[str]:
    """Names all the covariates of each corpus that has any."""
    for corpus, names in _covariates_by_corpus(study).items():
        subject = "covariate of {} is" if len(names) == 1 else "covariates of {} are"
        yield f"The {subject.format(corpus)} {join_with_and(names)}."
