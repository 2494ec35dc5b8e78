"""Decides which baselines a task gets, and runs them.

A baseline predicts the labels from cues that can be read off the examples without a model. A
probe's score says something about the model only as far as it exceeds theirs.

| Kind       | Baseline           | Cues                                                      |
|------------|--------------------|-----------------------------------------------------------|
| `majority` | `majority`, `mean` | None                                                      |
| `length`   | `length`           | The example's length                                      |
| `lexical`  | `word_identity`    | The word that the example points at                       |
|            | `bag_of_words`     | The words of the text                                     |
|            | `second_text`      | The words and bigrams of a pair's second text             |
|            | `word_overlap`     | Which words the two texts of a pair share                 |
| `surface`  | `surface`          | Spelling, neighbouring words and typography               |
|            | `between_entities` | The words between two entities                            |
|            | `length_frequency` | The length and frequency of words, for numeric labels     |
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.stats.baselines import analysers
from pipeline.stats.baselines.length_baseline import by_length
from pipeline.stats.baselines.numeric_cues import sentence_features, word_features
from pipeline.stats.baselines.rounds import Round
from pipeline.stats.baselines.simple import by_lookup, by_numbers, majority
from pipeline.stats.baselines.term_baseline import Terms, by_terms
from pipeline.stats.baselines.typography import typography
from pipeline.stats.splitting.splits import Splits

# A baseline's name, and the kinds of term that it sees.
_TermBaseline = tuple[str, list[Terms]]


def baseline_answers(
    table: pd.DataFrame,
    kinds: Collection[str],
    language: str | None,
    labels: NDArray,
    rounds: Sequence[Splits[NDArray]],
    classes: Sequence[str] | None,
    metric: str = "accuracy",
) -> Iterator[tuple[str, NDArray]]:
    """Fit each baseline that suits the examples, and yield its name and its outputs.

    Args:
        table: A row for each example, with `text`, `length` and perhaps `group`. Examples that
            point at words have those as `form`, and the columns of `WordPlace`. Targets also have
            their text as `context`, and two ranges have the words `between` them. The texts of a
            pair are joined by a tab in `text`, and the latter is also in `second`.
        kinds: The kinds of baseline, as in `probe.baselines`.
        language: The language of the word frequencies, or None to go without.
        labels: Each example's class number or value. A joint label is (examples, columns), and
            each of its columns gets a fit of its own.
        rounds: The rows of each round.
        classes: The names of the classes, or None if the labels are values.
        metric: The task's metric, for which the baselines are tuned.

    Yields:
        A name, and the outputs on the test rows of one round after another. Their shape is
        (rows, classes), or for values that of the labels.
    """
    if labels.ndim == 2:
        by_column = [
            dict(baseline_answers(table, kinds, language, column, rounds, None, metric))
            for column in labels.T
        ]
        for name in by_column[0]:
            yield name, np.column_stack([outputs[name] for outputs in by_column])
        return

    class_count = len(classes) if classes else None
    groups = table["group"].to_numpy() if "group" in table else np.arange(len(table))
    tasks = [Round.from_splits(rows, groups, labels, class_count, metric) for rows in rounds]
    points_at_words = "form" in table

    def in_each_round(baseline: Callable[[Round], NDArray]) -> NDArray:
        return np.concatenate([baseline(task) for task in tasks])

    if "majority" in kinds:
        name = "majority" if classes else "mean"
        yield name, in_each_round(majority)
    if "length" in kinds:
        yield "length", in_each_round(partial(by_length, table["length"].to_numpy()))
    if "lexical" in kinds:
        if points_at_words:
            yield "word_identity", in_each_round(partial(by_lookup, table["form"].to_numpy()))
        for name, terms in _lexical_baselines(table):
            yield name, by_terms(terms, tasks)
    if "surface" in kinds:
        surface_baselines = _word_surface_baselines if points_at_words else _text_surface_baselines
        for name, terms in surface_baselines(table):
            yield name, by_terms(terms, tasks)
        if not classes:
            numeric_features = word_features if points_at_words else sentence_features
            features = numeric_features(table, language)
            yield "length_frequency", in_each_round(partial(by_numbers, features))


def _lexical_baselines(table: pd.DataFrame) -> Iterator[_TermBaseline]:
    """Yield the baselines that see a text's words. A word without a `context` gets none."""
    if "form" not in table:
        texts = table["text"].tolist()
    elif "context" in table:
        texts = table["context"].tolist()
    else:
        return
    yield "bag_of_words", [Terms(analysers.tokens, texts)]
    if "second" in table:
        yield "second_text", [Terms(analysers.words_and_bigrams, table["second"].tolist())]
        overlap = [
            Terms(analysers.overlap_levels, texts, try_alone=True),
            Terms(analysers.unshared_words, texts),
        ]
        yield "word_overlap", overlap


def _text_surface_baselines(table: pd.DataFrame) -> Iterator[_TermBaseline]:
    """Yield the surface baselines for examples that are whole texts."""
    texts = table["text"].tolist()
    surface = [
        Terms(analysers.word_endings, texts, min_rows=2, try_alone=True),
        Terms(analysers.opening_words, texts, min_rows=2),
        Terms(analysers.cased_words_and_bigrams, texts, min_rows=2),
        Terms(typography, texts, min_rows=2, try_alone=True, try_without=True),
    ]
    yield "surface", surface
    if all(analysers.marks_two_entities(text) for text in texts):
        yield "between_entities", [Terms(analysers.between_marked_entities, texts)]


def _word_surface_baselines(table: pd.DataFrame) -> Iterator[_TermBaseline]:
    """Yield the surface baselines for examples that point at words."""
    windows = (table["before"] + "\n" + table["form"] + "\n" + table["after"]).tolist()
    # The words of a sentence follow one another, so a cache of one text saves most of the work.
    cached_typography = lru_cache(maxsize=1)(typography)
    sentences = _surrounding_sentences(table)
    surface = [
        Terms(analysers.spelling, windows, min_rows=2, try_alone=True),
        Terms(analysers.neighbours, windows, min_rows=2),
        Terms(cached_typography, sentences, min_rows=2, try_alone=True, try_without=True),
    ]
    yield "surface", surface
    if "between" in table:
        yield "between_entities", [Terms(analysers.words_and_bigrams, table["between"].tolist())]


def _surrounding_sentences(table: pd.DataFrame) -> list[str]:
    """Return the text around each example that points at words.

    A target has its `context`. Otherwise the text is pieced together from the examples of the same
    sentence, with the word before the first of them and the word after the last.
    """
    if "context" in table:
        return list(table["context"])
    # A sentence starts where the position stops rising, or where the text's digest changes.
    starts = np.flatnonzero(np.diff(table["position"], prepend=np.inf) <= 0)
    if "digest" in table:
        starts = np.union1d(starts, np.flatnonzero(table["digest"].diff() != 0))
    words = table["form"].tolist()
    words_before = table["before"].tolist()
    words_after = table["after"].tolist()
    sentences = []
    for start, end in pairwise([*starts, len(words)]):
        text = " ".join([words_before[start], *words[start:end], words_after[end - 1]]).strip()
        sentences += [text] * (end - start)
    return sentences
