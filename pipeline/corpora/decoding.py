"""Bytes to lines, whatever program saved the file."""

import codecs
import io
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path, PurePath

import chardet

from pipeline.corpora import limits
from pipeline.corpora.compression import inner_name, open_bytes, unpacked_size
from pipeline.corpora.settings import ReadOptions
from pipeline.errors import InputError, half_character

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
_DOS_END = "\x1a"
# With delimiters and quotes, which are all that a spreadsheet writes for a blank row.
_BLANK = ' \t,;|"' + _DOS_END


class Guess(str):
    """A note that is also shown as a warning, since the reading is wrong if the guess is."""


@dataclass
class SourceFile:
    """A file to read, with the user's options and a record of how it was read."""

    path: Path
    options: ReadOptions = field(default_factory=ReadOptions)
    notes: list[str] = field(default_factory=list)
    size: int = field(init=False)
    """In bytes, once unpacked."""

    def __post_init__(self) -> None:
        # Before any reader starts, so that none has to guard against an enormous archive.
        self.size = unpacked_size(self.path) if self.path.is_file() else 0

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

    def limit_blanks(self, number: int, blanks: int, unit: str = "rows") -> None:
        """Refuses a file that is next to nothing but blanks.

        Args:
            number: The line or row that has been reached, from 1.
            blanks: How many were blank up to there.
            unit: What to call them.
        """
        if blanks > limits.SHEET_ROWS and blanks > limits.MAX_BLANK_SHARE * number:
            raise self.error(
                number,
                f"over {limits.SHEET_ROWS:,} {unit} and over {limits.MAX_BLANK_SHARE:.0%} of all "
                "up to here are blank, which is the limit. Remove them.",
            )

    def long_sentence(self, line: int) -> InputError:
        """The error for a sentence of a word a line that starts at `line` and does not end."""
        return self.error(
            line,
            f"the sentence that starts here has over {limits.MAX_SENTENCE_LINES:,} lines, which "
            "is the limit. Put a blank line after each sentence.",
        )

    @cached_property
    def encoding(self) -> str:
        """The user's `encoding`, or else chardet's. A guess is noted as a doubt."""
        if self.options.encoding:
            return self.options.encoding
        with open_bytes(self.path) as stream:
            # To a line's end, since half of a character would look like a code page.
            head = stream.read(_HEAD_BYTES) + stream.readline(limits.MAX_TEXT_CHARACTERS)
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

    def lines(self, cut: bool = False) -> Iterator[tuple[int, str]]:
        """Numbered lines in NFC, without their line ends.

        Args:
            cut: Whether to give the start of a line that is over the limit and stop there,
                rather than refuse it. One line may hold a whole JSON document.
        """
        limit = limits.MAX_TEXT_CHARACTERS
        number = blanks = 0
        try:
            with self._open_text() as stream:
                for raw in iter(partial(stream.readline, limit + 2), ""):
                    number += 1
                    line = raw.removesuffix("\n")
                    if len(line) > limit:
                        if not cut:
                            raise self.error(number, limits.too_long("the line"))
                        yield number, line.lstrip("\ufeff")
                        return
                    if not line.isascii() or "\0" in line:
                        line = self._cleaned(number, line)
                    if not line.strip(_BLANK) or line.isspace():
                        blanks += 1
                        self.limit_blanks(number, blanks, "lines")
                    if line != _DOS_END:
                        yield number, line
        except UnicodeError:
            raise self.error(number + 1, self._not_text()) from None

    def text(self) -> str:
        """The whole file in NFC. The caller has to limit its `size`."""
        try:
            with self._open_text() as stream:
                return self._cleaned(1, stream.read()).removesuffix(_DOS_END)
        except UnicodeError:
            raise self.error(None, self._not_text()) from None

    @contextmanager
    def _open_text(self) -> Iterator[io.TextIOWrapper]:
        with open_bytes(self.path) as raw:
            try:
                stream = io.TextIOWrapper(raw, self.encoding, errors="surrogateescape")
            except LookupError:
                raise self.error(None, f"unknown encoding '{self.encoding}'.") from None
            with stream:
                yield stream

    def _cleaned(self, first_line: int, text: str) -> str:
        """One line or several, in NFC. Bytes that were not text are refused with their line."""
        undecoded = None if text.isascii() else _UNDECODED.search(text)
        if undecoded:
            raise self.error(first_line + text.count("\n", 0, undecoded.start()), self._not_text())
        if first_line == 1 and self._starts_with_misread_mark(text):
            raise self.error(1, f"the file is UTF-8, not {self.encoding}. Leave `encoding` out.")
        if "\0" in text:
            line = first_line + text.count("\n", 0, text.index("\0"))
            raise self.error(line, "the line holds a NUL character, so is it text?")
        # Joined files carry byte-order marks at the start of any line.
        return unicodedata.normalize("NFC", text.lstrip("\ufeff"))

    def _starts_with_misread_mark(self, text: str) -> bool:
        """As when a file is saved again as UTF-8, and `encoding` is still the old one."""
        misread = codecs.BOM_UTF8.decode(self.encoding, "ignore").lstrip("\ufeff")
        return bool(misread) and text.startswith(misread)

    def _not_text(self) -> str:
        return f"this is not {self.encoding} text. Save the file as UTF-8, or set `encoding`."
