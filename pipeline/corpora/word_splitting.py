"""Splitting new text into words in the way that a probe's training text was split."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from pipeline.corpora.sentence import Sentence, Span
from pipeline.corpora.stored import WordSplitting

_OPENING = '([{"“‘«¿¡$£€'
_CLOSING = '.,;:!?…)]}"”»%'
_EDGES = re.compile(rf"([{re.escape(_OPENING)}]*)(.*?)([{re.escape(_CLOSING)}]*)", re.DOTALL)
_MARKS = re.compile(r"\.{2,}|.", re.DOTALL)
# Such as n't, 's and the French l'.
_CLITIC = re.compile(r"n['’]t|['’][^\W\d]{1,2}|[^\W\d]{1,2}['’]")
_ABBREVIATION = re.compile(r"[^\W\d]{1,4}(\.[^\W\d]{1,2})*\.")
_INITIALS = re.compile(r"([^\W\d]\.){2,}")
_HYPHEN = re.compile(r"(?<=\w)(-)(?=\w)")


def splitting_of(sentences: Iterable[Sentence]) -> WordSplitting:
    """Each kind of mark counts as a word if these sentences have it so more often than not.

    Sentences without any punctuation have only bare words, so it is split off for them too.
    """
    counts: Counter[str] = Counter()
    is_spaced = True
    for sentence in sentences:
        counts.update(word.casefold() for word in sentence.words)
        is_spaced &= sentence.text.endswith(" ".join(sentence.words))

    def total(words: Iterable[str]) -> int:
        return sum(counts[word] for word in words)

    alone = total(word for word in counts if not word.strip(_CLOSING))
    attached = total(word for word in counts if word.strip(_CLOSING) and word[-1] in _CLOSING)
    if alone < attached:
        return WordSplitting()
    clitics = [
        clitic
        for clitic in sorted(filter(_CLITIC.fullmatch, counts))
        if counts[clitic] > total(word for word in counts if _cut_at(clitic, word))
    ]
    hyphens = counts["-"] > total(filter(_HYPHEN.search, counts))
    abbreviations = [
        word
        for word in sorted(filter(_ABBREVIATION.fullmatch, counts))
        if counts[word] > counts[word[:-1]]
    ]
    return WordSplitting(
        punctuation=True,
        hyphens=hyphens,
        clitics=clitics,
        abbreviations=abbreviations,
        spaced=is_spaced,
    )


def split_alike(sentence: Sentence, splitting: WordSplitting) -> Sentence:
    """Words that the file itself gave stay as they are."""
    if not (sentence.is_running_text and splitting.punctuation):
        return sentence
    words: list[str] = []
    spans: list[Span] = []
    for chunk, (start, _) in zip(sentence.words, sentence.spans, strict=True):
        for word in filter(None, _words(chunk, splitting)):
            words.append(word)
            spans.append((start, start + len(word)))
            start += len(word)
    if splitting.spaced:
        # A conversation keeps all that comes before its last message.
        return Sentence.from_words(words, before=sentence.text[: spans[0][0]])
    return replace(sentence, words=words, spans=spans)


def _words(chunk: str, splitting: WordSplitting) -> Iterator[str]:
    """The parts of what stands between two spaces. They join to give it again."""
    match = _EDGES.fullmatch(chunk)
    assert match, "every group may be empty"
    opening, core, closing = match.groups()
    dotted = core + closing[:1]
    if dotted.casefold() in splitting.abbreviations or _INITIALS.fullmatch(dotted):
        core, closing = dotted, closing[1:]
    yield from opening
    for word in _HYPHEN.split(core) if splitting.hyphens else [core]:
        cut = max((_cut_at(clitic, word) for clitic in splitting.clitics), default=0)
        yield from (word[:cut], word[cut:])
    yield from _MARKS.findall(closing)


def _cut_at(clitic: str, word: str) -> int:
    """Where the clitic parts from the rest of the word, or 0 if the word lacks it."""
    if len(word) <= len(clitic):
        return 0
    if clitic[-1] in "'’":
        return len(clitic) if word.lower().startswith(clitic) else 0
    return len(word) - len(clitic) if word.lower().endswith(clitic) else 0
