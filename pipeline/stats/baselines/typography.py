"""Describes a text's case, spacing and punctuation as terms for the `surface` baseline.

Classes that were gathered from different sources often differ in these alone.
"""

import re
from itertools import groupby

_GAP = re.compile(r"[\W_]+")
_DIGIT = re.compile(r"\d")
_EDGE_LENGTHS = (1, 2)


def typography(text: str) -> list[str]:
    """List how a text opens and ends, its case, and what lies between its words.

    Each term is listed once, so that one odd space weighs as much in a long text as in a short
    one. The two texts of a pair, which a tab joins, have terms of their own.
    """
    terms = []
    for index, part in enumerate(text.split("\t", 1)):
        part_terms = _edge_terms(part) + _case_terms(part) + _gap_terms(part)
        terms += [f"{index} {term}" for term in part_terms]
    return terms


def shape(word: str) -> str:
    """Abstract a word to its shape, such as `Aa` for London, `A.A.` for U.S. or `0,0` for 1,200."""
    runs = groupby(map(_character_class, word))
    return "".join(character_class for character_class, _ in runs)


def _character_class(character: str) -> str:
    """Map a capital to `A`, another letter to `a`, a digit to `0`, and anything else to itself."""
    if character.isupper():
        return "A"
    if character.isalpha():
        return "a"
    if character.isdigit():
        return "0"
    return character


def _edge_terms(text: str) -> list[str]:
    """Describe the first and the last one or two characters by their classes."""
    terms = []
    for length in _EDGE_LENGTHS:
        terms.append("opens " + "".join(map(_character_class, text[:length])))
        terms.append("ends " + "".join(map(_character_class, text[-length:])))
    return terms


def _case_terms(text: str) -> list[str]:
    """Name the text's case, and say whether it has a digit."""
    properties = {
        "lower case": text.islower(),
        "upper case": text.isupper(),
        "title case": text.istitle(),
        "later capital": text[1:] != text[1:].lower(),
        "digit": _DIGIT.search(text) is not None,
    }
    return [name for name, is_true in properties.items() if is_true]


def _gap_terms(text: str) -> list[str]:
    """List each character between words, and each two that follow one another there."""
    pieces = set()
    for gap in set(_GAP.findall(text)):
        pieces.update(gap)
        pieces.update(gap[start : start + 2] for start in range(len(gap) - 1))
    return [f"gap {piece}" for piece in sorted(pieces)]
