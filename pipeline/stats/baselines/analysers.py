"""Functions that list the terms of an example, for the baselines that count terms.

A term is any string that stands for a cue, such as a word, an ending or a word's shape. Most
analysers take a text. Some take a `pair`, which is two texts with a tab between them. Others take a
`window`, which has three lines: the word before, the words pointed at, and the word after.
"""

import re
from functools import lru_cache
from itertools import chain, islice, pairwise

from pipeline.stats.baselines.typography import shape

_TOKEN = re.compile(r"\w+|[^\w\s]")
_ENTITY_MARK = re.compile(r"</?(e[12])>")
_ENDING_LENGTHS = (1, 2, 3)
_CACHED_WORDS = 65_536


def tokens(text: str) -> list[str]:
    """List the words and the punctuation marks, in lower case."""
    return _TOKEN.findall(text.lower())


def words_and_bigrams(text: str) -> list[str]:
    """List the tokens, and each two that follow one another."""
    words = tokens(text)
    return words + _bigrams(words)


def cased_words_and_bigrams(text: str) -> list[str]:
    """List the words and bigrams, and each word that has a capital once more as it is written."""
    with_capitals = [word for word in _TOKEN.findall(text) if word != word.lower()]
    return words_and_bigrams(text) + with_capitals


def word_endings(text: str) -> list[str]:
    """List the last one, two and three characters of each word, short of the whole word."""
    return list(chain.from_iterable(map(_endings, tokens(text))))


@lru_cache(maxsize=_CACHED_WORDS)
def _endings(word: str) -> list[str]:
    return [word[-length:] for length in _ENDING_LENGTHS if len(word) > length]


def opening_words(text: str) -> list[str]:
    """List the first token, and the first two together."""
    words = [match[0] for match in islice(_TOKEN.finditer(text.lower()), 2)]
    return [" ".join(words[:1]), " ".join(words[:2])]


def marks_two_entities(text: str) -> bool:
    """Tell whether a text has the four marks that `between_marked_entities` needs."""
    return len(_ENTITY_MARK.findall(text)) == 4


def between_marked_entities(text: str) -> list[str]:
    """List the words and bigrams from the end of one marked entity to the start of the other.

    The bigrams at the two edges also say which entity comes first, and which word comes last.
    """
    first_opening, first_closing, second_opening, _ = _ENTITY_MARK.finditer(text)
    words = tokens(text[first_closing.end() : second_opening.start()])
    first_entity = first_opening[1]
    return words + _bigrams([first_entity, *words, "end"])


def overlap_levels(pair: str) -> list[str]:
    """Say how much of each text the other repeats, by a term for each tenth that it reaches."""
    first, second = _token_sets(pair)
    shared_count = len(first & second)
    terms = []
    for side, words in enumerate((first, second)):
        tenths = 10 * shared_count // max(1, len(words))
        terms += [f"{side} {tenth}" for tenth in range(tenths + 1)]
    return terms


def unshared_words(pair: str) -> list[str]:
    """List the words that only one of the texts has, with whether that is the first."""
    first, second = _token_sets(pair)
    return [f"{word in first} {word}" for word in sorted(first ^ second)]


def spelling(window: str) -> list[str]:
    """List the form, case, shape and endings of the words pointed at.

    A tab separates the two ranges of an example, and each range has terms of its own.
    """
    without_before = window.partition("\n")[2]
    forms = without_before.rpartition("\n")[0]
    terms = []
    for index, form in enumerate(forms.split("\t")):
        has_digit = any(map(str.isdigit, form))
        terms.append(f"{index} {form.lower()}")
        terms.append(f"{index} {form[:1].isupper()} {form.isupper()} {has_digit}")
        terms.append(f"{index} shape {shape(form)}")
        for length in _ENDING_LENGTHS:
            terms.append(f"{index} -{form[-length:].lower()}")
    return terms


def neighbours(window: str) -> list[str]:
    """List the word before and the word after, and the shape of each."""
    before, *_, after = window.split("\n")
    return [
        f"before {before.lower()}",
        f"after {after.lower()}",
        f"shape before {shape(before)}",
        f"shape after {shape(after)}",
    ]


def _bigrams(words: list[str]) -> list[str]:
    return list(map(" ".join, pairwise(words)))


def _token_sets(pair: str) -> tuple[set[str], set[str]]:
    """Return the distinct tokens of each text of a pair."""
    first, second = pair.split("\t")
    return set(tokens(first)), set(tokens(second))
