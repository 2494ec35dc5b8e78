"""A table of words with their values, and the fit of those values to reading times."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError
from pipeline.evaluation.frequency import zipf_scale

FOLDS = 10
_BLOCK_WORDS = 100
_MIN_WORDS = 50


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
    """Held-out errors of two linear models of `reading_time`, and the time per unit of surprisal.

    The baseline knows the word's position, and the length and frequency of it and of the one
    before. The full model adds the surprisal of both. Whole texts are held out, where there are
    enough of them.
    """
    frequency = words["word"].map(zipf_scale(language))
    own = pd.DataFrame(
        {"length": words["word"].str.len(), "frequency": frequency, "surprisal": words["surprisal"]}
    )
    table = (
        words.drop(columns="surprisal")
        .join(own)
        .join(own.groupby(words["sentence"]).shift().add_prefix("previous_"))
        .dropna()
    )
    table["block"] = table.groupby(["sentence", table["position"] // _BLOCK_WORDS]).ngroup()
    texts = table["sentence"] if table["sentence"].nunique() >= FOLDS else table["block"]
    if len(table) < _MIN_WORDS or texts.nunique() < 2:
        raise InputError(f"{len(table)} words with a reading time are too few for a held-out fit.")
    fold = pd.factorize(texts)[0] % FOLDS

    times = table["reading_time"].to_numpy()
    table["log_position"] = np.log1p(table["position"])
    baseline = "position log_position length frequency previous_length previous_frequency".split()
    fit = table[["sentence", "position", "block", "reading_time"]].copy()
    for name, columns in (
        ("baseline", baseline),
        ("full", [*baseline, "surprisal", "previous_surprisal"]),
    ):
        x = np.column_stack([np.ones(len(table)), table[columns]])
        errors, variances = np.empty(len(table)), np.empty(len(table))
        for held in (fold == number for number in np.unique(fold)):
            residuals = times - x @ np.linalg.lstsq(x[~held], times[~held])[0]
            errors[held], variances[held] = residuals[held], residuals[~held].var()
        fit[f"{name}_error"] = errors
        fit[f"{name}_log_likelihood"] = -(np.log(2 * np.pi * variances) + errors**2 / variances) / 2
    return fit, float(np.linalg.lstsq(x, times)[0][-2:].sum())
