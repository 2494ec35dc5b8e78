"""Bytes to lines, whatever program saved the file."""

import codecs
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import chardet

from pipeline.corpora.settings import ReadOptions
from pipeline.errors import InputError, half_character

MAX_LINE_CHARACTERS = 1_000_000
_SAMPLE_BYTES = 1 << 22
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass
class SourceFile:
    """A file to read, with the user's options and a record of how it was read."""

    path: Path
    options: ReadOptions = field(default_factory=ReadOptions)
    notes: list[str] = field(default_factory=list)

    def error(self, line: int | None, cause: str) -> InputError:
        return InputError(f"{self.path}{f', line {line}' if line else ''}: {cause}")

    def require_characters(self, line: int | None, text: str) -> None:
        """For text that came from escapes, which can spell what no encoding can."""
        if cause := half_character(text):
            raise self.error(line, cause)

    @cached_property
    def encoding(self) -> str:
        with self.path.open("rb") as stream:
            head = stream.read(_SAMPLE_BYTES)
        for mark, encoding in _MARKS:
            if head.startswith(mark):
                return encoding
        if self.options.encoding:
            return self.options.encoding
        if head.count(0) > len(head) / 8:
            return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
        # A file that is mostly UTF-8 is damaged UTF-8, and `lines` will name the spot.
        text = head.decode("utf-8", errors="surrogateescape")
        broken = len(_UNDECODED.findall(text))
        if len(text) - len(text.encode("ascii", errors="ignore")) >= 2 * broken:
            return "utf-8"
        guess = _guess_encoding(head)
        self.notes.append(f"Not UTF-8: read as {guess}, a guess. Set `encoding` if it is wrong.")
        return guess

    def lines(self, limit: int = MAX_LINE_CHARACTERS) -> Iterator[tuple[int, str]]:
        """Numbered lines in NFC, without their line ends."""
        number = 0
        try:
            with self.path.open(encoding=self.encoding, errors="surrogateescape") as stream:
                while line := stream.readline(limit + 2):
                    number += 1
                    line = line.removesuffix("\n")
                    if len(line) > limit:
                        raise self.error(number, f"the line is over {limit:,} characters long.")
                    if "\0" in line:
                        raise self.error(number, "the line holds a NUL character, so is it text?")
                    if _UNDECODED.search(line):
                        raise self.error(number, self._not_text())
                    # Joined files carry byte-order marks in the middle, and DOS an end mark.
                    if line != "\x1a":
                        yield number, unicodedata.normalize("NFC", line.lstrip("\ufeff"))
        except UnicodeError:
            raise self.error(number + 1, self._not_text()) from None
        except LookupError:
            raise self.error(None, f"unknown encoding '{self.encoding}'.") from None

    def _not_text(self) -> str:
        return f"this is not {self.encoding} text. Save the file as UTF-8, or set `encoding`."


def _guess_encoding(head: bytes) -> str:
    telling = b"\n".join(line for line in head.splitlines() if not line.isascii())
    guesses = chardet.detect_all(telling[:200_000], ignore_threshold=True)
    best = guesses[0]
    # A few accented letters fit many code pages; the commonest wins a near tie.
    for guess in guesses:
        western = (guess["encoding"] or "").casefold() in ("windows-1252", "iso-8859-1", "cp1252")
        if western and guess["confidence"] >= 0.7 * best["confidence"]:
            return "cp1252"
    return codecs.lookup(best["encoding"] or "utf-8").name
