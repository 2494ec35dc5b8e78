"""Works out the layout of a file that has one word on each line.

Such files seldom have a header, and follow no standard. So their contents have to show what
separates the columns, which column holds the words, and which columns hold BIO tags.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from pipeline.corpora.bio import is_bio
from pipeline.corpora.column_names import names_words_or_text

DOCUMENT_START = "-DOCSTART-"
# `str.split` would also split at a no-break space, which may be a word or part of one.
_SPACES = re.compile(r"[ \t]+")
# This matches `# newdoc`, `# newpar` and `# key = value`.
_KEYED_COMMENT = re.compile(r"#\s*(new(doc|par)\b|\S+ =)")
_MAX_DISTINCT_VALUES = 1000
_NEARLY_ALL = 0.9


class Separation(NamedTuple):
    """A separation says how a file's lines divide into columns."""

    tabs_only: bool
    """Whether only tabs separate columns. Otherwise any run of spaces and tabs does."""
    width: int
    """How many columns most lines have."""


def split_cells(line: str, tabs_only: bool) -> list[str]:
    """Split a line at each tab, or else at each run of spaces and tabs."""
    if not tabs_only:
        return _SPACES.split(line.strip(" \t"))
    return [cell.strip(" ") for cell in line.rstrip(" \t").split("\t")]


def is_span_tag(value: str) -> bool:
    """Tell whether a value is a tag of BIO or a like scheme, with or without a type."""
    return value in ("O", "B", "I") or is_bio([value])


def is_word_line(line: str) -> bool:
    """Tell whether a line is surely a word's. One that starts with `#` may be a comment."""
    return bool(line.strip()) and not line.lstrip().startswith(("#", DOCUMENT_START))


def find_separation(lines: Sequence[str]) -> Separation:
    """Choose tabs or spaces, whichever gives more of the lines the same number of columns."""
    tab_widths = Counter(len(split_cells(line, tabs_only=True)) for line in lines)
    space_widths = Counter(len(split_cells(line, tabs_only=False)) for line in lines)
    tab_width, tab_count = tab_widths.most_common(1)[0]
    space_width, space_count = space_widths.most_common(1)[0]
    if tab_width > 1 and tab_count >= space_count:
        return Separation(tabs_only=True, width=tab_width)
    return Separation(tabs_only=False, width=space_width)


class _ColumnTally:
    """A tally counts the values in each column, up to a limit on distinct values."""

    def __init__(self, width: int) -> None:
        self.value_counts: list[Counter[str]] = [Counter() for _ in range(width)]
        self.rows = 0
        self.numbered_rows = 0

    def add(self, cells: list[str]) -> None:
        """Count the cells of one row."""
        self.rows += 1
        if cells[0].isdecimal():
            self.numbered_rows += 1
        for counts, cell in zip(self.value_counts, cells, strict=False):
            if len(counts) < _MAX_DISTINCT_VALUES or cell in counts:
                counts[cell] += 1


@dataclass(frozen=True)
class Layout:
    """A layout says what each column of a file holds. Columns count from 0."""

    tabs_only: bool
    width: int
    header: list[str] | None
    is_numbered: bool
    """Whether the first column holds numbers, and not words."""
    value_counts: list[Counter[str]]
    """How often each value occurs in each column, for up to a thousand distinct values."""
    span_columns: list[int]
    """The columns that hold BIO tags."""

    @classmethod
    def infer(cls, lines: Iterable[str], separation: Separation) -> Self:
        """Infer the layout in one pass over the lines, of which at least one must be a word's."""
        tabs_only, width = separation
        rows = (split_cells(line, tabs_only) for line in lines if is_word_line(line))
        first_row = next(rows)
        tally = _ColumnTally(width)
        for cells in rows:
            tally.add(cells)
        # The first row is judged against the others, so it is counted last.
        has_header = _is_header(first_row, tally.value_counts)
        if not has_header:
            tally.add(first_row)

        span_columns = []
        for column, counts in enumerate(tally.value_counts):
            if _marks_spans(counts, tally.rows):
                span_columns.append(column)
        return cls(
            tabs_only=tabs_only,
            width=width,
            header=first_row if has_header else None,
            is_numbered=tally.numbered_rows > _NEARLY_ALL * tally.rows,
            value_counts=tally.value_counts,
            span_columns=span_columns,
        )

    @property
    def word_column(self) -> int:
        """The words come first, or after a number, or after a tag as in MIT's movie queries."""
        if self.is_numbered or self.span_columns == [0]:
            return 1
        return 0

    def is_comment(self, line: str, within_sentence: bool) -> bool:
        """Tell a comment from the line of a hashtag, or of the word `#`.

        Args:
            line: A line that is not blank.
            within_sentence: Whether a word of the same sentence has come before it.
        """
        if not line.lstrip().startswith("#"):
            return False
        if self.word_column > 0:
            # No number or tag starts with `#`.
            return True
        cells = split_cells(line, self.tabs_only)
        if len(cells) != self.width:
            return not within_sentence or line.lstrip().startswith("# ")
        if self.span_columns:
            return not within_sentence and not is_span_tag(cells[self.span_columns[-1]])
        if _KEYED_COMMENT.match(line.lstrip()):
            return True
        if cells[0] != "#" or self.tabs_only or within_sentence:
            return False
        # A comment such as `# first` has as many cells as a word, but its last one is no tag.
        last_cell = cells[-1]
        is_tag = last_cell in self.value_counts[-1] or last_cell == "#" or not last_cell.islower()
        return not is_tag


def _is_header(first_row: list[str], value_counts: list[Counter[str]]) -> bool:
    """Tell a header from a sentence that starts with a word such as `word` or `text`."""
    if not names_words_or_text(first_row):
        return False
    for cell, counts in zip(first_row[1:], value_counts[1:], strict=False):
        if not names_words_or_text([cell]) and (is_span_tag(cell) or cell in counts):
            return False
    return True


def _marks_spans(counts: Counter[str], row_count: int) -> bool:
    """Tell whether a column holds BIO tags.

    It may have a few typos, or no entities at all. Neither should make the reader take its labels
    from another column.
    """
    if set(counts) == {"O"}:
        return True
    tags = {value for value in counts if is_span_tag(value)}
    return is_bio(tags) and sum(counts[tag] for tag in tags) > _NEARLY_ALL * row_count
