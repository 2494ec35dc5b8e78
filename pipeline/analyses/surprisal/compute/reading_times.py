"""Whether a model's surprisal helps to predict human reading times.

Two linear regressions predict each word's reading time. The baseline knows the word's position,
and the length, frequency, subwords and punctuation of the word and of the one before it. The full
regression adds the surprisal of both words. They are compared on held-out words.
"""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.corpora.labels import is_regression
from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError, suggest
from pipeline.stats.baselines.frequency import zipf_scale

_FOLDS = 10
_BLOCK_WORDS = 100
_MIN_WORDS = 50
_STOPS = frozenset(".!?…。！？؟।")
_RELATIVE_ROUNDING_ERROR = 1e-5


def read_reading_times(sentences: Sequence[Sentence], column: str) -> NDArray:
    """Return the reading time of every word of the sentences, or NaN where it has none."""
    cells = []
    for sentence in sentences:
        cells += sentence.column(column)
    if not any(cells):
        raise InputError(
            f"reading_time: no word has '{column}'. {suggest(column, sentences[0].columns)} "
            "See `label_columns`."
        )
    # With the column declared a regression, this call refuses any cell that is not a number.
    is_regression(column, filter(None, cells), [column], ())
    return np.array([float(cell or "nan") for cell in cells])


def reading_time_fit(words: pd.DataFrame, language: str | None) -> tuple[pd.DataFrame, float]:
    """Cross-validate the baseline and the full regression of reading time.

    Args:
        words: A `word_table` with each word's `reading_time` and its number of `subwords`.
        language: The language of the word frequencies, if it is known.

    Returns:
        A table with each word's held-out error and log-likelihood under both regressions, and the
        reading time per unit of surprisal. That is the sum of the coefficients of the word's and
        the previous word's surprisal, in a fit to all words.
    """
    features = _baseline_features(words, language)
    current = features.assign(surprisal=words["surprisal"])
    previous = current.groupby(words["sentence"]).shift().add_prefix("previous_")
    table = words[["sentence", "position", "reading_time"]].join([current, previous]).dropna()
    table["block"] = table.groupby(["sentence", table["position"] // _BLOCK_WORDS]).ngroup()
    fold_of_word = _assign_folds(table)

    times = table["reading_time"].to_numpy()
    predictors = table[["position", *features, *features.add_prefix("previous_")]]
    baseline = np.column_stack([np.ones(len(table)), np.log1p(table["position"]), predictors])
    surprisals = table[["surprisal", "previous_surprisal"]].to_numpy()
    full = np.column_stack([baseline, surprisals[:, _is_independent(surprisals, baseline)]])

    fit = table[["sentence", "position", "block", "reading_time"]].copy()
    for name, design in (("baseline", baseline), ("full", full)):
        errors, log_likelihoods = _cross_validate(design, times, fold_of_word)
        fit[f"{name}_error"] = errors
        fit[f"{name}_log_likelihood"] = log_likelihoods
    surprisal_coefficients = np.linalg.lstsq(full, times)[0][baseline.shape[1] :]
    return fit, float(surprisal_coefficients.sum())


def _assign_folds(table: pd.DataFrame) -> NDArray:
    """Give each word a fold. Whole texts stay together, or blocks of words if texts are few."""
    groups = table["sentence"] if table["sentence"].nunique() >= _FOLDS else table["block"]
    if len(table) < _MIN_WORDS or groups.nunique() < 2:
        raise InputError(f"{len(table)} words with a reading time are too few for a held-out fit.")
    return np.asarray(pd.factorize(groups)[0] % _FOLDS)


def _cross_validate(
    design: NDArray, times: NDArray, fold_of_word: NDArray
) -> tuple[NDArray, NDArray]:
    """Predict each fold by least squares on the others.

    Args:
        design: The predictors, as (words, predictors).
        times: The reading times, as (words,).
        fold_of_word: The fold in which each word is held out.

    Returns:
        Each word's error, and its Gaussian log-likelihood under the variance of the training
        residuals.
    """
    errors = np.empty(len(times))
    variances = np.empty(len(times))
    for fold in np.unique(fold_of_word):
        is_test = fold_of_word == fold
        coefficients = np.linalg.lstsq(design[~is_test], times[~is_test])[0]
        residuals = times - design @ coefficients
        errors[is_test] = residuals[is_test]
        variances[is_test] = residuals[~is_test].var()
    log_likelihoods = -(np.log(2 * np.pi * variances) + errors**2 / variances) / 2
    return errors, log_likelihoods


def _baseline_features(words: pd.DataFrame, language: str | None) -> pd.DataFrame:
    """Measure what slows a reader and also raises the surprisal of a model that knows nothing.

    A word's surprisal is a sum over its subwords, and attached punctuation is one more subword.
    """
    forms = words["word"]
    features = {
        "length": forms.str.len(),
        "frequency": forms.map(zipf_scale(language)),
        "subwords": words["subwords"],
        "punctuation": forms.map(_has_punctuation),
        "stop": forms.map(lambda form: not _STOPS.isdisjoint(form)),
    }
    return pd.DataFrame(features).astype(float)


def _has_punctuation(word: str) -> bool:
    """Look for punctuation at either end. A hyphen or apostrophe inside a word marks no pause."""
    return any(unicodedata.category(edge).startswith("P") for edge in word[:1] + word[-1:])


def _is_independent(columns: NDArray, baseline: NDArray) -> NDArray:
    """Tell for each column whether it is more than a linear combination of the baseline's.

    Any other column adds only rounding error, and its coefficient would be arbitrary.
    """
    residuals = columns - baseline @ np.linalg.lstsq(baseline, columns)[0]
    return np.asarray(residuals.std(0) > _RELATIVE_ROUNDING_ERROR * np.abs(columns).mean(0))
