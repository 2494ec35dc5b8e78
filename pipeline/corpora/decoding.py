"""Turns a file's bytes into lines of text, whatever program saved it.

`SourceFile` is what every reader of a format is given. It finds the encoding, yields clean lines,
makes errors that name the file and the line, and collects notes on how the file was read.
"""

import codecs
import io
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath

import chardet

from pipeline.corpora import limits
from pipeline.corpora.compression import inner_name, open_bytes, unpacked_size
from pipeline.corpora.settings import ReadOptions
from pipeline.errors import InputError, describe_lone_surrogate

# chardet is given this much, because a file may have its first accent after megabytes of ASCII.
_HEAD_BYTES = 32_000_000
_CERTAIN_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32")
# The rivals of cp1252, such as cp850 and mac-roman, are left out. They would win by chance on a
# file with only a few accented letters.
_CANDIDATE_ENCODINGS = (
    *_CERTAIN_ENCODINGS,
    *"ascii utf-16-le utf-16-be utf-32-le utf-32-be".split(),
    *"cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp1258 cp874".split(),
    *"iso8859-2 iso8859-5 iso8859-6 iso8859-7 koi8-r koi8-u mac-cyrillic kz1048".split(),
    *"cp737 cp852 cp855 cp862 cp866 cp932 euc-jp gb18030 big5 cp949 johab".split(),
)
# What the error handler "surrogateescape" puts in place of a byte that it cannot decode.
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_BYTE_ORDER_MARK = "\ufeff"
_DOS_END_OF_FILE = "\x1a"
# A spreadsheet writes a blank row as delimiters and quotes, so those count as blank too.
_BLANK_CHARACTERS = ' \t,;|"' + _DOS_END_OF_FILE


class Guess(str):
    """A note that is also shown as a warning, since the reading is wrong if the guess is."""


@dataclass
class SourceFile:
    """A file to read, with the user's options and a record of how it was read.

    Attributes:
        path: The file, which may be compressed.
        options: The user's options for reading.
        notes: What was decided while reading. Those that are a `Guess` are also warnings.
        size: In bytes, once unpacked.
    """

    path: Path
    options: ReadOptions = field(default_factory=ReadOptions)
    notes: list[str] = field(default_factory=list)
    size: int = field(init=False)

    def __post_init__(self) -> None:
        # This refuses an enormous archive before any reader starts, so no reader has to.
        self.size = unpacked_size(self.path) if self.path.is_file() else 0

    @cached_property
    def name(self) -> str:
        """The file's name without the suffix of any compression, such as `train.csv`."""
        return inner_name(self.path)

    @property
    def stem(self) -> str:
        """The `name` without its suffix."""
        return PurePath(self.name).stem

    @property
    def suffix(self) -> str:
        """The suffix of `name`, in lower case."""
        return PurePath(self.name).suffix.casefold()

    def error(self, line: int | None, cause: str) -> InputError:
        """Returns an error to raise, which names the file and the line if there is one."""
        if line:
            return InputError(f"{self.path}, line {line}: {cause}")
        return InputError(f"{self.path}: {cause}")

    def note(self, message: str) -> None:
        """Records how the file was read. The same message is recorded only once."""
        if message not in self.notes:
            self.notes.append(message)

    def doubt(self, message: str) -> None:
        """Records a note that is also shown as a warning."""
        self.note(Guess(message))

    def require_characters(self, line: int | None, text: str) -> None:
        """Refuses half of a character, which an escape can spell though no encoding can."""
        cause = describe_lone_surrogate(text)
        if cause:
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

    def long_sentence_error(self, line: int) -> InputError:
        """Returns the error for a sentence of one word a line that starts here and never ends."""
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
            head = stream.read(_HEAD_BYTES)
            # Read on to the end of the line, since half of a character looks like a code page.
            head += stream.readline(limits.MAX_TEXT_CHARACTERS)
        detection = chardet.detect(
            head,
            max_bytes=len(head) + 1,
            include_encodings=_CANDIDATE_ENCODINGS,
            compat_names=False,
        )
        encoding = detection["encoding"]
        # chardet gives None for binary data, and takes any text that starts with "BM" for a bitmap.
        if encoding is None:
            return "utf-8"
        # It names a code page for ASCII that has a control character or mentions a charset.
        if head.isascii() and not encoding.startswith("utf"):
            return "utf-8"
        if encoding not in _CERTAIN_ENCODINGS:
            self.doubt(
                f"Not UTF-8: read as {encoding}, a guess. Set `encoding` if it is wrong; "
                "`encoding: utf-8` finds the line in a damaged UTF-8 file."
            )
        return encoding

    def lines(self, cut: bool = False) -> Iterator[tuple[int, str]]:
        """Yields each line's number, from 1, and its text in NFC without the line end.

        Args:
            cut: Whether to give the start of a line that is over the limit and stop there,
                rather than refuse it. One line may hold a whole JSON document.
        """
        limit = limits.MAX_TEXT_CHARACTERS
        number = 0
        blanks = 0
        try:
            with self._open_text() as stream:
                while raw_line := stream.readline(limit + 2):
                    number += 1
                    line = raw_line.removesuffix("\n")
                    if len(line) > limit:
                        if not cut:
                            raise self.error(number, limits.too_long("the line"))
                        yield number, line.lstrip(_BYTE_ORDER_MARK)
                        return
                    if not line.isascii() or "\0" in line:
                        line = self._check_and_normalize(number, line)
                    if not line.strip(_BLANK_CHARACTERS) or line.isspace():
                        blanks += 1
                        self.limit_blanks(number, blanks, "lines")
                    if line != _DOS_END_OF_FILE:
                        yield number, line
        except UnicodeError:
            raise self._not_text_error(number + 1) from None

    def text(self) -> str:
        """Returns the whole file in NFC. The caller has to check its `size` first."""
        try:
            with self._open_text() as stream:
                text = self._check_and_normalize(1, stream.read())
        except UnicodeError:
            raise self._not_text_error(None) from None
        return text.removesuffix(_DOS_END_OF_FILE)

    @contextmanager
    def _open_text(self) -> Iterator[io.TextIOWrapper]:
        """Opens the file as text. Bad bytes are let through, so that their line can be named."""
        with open_bytes(self.path) as raw:
            try:
                stream = io.TextIOWrapper(raw, self.encoding, errors="surrogateescape")
            except LookupError:
                raise self.error(None, f"unknown encoding '{self.encoding}'.") from None
            with stream:
                yield stream

    def _check_and_normalize(self, first_line: int, text: str) -> str:
        """Returns one line or several in NFC, and refuses bytes that were not text."""
        undecoded = None if text.isascii() else _UNDECODED_BYTE.search(text)
        if undecoded:
            line = first_line + text.count("\n", 0, undecoded.start())
            raise self._not_text_error(line)
        if first_line == 1 and self._starts_with_misread_mark(text):
            raise self.error(1, f"the file is UTF-8, not {self.encoding}. Leave `encoding` out.")
        if "\0" in text:
            line = first_line + text.count("\n", 0, text.index("\0"))
            raise self.error(line, "the line holds a NUL character, so is it text?")
        # Where files were joined into one, any line may start with a byte-order mark.
        return unicodedata.normalize("NFC", text.lstrip(_BYTE_ORDER_MARK))

    def _starts_with_misread_mark(self, text: str) -> bool:
        """Tells whether the text starts with UTF-8's byte-order mark, read in another encoding.

        That happens when a file is saved again as UTF-8, and `encoding` still names the old one.
        """
        misread_mark = codecs.BOM_UTF8.decode(self.encoding, "ignore").lstrip(_BYTE_ORDER_MARK)
        return bool(misread_mark) and text.startswith(misread_mark)

    def _not_text_error(self, line: int | None) -> InputError:
        cause = f"this is not {self.encoding} text. Save the file as UTF-8, or set `encoding`."
        return self.error(line, cause)
