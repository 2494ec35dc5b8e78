"""Bytes to lines, whatever program saved the file."""

import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath

import chardet

from pipeline.corpora.compression import inner_name, open_bytes
from pipeline.corpora.settings import ReadOptions
from pipeline.errors import InputError, half_character

MAX_LINE_CHARACTERS = 1_000_000
# Large, because a file may have its first accent after megabytes of ASCII.
_HEAD_BYTES = 32_000_000
_CERTAIN = ("utf-8", "utf-8-sig", "utf-16", "utf-32")
# Without cp1252's rivals (cp850, mac-roman, …), which win by chance on a few accented letters.
_CANDIDATES = (
    *_CERTAIN,
    *"ascii utf-16-le utf-16-be utf-32-le utf-32-be".split(),
    *"cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp1258 cp874".split(),
    *"iso8859-2 iso8859-5 iso8859-6 iso8859-7 koi8-r koi8-u mac-cyrillic kz1048".split(),
    *"cp737 cp852 cp855 cp862 cp866 cp932 euc-jp gb18030 big5 cp949 johab".split(),
)
_UNDECODED = re.compile("[\udc80-\udcff]")


class Guess(str):
    """A note that is also shown as a warning, since the reading is wrong if the guess is."""


@dataclass
class SourceFile:
    """A file to read, with the user's options and a record of how it was read."""

    path: Path
    options: ReadOptions = field(default_factory=ReadOptions)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def name(self) -> str:
        """Without the suffix of any compression, as `stem` and `suffix` are."""
        return inner_name(self.path).name

    @property
    def stem(self) -> str:
        return PurePath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePath(self.name).suffix.casefold()

    def error(self, line: int | None, cause: str) -> InputError:
        return InputError(f"{self.path}{f', line {line}' if line else ''}: {cause}")

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)

    def doubt(self, message: str) -> None:
        self.note(Guess(message))

    def require_characters(self, line: int | None, text: str) -> None:
        """For text that came from escapes, which can spell what no encoding can."""
        if cause := half_character(text):
            raise self.error(line, cause)

    @cached_property
    def encoding(self) -> str:
        """The user's `encoding`, or else chardet's. A guess is noted as a doubt."""
        if self.options.encoding:
            return self.options.encoding
        with open_bytes(self.path) as stream:
            # To a line's end, since half of a character would look like a code page.
            head = stream.read(_HEAD_BYTES) + stream.readline(MAX_LINE_CHARACTERS)
        detected = chardet.detect(
            head, max_bytes=len(head) + 1, include_encodings=_CANDIDATES, compat_names=False
        )["encoding"]
        # None is chardet's word for binary, and it says so of any text that starts with "BM".
        # It names a code page for ASCII that has a control character or mentions a charset.
        if detected is None or (head.isascii() and not detected.startswith("utf")):
            return "utf-8"
        if detected not in _CERTAIN:
            self.doubt(
                f"Not UTF-8: read as {detected}, a guess. Set `encoding` if it is wrong; "
                "`encoding: utf-8` finds the line in a damaged UTF-8 file."
            )
        return detected

    def lines(self, limit: int = MAX_LINE_CHARACTERS) -> Iterator[tuple[int, str]]:
        """Numbered lines in NFC, without their line ends."""
        number = 0
        try:
            with (
                open_bytes(self.path) as raw,
                io.TextIOWrapper(raw, self.encoding, errors="surrogateescape") as stream,
            ):
                while line := stream.readline(limit + 2):
                    number += 1
                    line = line.removesuffix("\n")
                    if len(line) > limit:
                        raise self.error(number, f"the line is over {limit:,} characters long.")
                    if _UNDECODED.search(line):
                        raise self.error(number, self._not_text())
                    if "\0" in line:
                        raise self.error(number, "the line holds a NUL character, so is it text?")
                    # Joined files carry byte-order marks in the middle, and DOS an end mark.
                    if line != "\x1a":
                        yield number, unicodedata.normalize("NFC", line.lstrip("\ufeff"))
        except UnicodeError:
            raise self.error(number + 1, self._not_text()) from None
        except LookupError:
            raise self.error(None, f"unknown encoding '{self.encoding}'.") from None

    def _not_text(self) -> str:
        return f"this is not {self.encoding} text. Save the file as UTF-8, or set `encoding`."
