"""Texts that differ only in case, spacing, punctuation or Unicode form."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

# More spellings of the same letters than this, and than this share of all texts, are no variants
# of one text. Their symbols are their content, as in "Is this balanced? (()".
_MOST_SPELLINGS = 20
_MOST_SHARE = 0.05
# These count as letters or marks, but only change how a text looks: the modifier apostrophe,
# Arabic's tatweel, the dot that folding leaves of Turkish İ, and the variation selectors.
_DECORATIONS = {0x02BC, 0x0640, 0x0307, *range(0xFE00, 0xFE10)}


class _LetterTable(dict[int, int | None]):
    """For `str.translate`. It keeps marks too, since they are the vowels of many scripts."""

    def __missing__(self, code: int) -> int | None:
        is_kept = unicodedata.category(chr(code))[0] in "LMN" and code not in _DECORATIONS
        self[code] = code if is_kept else None
        return self[code]


_LETTERS = _LetterTable()


def letters_of(text: str) -> str:
    """What near-duplicates share: their letters and digits, or without any, their symbols."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    # NFKC writes a spacing accent, which may stand for a quote, as a space and a mark.
    if not text.isascii():
        folded = folded.replace(" \u0301", "")
    return folded.translate(_LETTERS) or "".join(folded.split())


def representatives(texts: Iterable[str]) -> dict[str, str]:
    """Finds the near-duplicates among some texts.

    Args:
        texts: They may repeat, and their order plays no part.

    Returns:
        For each text that has a near-duplicate, the one of its set that sorts first.
    """
    distinct = set(texts)
    first_seen: dict[str, str] = {}
    spellings: dict[str, set[str]] = defaultdict(set)
    for text in distinct:
        letters = letters_of(text)
        earlier = first_seen.setdefault(letters, text)
        if earlier != text:
            spellings[letters].update((earlier, text))

    most = max(_MOST_SPELLINGS, _MOST_SHARE * len(distinct))
    chosen: dict[str, str] = {}
    for variants in spellings.values():
        if len(variants) <= most:
            chosen |= dict.fromkeys(variants, min(variants))
    return chosen
