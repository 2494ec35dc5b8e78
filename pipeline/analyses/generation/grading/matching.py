"""Tells whether an answer is one of the accepted ones, or contains one.

Both are normalised as in SQuAD (Rajpurkar et al. 2016), without case, punctuation and articles.
Accents go too, and numbers stay whole, so that 3.5 holds neither 3 nor 35.
"""

import re
import unicodedata
from collections.abc import Sequence

_ARTICLES = ("a", "an", "the")
_ACCENTS = re.compile("[\u0300-\u036f]")
_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}\b)")
_NUMBER = re.compile(r"((?<![\w)])-?\d+(?:\.\d+)*(?!\w))")
# Thai, Lao, kana and Han have no spaces between words, so each character counts as one.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")


def normalised_words(text: str) -> list[str]:
    """Returns the words of a text as they are compared. An article stays if it is all there is."""
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    text = _UNSPACED.sub(r" \g<0> ", text.replace("−", "-"))
    words = []
    for index, part in enumerate(_NUMBER.split(_THOUSANDS_COMMA.sub("", text))):
        if index % 2:
            # 4.0 is 4.
            words.append(re.sub(r"\.0+$", "", part))
        else:
            words += "".join(map(_spaced, part)).split()
    return [word for word in words if word not in _ARTICLES] or words


def _spaced(character: str) -> str:
    """Turns punctuation into a space, and makes a symbol such as $ a word of its own."""
    kind = "S" if character == "#" else unicodedata.category(character)[0]
    return {"P": " ", "S": f" {character} "}.get(kind, character)


def is_only_an_article(accepted: str) -> bool:
    """Tells whether an accepted answer is such as the choice A, which any sentence may contain."""
    return " ".join(normalised_words(accepted)) in _ARTICLES


def matches(answer: str, accepted: Sequence[str], exact: bool) -> bool:
    """Tells whether the answer's words are those of an accepted one, or else hold them in a row."""
    words = " ".join(normalised_words(answer))
    for candidate in accepted:
        wanted = " ".join(normalised_words(candidate))
        if wanted and (wanted == words if exact else f" {wanted} " in f" {words} "):
            return True
    return False
