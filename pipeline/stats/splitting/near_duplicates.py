"""Finds texts that differ only in case, spacing, punctuation or Unicode form.

Each text is reduced to its letters and digits. Texts that reduce to the same string are
near-duplicates, and a probe that is trained on one must not be tested on another.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

# If the same letters have more spellings than this number, and than this share of all texts, they
# are not variants of one text. Their symbols are their content, as in "Is this balanced? (()".
_MAX_SPELLINGS = 20
_MAX_SPELLING_SHARE = 0.05
# Unicode counts these as letters or marks, but they only change how a text looks. They are the
# modifier apostrophe, Arabic's tatweel, the dot that case folding leaves of Turkish İ, and the
# variation selectors.
_DECORATIONS = {0x02BC, 0x0640, 0x0307, *range(0xFE00, 0xFE10)}


class _LetterTable(dict[int, int | None]):
    """This table for `str.translate` deletes all but letters, digits and marks.

    Marks stay because they are the vowels of many scripts. A character is looked up in Unicode
    only when it first occurs.
    """

    def __missing__(self, code: int) -> int | None:
        is_letter = unicodedata.category(chr(code))[0] in "LMN" and code not in _DECORATIONS
        self[code] = code if is_letter else None
        return self[code]


_LETTER_TABLE = _LetterTable()


def letters_of(text: str) -> str:
    """Reduce a text to its letters and digits in lower case, or without any, to its symbols."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    if not text.isascii():
        # An acute accent may stand for a quote, and NFKC turns it into a space and a mark.
        folded = folded.replace(" \u0301", "")
    return folded.translate(_LETTER_TABLE) or "".join(folded.split())


def representatives(texts: Iterable[str]) -> dict[str, str]:
    """Find the near-duplicates among some texts.

    Args:
        texts: They may repeat, and their order plays no part.

    Returns:
        For each text that has a near-duplicate, the one of its set that sorts first.
    """
    distinct_texts = set(texts)
    # Most texts have no variant, so a set is made only when a second spelling turns up.
    first_spelling: dict[str, str] = {}
    all_spellings: dict[str, set[str]] = defaultdict(set)
    for text in distinct_texts:
        letters = letters_of(text)
        earlier_text = first_spelling.setdefault(letters, text)
        if earlier_text != text:
            all_spellings[letters].update((earlier_text, text))

    max_spellings = max(_MAX_SPELLINGS, _MAX_SPELLING_SHARE * len(distinct_texts))
    representative_of: dict[str, str] = {}
    for spellings in all_spellings.values():
        if len(spellings) <= max_spellings:
            representative_of |= dict.fromkeys(spellings, min(spellings))
    return representative_of
