"""Finds the characters of a target, which is the word or phrase that a label is about.

A table gives a target as its text, as word numbers or as character offsets. The formats for
relations mark two targets within the text, as `<e1>…</e1>` and `<e2>…</e2>`.
"""

import re
import unicodedata
from collections.abc import Sequence

from pipeline.corpora.decoding import Guess, SourceFile
from pipeline.corpora.sentence import Sentence, Span
from pipeline.errors import InputError

_ENTITIES = ("e1", "e2")
_ENTITY_MARK = re.compile(r"</?(?P<entity>e[12])>")
# Such as `4`, `4:9`, `4-9` or `(4, 9)`.
_NUMBERS = re.compile(r"[\[(]?\s*(?P<start>\d{1,9})(?:\s*[-:,\s]\s*(?P<end>\d{1,9}))?\s*[\])]?")
# These scripts put no space between words, so a word may begin at any character.
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
_NUMERIC_KINDS = {
    "word": "word numbers, counted from 0",
    "characters": "character offsets, counted from 0 and without the end",
}


class TargetColumn:
    """Reads the cells of one column. Unless `target_as` is set, the first says what they are."""

    def __init__(self, source: SourceFile, name: str) -> None:
        self._source = source
        self._name = name
        self._kind: str = source.options.target_as
        self._has_warned_of_offsets = False

    def find_span(self, line: int, cell: str, sentence: Sentence) -> Span:
        """Returns the characters of `sentence.text` that a cell names.

        Raises:
            InputError: If the cell names no part of the text, or several.
        """
        is_guess = self._kind == "auto"
        if is_guess:
            self._kind = _guess_kind(cell, sentence.text)
        try:
            start, end = self._read_cell(cell, sentence)
        except InputError as error:
            raise self._source.error(line, f"the target {cell!r} {error}") from None

        target = sentence.text[start:end]
        if is_guess and self._kind in _NUMERIC_KINDS:
            self._warn(
                f"'{self._name}' is read as {_NUMERIC_KINDS[self._kind]}, so the first target is "
                f"{target!r}. If that is wrong, set `target_as`."
            )
        if self._kind == "characters" and not self._has_warned_of_offsets:
            is_whole = _is_whole_words(sentence.text, start, end) and target == target.strip()
            if not is_whole:
                self._has_warned_of_offsets = True
                self._warn(
                    f"The offsets on line {line} give {target!r}, which is not whole words. They "
                    "count the characters of the trimmed text in NFC, from 0 and without the end."
                )
        return start, end

    def _warn(self, message: str) -> None:
        self._source.notes.append(Guess(message))

    def _read_cell(self, cell: str, sentence: Sentence) -> Span:
        """Reads a cell of the column's kind. An error's message continues "the target 'x'"."""
        if self._kind == "text":
            return _span_from_text(cell, sentence.text)
        if self._kind == "characters":
            return _span_from_offsets(cell, sentence.text)
        first_number = 1 if self._kind == "word_from_1" else 0
        return _span_from_word_numbers(cell, sentence, first_number)


def _guess_kind(cell: str, text: str) -> str:
    """Guesses `target_as`. A number that occurs in the text is taken to be the target itself."""
    numbers = _NUMBERS.fullmatch(cell)
    if not numbers or _find_occurrences(cell, text):
        return "text"
    return "characters" if numbers["end"] else "word"


def _span_from_text(target: str, text: str) -> Span:
    """Returns the one place where the target stands as whole words."""
    spans = _find_occurrences(target, text)
    # Case is ignored only where the target is absent as it is written.
    if not spans:
        spans = _find_occurrences(target, text, re.IGNORECASE)
    if not spans:
        raise InputError(f"is not a word or phrase of {text[:80]!r}. See `target_as`.")
    if len(spans) > 1:
        raise InputError(
            f"occurs {len(spans)} times in {text[:80]!r}. Give word numbers or character "
            "offsets instead; see `target_as`."
        )
    return spans[0]


def _span_from_offsets(cell: str, text: str) -> Span:
    """Reads a start and an end, which must enclose more than white space."""
    numbers = _NUMBERS.fullmatch(cell)
    if not numbers or not numbers["end"]:
        raise InputError("is not like 4:9. See `target_as`.")
    start = int(numbers["start"])
    end = int(numbers["end"])
    if not start < end <= len(text) or not text[start:end].strip():
        raise InputError(f"names no text among the {len(text)} characters.")
    return start, end


def _span_from_word_numbers(cell: str, sentence: Sentence, first_number: int) -> Span:
    """Reads one word's number or a range. Counted from 1, a range includes its end."""
    numbers = _NUMBERS.fullmatch(cell)
    if not numbers:
        raise InputError("is not like 2, or 2:4. See `target_as`.")
    start_word = int(numbers["start"]) - first_number
    end_word = int(numbers["end"]) if numbers["end"] else start_word + 1
    if not 0 <= start_word < end_word <= len(sentence.words):
        raise InputError(
            f"names none of the sentence's {len(sentence.words)} words. See `target_as`."
        )
    start = sentence.spans[start_word][0]
    end = sentence.spans[end_word - 1][1]
    return _strip_punctuation(sentence.text, start, end)


def _find_occurrences(target: str, text: str, flags: int = 0) -> list[Span]:
    """Finds the target as whole words, with any white space between them."""
    pattern = r"\s+".join(map(re.escape, target.split()))
    # The lookahead finds overlapping occurrences too.
    spans = (match.span(1) for match in re.finditer(f"(?=({pattern}))", text, flags))
    return [span for span in spans if _is_whole_words(text, *span)]


def _is_whole_words(text: str, start: int, end: int) -> bool:
    """Tells whether neither end of a range lies inside a word."""
    for offset in (start, end):
        if 0 < offset < len(text) and _is_in_word(text[offset - 1]) and _is_in_word(text[offset]):
            return False
    return True


def _is_in_word(character: str) -> bool:
    """Tells whether a character is a letter, mark or digit of a script that spaces its words."""
    is_letter = unicodedata.category(character)[0] in "LMN"
    return is_letter and not unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)


def _strip_punctuation(text: str, start: int, end: int) -> Span:
    """Narrows a range so that `bank.` gives `bank`, unless it is all punctuation."""
    offsets = [index for index in range(start, end) if unicodedata.category(text[index])[0] != "P"]
    if not offsets:
        return start, end
    return offsets[0], offsets[-1] + 1


def marks_to_targets(sentence: Sentence, entities: Sequence[str]) -> Sentence:
    """Returns a relation's sentence without its entity marks, and with entities as its targets.

    Args:
        sentence: Its text marks e1 and e2 once each.
        entities: "e1", "e2" or both, in the order that the targets are to have.
    """
    for entity in entities:
        if entity not in _ENTITIES:
            raise InputError(f"`target_column`: this format marks e1 and e2, not '{entity}'.")

    offsets: dict[str, list[int]] = {entity: [] for entity in _ENTITIES}
    for mark in _ENTITY_MARK.finditer(sentence.text):
        text_before = _ENTITY_MARK.sub("", sentence.text[: mark.start()])
        offsets[mark["entity"]].append(len(text_before))
    for ends in offsets.values():
        if len(ends) != 2 or ends[0] == ends[1]:
            raise InputError(f"{sentence.text[:80]!r} does not mark e1 and e2 once each.")

    return Sentence.from_text(
        _ENTITY_MARK.sub("", sentence.text),
        split=sentence.split,
        document=sentence.document,
        labels=sentence.labels,
        targets=[tuple(offsets[entity]) for entity in entities],
    )
