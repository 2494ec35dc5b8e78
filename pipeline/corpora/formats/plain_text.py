"""Plain text with one sentence on each line, or with a minimal pair on each two.

This format gets every file that no other one recognises. So it warns if the lines seem to hold
labels, which would otherwise become part of the model's input.
"""

from collections.abc import Iterator

from pipeline.corpora.cells import Row, holds_numbers
from pipeline.corpora.column_names import is_usual_name
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.formats.head import Head
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.table import read_table

SUFFIXES = (".txt",)
# Fewer lines than this may all start or end with a number by chance.
_MIN_LINES = 10


def recognises(name: str, head: list[str]) -> bool:
    """Accept any file."""
    return True


def read(source: SourceFile) -> Iterator[Sentence]:
    """Yield a sentence for each line that is not blank."""
    if source.options.pair_lines:
        header = ["sentence_good", "sentence_bad"]
        if source.options.pair_lines == "bad_first":
            header.reverse()
        yield from read_table(source, header, _pairs_of_lines(source))
        return
    if source.options.format == "auto":
        sign = _sign_of_columns(Head(source))
        if sign:
            source.doubt(f"{source.name} is read as plain text, but {sign} Or set `format: text`.")
    for _, line in source.lines():
        text = line.strip()
        if text:
            yield Sentence.from_text(text)


def _pairs_of_lines(source: SourceFile) -> Iterator[Row]:
    """Yield each two lines that are not blank as one row."""
    lines = ((number, line) for number, line in source.lines() if line.strip())
    for number, first in lines:
        _, second = next(lines, (None, None))
        if second is None:
            raise source.error(number, "`pair_lines` is set, and this last line has no partner.")
        yield number, [first, second]


def _sign_of_columns(head: Head) -> str | None:
    """Say why the file may be a table and how to have it read as one, or return None."""
    rows = [line.split() for line in head]
    if len(rows[0]) > 1 and all(is_usual_name(word.strip('"')) for word in rows[0]):
        return "it starts with a header. Put tabs between its columns."
    if len(rows) < _MIN_LINES:
        return None
    if holds_numbers([words[0] for words in rows]):
        return "each line starts with a number. If that is a label, set `format: label_first`."
    last_words = [words[-1] for words in rows]
    if holds_numbers(last_words):
        numbers_recur = len(set(last_words)) <= len(rows) / 2
        if numbers_recur and not any(word.endswith(".") for word in last_words):
            return "each line ends in a number. If that is a label, put a tab before it."
    return None
