"""A table of words with their values, and the fit of those values to reading times."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError
from pipeline.stats.baselines.frequency import zipf_scale

FOLDS = 10
_BLOCK_WORDS = 100
_MIN_WORDS = 50
_STOPS = frozenset(".!?…。！？؟।")
_ROUNDING = 1e-5


def as_written(sentence: Sentence) -> Sentence:
    """With surface tokens as its words: a reader sees `du`, not `de le`."""
    if not sentence.fused:
        return sentence
    kept = [
        (slot, span[0])
        for slot, span in zip(sentence.token_slots(), sentence.spans, strict=True)
        if slot
    ]
    return Sentence(
        sentence.text, [slot for slot, _ in kept], [(at, at + len(slot)) for slot, at in kept]
    )


def word_table(sentences: Sequence[Sentence], values: Sequence[NDArray]) -> pd.DataFrame:
    rows = [
        (number, position, word, value)
        for number, (sentence, row) in enumerate(zip(sentences, values, strict=True))
        for position, (word, value) in enumerate(zip(sentence.words, row, strict=True))
    ]
    return pd.DataFrame(rows, columns=["sentence", "position", "word", "surprisal"])


def reading_time_fit(words: pd.DataFrame, language: str | None) -> tuple[pd.DataFrame, float]:
    """Held-out errors of two linear models of reading time, and the time per unit of surprisal.

    The baseline knows the word's position, and `_features` of it and of the one before. The full
    model adds the surprisal of both. Whole texts are held out, where there are enough of them.

    Args:
        words: A `word_table` with each word's `reading_time` and its number of `subwords`.
        language: That of the word frequencies, if any.
    """
    features = _features(words, language)
    current = features.assign(surprisal=words["surprisal"])
    previous = current.groupby(words["sentence"]).shift().add_prefix("previous_")
    table = words[["sentence", "position", "reading_time"]].join([current, previous]).dropna()
    table["block"] = table.groupby(["sentence", table["position"] // _BLOCK_WORDS]).ngroup()
    texts = table["sentence"] if table["sentence"].nunique() >= FOLDS else table["block"]
    if len(table) < _MIN_WORDS or texts.nunique() < 2:
        raise InputError(f"{len(table)} words with a reading time are too few for a held-out fit.")
    fold = pd.factorize(texts)[0] % FOLDS

    times = table["reading_time"].to_numpy()
    known = table[["position", *features, *features.add_prefix("previous_")]]
    baseline = np.column_stack([np.ones(len(table)), np.log1p(table["position"]), known])
    surprisals = table[["surprisal", "previous_surprisal"]].to_numpy()
    full = np.column_stack([baseline, surprisals[:, _adds_something(surprisals, baseline)]])
    fit = table[["sentence", "position", "block", "reading_time"]].copy()
    for name, x in (("baseline", baseline), ("full", full)):
        errors, variances = np.empty(len(table)), np.empty(len(table))
        for held in (fold == number for number in np.unique(fold)):
            residuals = times - x @ np.linalg.lstsq(x[~held], times[~held])[0]
            errors[held], variances[held] = residuals[held], residuals[~held].var()
        fit[f"{name}_error"] = errors
        fit[f"{name}_log_likelihood"] = -(np.log(2 * np.pi * variances) + errors**2 / variances) / 2
    slopes = np.linalg.lstsq(full, times)[0][baseline.shape[1] :]
    return fit, float(slopes.sum())


def _features(words: pd.DataFrame, language: str | None) -> pd.DataFrame:
    """What slows a reader and raises any model's surprisal, even if the model knows nothing.

    A word's surprisal is a sum over its subwords, and a mark attached to it is one more of them.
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
    """At either end. A hyphen or an apostrophe inside a word marks no pause."""
    return any(unicodedata.category(edge).startswith("P") for edge in word[:1] + word[-1:])


def _adds_something(columns: NDArray, baseline: NDArray) -> NDArray:
    """Whether the baseline leaves more of each column than rounding, whose slope is arbitrary."""
    residuals = columns - baseline @ np.linalg.lstsq(baseline, columns)[0]
    return np.asarray(residuals.std(0) > _ROUNDING * np.abs(columns).mean(0))
