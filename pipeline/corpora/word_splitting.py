"""Splits new text into words in the way that a probe's training text was split.

A probe that was trained on a treebank has seen `do`, `n't` and `.` as words, and never `don't.`
So the conventions are learned from the training words, and applied before predicting.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from pipeline.corpora.sentence import Sentence, Span
from pipeline.corpora.stored import WordSplitting

_OPENING_MARKS = '([{"“‘«¿¡$£€'
_CLOSING_MARKS = '.,;:!?…)]}"”»%'
# The opening marks, the word itself and the closing marks.
_MARKS_AROUND_WORD = re.compile(
    rf"([{re.escape(_OPENING_MARKS)}]*)(.*?)([{re.escape(_CLOSING_MARKS)}]*)", re.DOTALL
)
# A run of full stops is one mark.
_ONE_MARK = re.compile(r"\.{2,}|.", re.DOTALL)
# Such as n't, 's and the French l'.
_CLITIC = re.compile(r"n['’]t|['’][^\W\d]{1,2}|[^\W\d]{1,2}['’]")
_ABBREVIATION = re.compile(r"[^\W\d]{1,4}(\.[^\W\d]{1,2})*\.")
_INITIALS = re.compile(r"([^\W\d]\.){2,}")
_INNER_HYPHEN = re.compile(r"(?<=\w)(-)(?=\w)")


def learn_splitting(sentences: Iterable[Sentence]) -> WordSplitting:
    """Learns how these sentences were split into words.

    Each kind of mark is split off if it stands alone more often than it is part of a word.
    Sentences without any punctuation have only bare words, so it is split off for them too.
    """
    counts: Counter[str] = Counter()
    is_spaced = True
    for sentence in sentences:
        counts.update(word.casefold() for word in sentence.words)
        if not sentence.text.endswith(" ".join(sentence.words)):
            is_spaced = False

    if not _splits_punctuation(counts):
        return WordSplitting()
    hyphenated_count = sum(count for word, count in counts.items() if _INNER_HYPHEN.search(word))
    return WordSplitting(
        punctuation=True,
        hyphens=counts["-"] > hyphenated_count,
        clitics=_find_clitics(counts),
        abbreviations=_find_abbreviations(counts),
        spaced=is_spaced,
    )


def _splits_punctuation(counts: Counter[str]) -> bool:
    """Tells whether closing marks stand alone at least as often as they end a word."""
    alone_count = 0
    attached_count = 0
    for word, count in counts.items():
        if not word.strip(_CLOSING_MARKS):
            alone_count += count
        elif word[-1] in _CLOSING_MARKS:
            attached_count += count
    return alone_count >= attached_count


def _find_clitics(counts: Counter[str]) -> list[str]:
    """Returns, sorted, the clitics that stand alone more often than they are part of a word."""
    clitics = []
    for clitic in sorted(filter(_CLITIC.fullmatch, counts)):
        attached_count = sum(count for word, count in counts.items() if _clitic_cut(clitic, word))
        if counts[clitic] > attached_count:
            clitics.append(clitic)
    return clitics


def _find_abbreviations(counts: Counter[str]) -> list[str]:
    """Returns, sorted, the short words that occur more often with a full stop than without."""
    candidates = sorted(filter(_ABBREVIATION.fullmatch, counts))
    return [word for word in candidates if counts[word] > counts[word.removesuffix(".")]]


def apply_splitting(sentence: Sentence, splitting: WordSplitting) -> Sentence:
    """Splits running text by these conventions. Words that a file itself gave stay as they are."""
    if not (sentence.is_running_text and splitting.punctuation):
        return sentence
    words: list[str] = []
    spans: list[Span] = []
    for chunk, (start, _) in zip(sentence.words, sentence.spans, strict=True):
        for word in _split_chunk(chunk, splitting):
            if word:
                words.append(word)
                spans.append((start, start + len(word)))
                start += len(word)
    if splitting.spaced:
        # A conversation keeps all that comes before its last message.
        first_word_start = spans[0][0]
        return Sentence.from_words(words, before=sentence.text[:first_word_start])
    return replace(sentence, words=words, spans=spans)


def _split_chunk(chunk: str, splitting: WordSplitting) -> Iterator[str]:
    """Yields the parts of what stands between two spaces. They join to it, and may be empty."""
    match = _MARKS_AROUND_WORD.fullmatch(chunk)
    assert match, "every group may be empty"
    opening, core, closing = match.groups()
    with_full_stop = core + closing[:1]
    if with_full_stop.casefold() in splitting.abbreviations or _INITIALS.fullmatch(with_full_stop):
        core = with_full_stop
        closing = closing[1:]

    yield from opening
    words = _INNER_HYPHEN.split(core) if splitting.hyphens else [core]
    for word in words:
        cut = max((_clitic_cut(clitic, word) for clitic in splitting.clitics), default=0)
        yield word[:cut]
        yield word[cut:]
    yield from _ONE_MARK.findall(closing)


def _clitic_cut(clitic: str, word: str) -> int:
    """Returns the offset at which the clitic parts from the rest of the word, or 0 if it is absent.

    A clitic that ends in an apostrophe, such as l', starts its word. Any other ends its word.
    """
    if len(word) <= len(clitic):
        return 0
    if clitic[-1] in "'’":
        return len(clitic) if word.lower().startswith(clitic) else 0
    return len(word) - len(clitic) if word.lower().endswith(clitic) else 0
