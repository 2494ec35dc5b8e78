"""The length, frequency and position of words, as features for the `length_frequency` baseline.

They are the usual predictors of reading times and of ratings of difficulty.
"""

from collections import Counter
from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.stats.baselines.analysers import tokens
from pipeline.stats.baselines.frequency import zipf_scale
from pipeline.stats.baselines.typography import shape


def word_features(table: pd.DataFrame, language: str | None) -> NDArray:
    """Describe each example's word and its position, as an array (examples, features).

    The word before it is described too, because the difficulty of a word spills over to the next.
    """
    frequencies = _frequency_lookup(Counter(table["form"].str.lower()), language)
    position = table["position"].to_numpy()
    sentence_length = table["sentence_length"].to_numpy()
    is_first = position == 0
    is_last = position == sentence_length - 1
    columns = [position, np.log1p(position), position / sentence_length, is_first, is_last]
    for words in (table["form"], table["before"]):
        lengths = words.str.len().to_numpy()
        word_frequencies = np.array([frequencies(word) for word in words])
        shapes = words.map(cache(shape))
        is_capitalised = shapes.str.startswith("A")
        has_punctuation = shapes.str.contains("[^Aa0]")
        columns += [lengths, np.log1p(lengths), word_frequencies, is_capitalised, has_punctuation]
    return np.column_stack(columns)


def sentence_features(table: pd.DataFrame, language: str | None) -> NDArray:
    """Describe each example's text, as an array (examples, features).

    The features are the number of words and its logarithm, and the sum and the mean of the words'
    lengths and frequencies.
    """
    word_counts: Counter[str] = Counter()
    for text in table["text"]:
        word_counts.update(tokens(text))
    frequencies = _frequency_lookup(word_counts, language)

    rows = []
    for text in table["text"]:
        words = tokens(text) or [""]
        # The column of ones adds up to the number of words.
        per_word = np.array([(1, len(word), *frequencies(word)) for word in words])
        sums = per_word.sum(0)
        means = per_word[:, 1:].mean(0)
        rows.append([np.log(len(words)), *sums, *means])
    return np.array(rows)


def _frequency_lookup(
    word_counts: Counter[str], language: str | None
) -> Callable[[str], tuple[float, float]]:
    """Make a function from a word to its log frequency in the language, and in the examples.

    The second serves where no language is named.
    """
    zipf = zipf_scale(language)

    @cache
    def frequencies(word: str) -> tuple[float, float]:
        return zipf(word), np.log1p(word_counts[word.lower()])

    return frequencies
