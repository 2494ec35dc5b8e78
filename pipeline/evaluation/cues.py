"""What can be read off the examples without a model, and which baselines that gives."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.evaluation import baselines
from pipeline.evaluation.frequency import zipf_scale
from pipeline.evaluation.splits import Splits

# From the labels, the rows and the number of classes, to the outputs on the test rows.
_Baseline = Callable[[NDArray, Splits[NDArray], int | None], NDArray]
_TOKEN = re.compile(r"\w+|[^\w\s]")
_MARK = re.compile(r"</?(e[12])>")
_LONGEST_ENDING = 3


def baseline_answers(
    table: pd.DataFrame,
    kinds: Collection[str],
    language: str | None,
    labels: NDArray,
    rounds: Sequence[Splits[NDArray]],
    classes: Sequence[str] | None,
    metric: str = "accuracy",
) -> Iterator[tuple[str, NDArray]]:
    """Each baseline's name, and its outputs on all test rows. `kinds` are `probe.baselines`.

    `table` has `length` and `text`. Examples that point at words have those as `form`, and the
    columns of `WordPlace`; targets have their `context`, and two ranges the words `between`. A
    pair's texts are joined by a tab, and the latter is also `second`.
    """
    count = len(classes) if classes else None
    for name, baseline in _baselines(table, kinds, not classes, language, metric):
        yield name, np.concatenate([baseline(labels, rows, count) for rows in rounds])


def _baselines(
    table: pd.DataFrame, kinds: Collection[str], numeric: bool, language: str | None, metric: str
) -> Iterator[tuple[str, _Baseline]]:
    if "majority" in kinds:
        yield "mean" if numeric else "majority", baselines.majority
    if "length" in kinds:
        yield "length", partial(baselines.by_length, table["length"].to_numpy())
    of_words = "form" in table
    if "lexical" in kinds and of_words:
        yield "word_identity", partial(baselines.by_lookup, table["form"].to_numpy())
    if "lexical" in kinds and ("context" in table or not of_words):
        texts = table["context" if of_words else "text"].tolist()
        yield "bag_of_words", partial(baselines.by_terms, [_tokens], 1, texts, metric)
    if "lexical" in kinds and "second" in table:
        texts = table["second"].tolist()
        yield "second_text", partial(baselines.by_terms, [_bigrams], 1, texts, metric)
        texts = table["context" if of_words else "text"].tolist()
        yield "word_overlap", partial(baselines.by_terms, [_overlap, _unshared], 1, texts, metric)
    if "surface" not in kinds:
        return
    if of_words:
        texts = (table["before"] + "\n" + table["form"] + "\n" + table["after"]).tolist()
        yield "surface", partial(baselines.by_terms, [_spelling, _neighbours], 2, texts, metric)
        if "between" in table:
            texts = table["between"].tolist()
            yield "between_entities", partial(baselines.by_terms, [_bigrams], 1, texts, metric)
    else:
        texts = table["text"].tolist()
        yield (
            "surface",
            partial(baselines.by_terms, [_endings, _opening, _bigrams], 2, texts, metric),
        )
        if all(len(_MARK.findall(text)) == 4 for text in texts):
            yield "between_entities", partial(baselines.by_terms, [_between], 1, texts, metric)
    if numeric:
        numbers = (_word_numbers if of_words else _sentence_numbers)(table, language)
        yield "length_frequency", partial(baselines.by_numbers, numbers)


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.lower())


def _overlap(pair: str) -> list[str]:
    """How much of each text the other repeats, as the tenths that the share reaches."""
    first, second = (set(_tokens(text)) for text in pair.split("\t"))
    return [
        f"{side} {tenth}"
        for side, own in enumerate((first, second))
        for tenth in range(1 + 10 * len(first & second) // max(1, len(own)))
    ]


def _unshared(pair: str) -> list[str]:
    first, second = (set(_tokens(text)) for text in pair.split("\t"))
    return [f"{word in first} {word}" for word in sorted(first ^ second)]


def _endings(text: str) -> list[str]:
    sizes = range(1, _LONGEST_ENDING + 1)
    return [word[-size:] for word in _tokens(text) for size in sizes if len(word) > size]


def _opening(text: str) -> list[str]:
    words = _tokens(text)[:2]
    return [" ".join(words[:size]) for size in (1, 2)]


def _bigrams(text: str) -> list[str]:
    words = _tokens(text)
    return [*words, *map(" ".join, pairwise(words))]


def _between(text: str) -> list[str]:
    """Words and bigrams from the end of one marked entity to the start of the other."""
    first, left, right, _ = _MARK.finditer(text)
    words = [first[1], *_tokens(text[left.end() : right.start()]), "end"]
    return [*words[1:-1], *map(" ".join, pairwise(words))]


def _spelling(context: str) -> list[str]:
    terms = []
    for at, form in enumerate(context.partition("\n")[2].rpartition("\n")[0].split("\t")):
        shape = f"{form[:1].isupper()} {form.isupper()} {any(map(str.isdigit, form))}"
        endings = (f"-{form[-size:].lower()}" for size in range(1, _LONGEST_ENDING + 1))
        terms += [f"{at} {term}" for term in (form.lower(), shape, *endings)]
    return terms


def _neighbours(context: str) -> list[str]:
    before, *_, after = context.lower().split("\n")
    return [f"before {before}", f"after {after}"]


def _frequencies(counts: Counter[str], language: str | None) -> Callable[[str], tuple[float, ...]]:
    """A word's frequency in the language, and in these examples, for a language not named."""
    zipf = zipf_scale(language)
    return cache(lambda word: (zipf(word), np.log1p(counts[word.lower()])))


def _word_numbers(table: pd.DataFrame, language: str | None) -> NDArray:
    """Of the word and the one before, whose difficulty spills over; and the word's position."""
    frequencies = _frequencies(Counter(table["form"].str.lower()), language)
    position, words = table["position"].to_numpy(), table["sentence_length"].to_numpy()
    columns = [position, np.log1p(position), position / words, position == 0, position == words - 1]
    for name in ("form", "before"):
        lengths = table[name].str.len().to_numpy()
        columns += [lengths, np.log1p(lengths), np.array([*map(frequencies, table[name])])]
    return np.column_stack(columns)


def _sentence_numbers(table: pd.DataFrame, language: str | None) -> NDArray:
    counts = Counter(word for text in table["text"] for word in _tokens(text))
    frequencies = _frequencies(counts, language)

    def numbers(text: str) -> list[float]:
        words = _tokens(text) or [""]
        each = np.array([(1, len(word), *frequencies(word)) for word in words])
        return [np.log(len(words)), *each.sum(0), *each[:, 1:].mean(0)]

    return np.array([*map(numbers, table["text"])])
