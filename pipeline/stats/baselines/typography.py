"""Case, spacing and punctuation as terms. Classes from different sources often differ in them."""

import re
from itertools import groupby

_GAP = re.compile(r"[\W_]+")
_DIGIT = re.compile(r"\d")
_LONGEST_EDGE = 2


def typography(text: str) -> list[str]:
    """How a text opens and ends, its case, and what lies between its words.

    Each term is listed once, so that one odd space weighs as much in a long text as in a short
    one. The two texts of a pair, which a tab joins, have terms of their own.
    """
    terms = []
    for number, part in enumerate(text.split("\t", 1)):
        terms += [f"{number} {term}" for term in (*_edges(part), *_cases(part), *_gaps(part))]
    return terms


def shape(word: str) -> str:
    """Such as `Aa` for London, `A.A.` for U.S. and `0,0` for 1,200."""
    return "".join(kind for kind, _ in groupby(map(_kind, word)))


def _kind(character: str) -> str:
    if character.isupper():
        return "A"
    if character.isalpha():
        return "a"
    return "0" if character.isdigit() else character


def _edges(text: str) -> list[str]:
    terms = []
    for size in range(1, _LONGEST_EDGE + 1):
        terms.append("opens " + "".join(map(_kind, text[:size])))
        terms.append("ends " + "".join(map(_kind, text[-size:])))
    return terms


def _cases(text: str) -> list[str]:
    facts = {
        "lower case": text.islower(),
        "upper case": text.isupper(),
        "title case": text.istitle(),
        "later capital": text[1:] != text[1:].lower(),
        "digit": _DIGIT.search(text),
    }
    return [name for name, holds in facts.items() if holds]


def _gaps(text: str) -> list[str]:
    """Each character between words, and each two that follow one another there."""
    pieces = set()
    for gap in set(_GAP.findall(text)):
        pieces.update(gap)
        pieces.update(gap[start : start + 2] for start in range(len(gap) - 1))
    return [f"gap {piece}" for piece in sorted(pieces)]
