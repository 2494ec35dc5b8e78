"""What can be read off the examples without a model, and which baselines that gives."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.stats.baselines.frequency import zipf_scale
from pipeline.stats.baselines.length_baseline import by_length
from pipeline.stats.baselines.simple import Round, by_lookup, by_numbers, majority
from pipeline.stats.baselines.term_baseline import Terms, by_terms
from pipeline.stats.baselines.typography import shape, typography
from pipeline.stats.splitting.splits import Splits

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

    `table` has `length` and `text`, and perhaps `group`. Examples that point at words have those
    as `form`, and the columns of `WordPlace`; targets have their `context`, and two ranges the
    words `between`. A pair's texts are joined by a tab, and the latter is also `second`.
    """
    count = len(classes) if classes else None
    groups = table["group"].to_numpy() if "group" in table else np.arange(len(table))
    tasks = [Round.of(rows, groups, labels, count, metric) for rows in rounds]

    def in_each_round(baseline: Callable[[Round], NDArray]) -> NDArray:
        return np.concatenate([baseline(task) for task in tasks])

    if "majority" in kinds:
        yield "majority" if classes else "mean", in_each_round(majority)
    if "length" in kinds:
        yield "length", in_each_round(partial(by_length, table["length"].to_numpy()))
    if "lexical" in kinds:
        if "form" in table:
            yield "word_identity", in_each_round(partial(by_lookup, table["form"].to_numpy()))
        for name, terms in _lexical_terms(table):
            yield name, by_terms(terms, tasks)
    if "surface" in kinds:
        for name, terms in _word_terms(table) if "form" in table else _sentence_terms(table):
            yield name, by_terms(terms, tasks)
        if not classes:
            numbers = (_word_numbers if "form" in table else _sentence_numbers)(table, language)
            yield "length_frequency", in_each_round(partial(by_numbers, numbers))


def _lexical_terms(table: pd.DataFrame) -> Iterator[tuple[str, list[Terms]]]:
    if "form" in table and "context" not in table:
        return
    texts = table["context" if "form" in table else "text"].tolist()
    yield "bag_of_words", [Terms(_tokens, texts)]
    if "second" in table:
        yield "second_text", [Terms(_bigrams, table["second"].tolist())]
        yield "word_overlap", [Terms(_overlap, texts, alone=True), Terms(_unshared, texts)]


def _sentence_terms(table: pd.DataFrame) -> Iterator[tuple[str, list[Terms]]]:
    texts = table["text"].tolist()
    surface = [
        Terms(_endings, texts, least=2, alone=True),
        Terms(_opening, texts, least=2),
        Terms(_cased_bigrams, texts, least=2),
        Terms(typography, texts, least=2, alone=True, optional=True),
    ]
    yield "surface", surface
    if all(len(_MARK.findall(text)) == 4 for text in texts):
        yield "between_entities", [Terms(_between, texts)]


def _word_terms(table: pd.DataFrame) -> Iterator[tuple[str, list[Terms]]]:
    texts = (table["before"] + "\n" + table["form"] + "\n" + table["after"]).tolist()
    surface = [Terms(_spelling, texts, least=2, alone=True), Terms(_neighbours, texts, least=2)]
    # The words of a sentence follow one another, so one remembered text saves most of the work.
    remembered = lru_cache(1)(typography)
    surface.append(Terms(remembered, _sentences(table), least=2, alone=True, optional=True))
    yield "surface", surface
    if "between" in table:
        yield "between_entities", [Terms(_bigrams, table["between"].tolist())]


def _sentences(table: pd.DataFrame) -> list[str]:
    """The text around each example: a target's context, or the task's words of that sentence."""
    if "context" in table:
        return list(table["context"])
    words = table["form"].tolist()
    starts = np.flatnonzero(np.diff(table["position"], prepend=np.inf) <= 0)
    if "digest" in table:
        starts = np.union1d(starts, np.flatnonzero(table["digest"].diff() != 0))
    before, after = table["before"].tolist(), table["after"].tolist()
    sentences = []
    for start, end in pairwise([*starts, len(words)]):
        text = " ".join([before[start], *words[start:end], after[end - 1]]).strip()
        sentences += [text] * (end - start)
    return sentences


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


def _cased_bigrams(text: str) -> list[str]:
    """As `_bigrams`, and each word with a capital once more as it is written."""
    return [*_bigrams(text), *(word for word in _TOKEN.findall(text) if word != word.lower())]


def _between(text: str) -> list[str]:
    """Words and bigrams from the end of one marked entity to the start of the other."""
    first, left, right, _ = _MARK.finditer(text)
    words = [first[1], *_tokens(text[left.end() : right.start()]), "end"]
    return [*words[1:-1], *map(" ".join, pairwise(words))]


def _spelling(context: str) -> list[str]:
    terms = []
    for at, form in enumerate(context.partition("\n")[2].rpartition("\n")[0].split("\t")):
        case = f"{form[:1].isupper()} {form.isupper()} {any(map(str.isdigit, form))}"
        endings = (f"-{form[-size:].lower()}" for size in range(1, _LONGEST_ENDING + 1))
        terms += [f"{at} {term}" for term in (form.lower(), case, f"shape {shape(form)}", *endings)]
    return terms


def _neighbours(context: str) -> list[str]:
    before, *_, after = context.split("\n")
    words = [f"before {before.lower()}", f"after {after.lower()}"]
    return [*words, f"shape before {shape(before)}", f"shape after {shape(after)}"]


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
        shapes = table[name].map(cache(shape))
        columns += [shapes.str.startswith("A"), shapes.str.contains("[^Aa0]")]
    return np.column_stack(columns)


def _sentence_numbers(table: pd.DataFrame, language: str | None) -> NDArray:
    counts = Counter(word for text in table["text"] for word in _tokens(text))
    frequencies = _frequencies(counts, language)

    def numbers(text: str) -> list[float]:
        words = _tokens(text) or [""]
        each = np.array([(1, len(word), *frequencies(word)) for word in words])
        return [np.log(len(words)), *each.sum(0), *each[:, 1:].mean(0)]

    return np.array([*map(numbers, table["text"])])
