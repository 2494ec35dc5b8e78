"""The word or phrase that a label is about, from how a file names it to its characters."""

import re
import unicodedata
from collections.abc import Sequence

from pipeline.corpora.decoding import Guess, SourceFile
from pipeline.corpora.sentence import Sentence, Span
from pipeline.errors import InputError

MARKS = ("e1", "e2")
_NUMBERS = re.compile(r"[\[(]?\s*(\d{1,9})(?:\s*[-:,\s]\s*(\d{1,9}))?\s*[\])]?")
_MARK = re.compile(r"</?(e[12])>")
# Scripts that put no space between words, so that a word may begin at any character.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
_GUESSED = {
    "word": "word numbers, counted from 0",
    "characters": "character offsets, counted from 0 and without the end",
}


class TargetColumn:
    """Reads the cells of one column. Unless `target_as` is set, the first says what they are."""

    def __init__(self, source: SourceFile, name: str) -> None:
        self.source, self.name = source, name
        self.kind: str = source.options.target_as
        self._cut_a_word = False

    def find(self, line: int, cell: str, sentence: Sentence) -> Span:
        guessed = self.kind == "auto"
        if guessed:
            self.kind = _kind_of(cell, sentence.text)
        try:
            start, end = self._span(cell, sentence)
        except InputError as error:
            raise self.source.error(line, f"the target {cell!r} {error}") from None
        target = sentence.text[start:end]
        if guessed and self.kind in _GUESSED:
            self._doubt(
                f"'{self.name}' is read as {_GUESSED[self.kind]}, so the first target is "
                f"{target!r}. If that is wrong, set `target_as`."
            )
        if self.kind == "characters" and not self._cut_a_word:
            self._cut_a_word = not _is_whole(sentence.text, start, end) or target != target.strip()
            if self._cut_a_word:
                self._doubt(
                    f"The offsets on line {line} give {target!r}, which is not whole words. They "
                    "count the characters of the trimmed text in NFC, from 0 and without the end."
                )
        return start, end

    def _doubt(self, message: str) -> None:
        self.source.notes.append(Guess(message))

    def _span(self, cell: str, sentence: Sentence) -> Span:
        if self.kind == "text":
            return _only_occurrence(cell, sentence.text)
        if not (numbers := _NUMBERS.fullmatch(cell)) or (
            self.kind == "characters" and not numbers[2]
        ):
            example = "4:9" if self.kind == "characters" else "2, or 2:4"
            raise InputError(f"is not like {example}. See `target_as`.")
        start = int(numbers[1]) - (self.kind == "word_from_1")
        end = int(numbers[2]) if numbers[2] else start + 1
        if self.kind == "characters":
            if not start < end <= len(sentence.text) or not sentence.text[start:end].strip():
                raise InputError(f"names no text among the {len(sentence.text)} characters.")
            return start, end
        if not 0 <= start < end <= len(sentence.words):
            raise InputError(
                f"names none of the sentence's {len(sentence.words)} words. See `target_as`."
            )
        return _without_punctuation(sentence, sentence.spans[start][0], sentence.spans[end - 1][1])


def _kind_of(cell: str, text: str) -> str:
    if not (numbers := _NUMBERS.fullmatch(cell)) or _occurrences(cell, text, 0):
        return "text"
    return "characters" if numbers[2] else "word"


def _only_occurrence(target: str, text: str) -> Span:
    # Case is ignored only where the target is absent as it is written.
    found = _occurrences(target, text, 0) or _occurrences(target, text, re.IGNORECASE)
    if not found:
        raise InputError(f"is not a word or phrase of {text[:80]!r}. See `target_as`.")
    if len(found) > 1:
        raise InputError(
            f"occurs {len(found)} times in {text[:80]!r}. Give word numbers or character "
            "offsets instead; see `target_as`."
        )
    return found[0]


def _occurrences(target: str, text: str, flags: int) -> list[Span]:
    pattern = r"\s+".join(map(re.escape, target.split()))
    spans = (match.span(1) for match in re.finditer(f"(?=({pattern}))", text, flags))
    return [span for span in spans if _is_whole(text, *span)]


def _is_whole(text: str, start: int, end: int) -> bool:
    return not any(
        0 < at < len(text) and all(map(_joins, text[at - 1 : at + 1])) for at in (start, end)
    )


def _joins(character: str) -> bool:
    is_letter = unicodedata.category(character)[0] in "LMN"
    return is_letter and not unicodedata.name(character, "").startswith(_UNSPACED)


def _without_punctuation(sentence: Sentence, start: int, end: int) -> Span:
    """Words split at spaces carry their punctuation, and `bank.` means `bank`."""
    inner = [at for at in range(start, end) if unicodedata.category(sentence.text[at])[0] != "P"]
    return (inner[0], inner[-1] + 1) if inner else (start, end)


def unmarked(sentence: Sentence, names: Sequence[str]) -> Sentence:
    """A relation's sentence without its entity marks, and with the named entities as targets."""
    if unknown := [name for name in names if name not in MARKS]:
        raise InputError(f"`target_column`: this format marks e1 and e2, not '{unknown[0]}'.")
    places: dict[str, list[int]] = {name: [] for name in MARKS}
    for mark in _MARK.finditer(sentence.text):
        places[mark[1]].append(len(_MARK.sub("", sentence.text[: mark.start()])))
    if any(len(ends) != 2 or ends[0] == ends[1] for ends in places.values()):
        raise InputError(f"{sentence.text[:80]!r} does not mark e1 and e2 once each.")
    return Sentence.from_text(
        _MARK.sub("", sentence.text),
        split=sentence.split,
        document=sentence.document,
        labels=sentence.labels,
        targets=[(places[name][0], places[name][1]) for name in names],
    )
