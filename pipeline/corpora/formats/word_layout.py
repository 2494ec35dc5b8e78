"""How a file with a word a line is laid out: what splits its columns, and which holds what."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pipeline.corpora.bio import is_bio
from pipeline.corpora.column_names import names_words_or_text

DOCUMENT_START = "-DOCSTART-"
# Not `str.split`, to which a no-break space is no word.
_SPACES = re.compile(r"[ \t]+")
_KEYED_COMMENT = re.compile(r"#\s*(new(doc|par)\b|\S+ =)")
_KEPT_VALUES = 1000
_NEARLY_ALL = 0.9


def split_cells(line: str, tabs: bool) -> list[str]:
    if not tabs:
        return _SPACES.split(line.strip(" \t"))
    return [cell.strip(" ") for cell in line.rstrip(" \t").split("\t")]


def is_span_tag(value: str) -> bool:
    return value in ("O", "B", "I") or is_bio([value])


def is_row(line: str) -> bool:
    """Whether it is beyond doubt a word's line. One that starts with `#` may be a comment."""
    return bool(line.strip()) and not line.lstrip().startswith(("#", DOCUMENT_START))


def separation(lines: Sequence[str]) -> tuple[bool, int]:
    """Whether tabs alone split the columns, and how many most lines have."""
    (tabbed, by_tabs), (spaced, by_spaces) = (
        Counter(len(split_cells(line, tabs)) for line in lines).most_common(1)[0]
        for tabs in (True, False)
    )
    return (True, tabbed) if tabbed > 1 and by_tabs >= by_spaces else (False, spaced)


@dataclass(frozen=True)
class Layout:
    tabs: bool
    width: int
    header: list[str] | None
    numbered: bool
    """Whether the first column holds numbers rather than words."""
    values: list[Counter[str]]
    """Each column's values, up to a thousand distinct ones."""
    span_columns: list[int]

    @classmethod
    def of(cls, lines: Iterable[str], tabs: bool, width: int) -> "Layout":
        rows = (split_cells(line, tabs) for line in lines if is_row(line))
        first = next(rows)
        values: list[Counter[str]] = [Counter() for _ in range(width)]
        total = numbers = 0

        def count(cells: list[str]) -> None:
            nonlocal total, numbers
            total, numbers = total + 1, numbers + cells[0].isdecimal()
            for seen, cell in zip(values, cells, strict=False):
                if len(seen) < _KEPT_VALUES or cell in seen:
                    seen[cell] += 1

        for cells in rows:
            count(cells)
        is_header = names_words_or_text(first) and not any(
            is_span_tag(cell) or cell in seen
            for cell, seen in zip(first[1:], values[1:], strict=False)
            if not names_words_or_text([cell])
        )
        if not is_header:
            count(first)
        spans = [at for at, seen in enumerate(values) if _marks_spans(seen, total)]
        numbered = numbers > _NEARLY_ALL * total
        return cls(tabs, width, first if is_header else None, numbered, values, spans)

    @property
    def word(self) -> int:
        """Some files, such as MIT's movie queries, put the tag first."""
        return int(self.numbered or self.span_columns == [0])

    def is_comment(self, line: str, within_sentence: bool) -> bool:
        """`#` also starts hashtags, and is a word itself."""
        if not line.lstrip().startswith("#"):
            return False
        cells = split_cells(line, self.tabs)
        if self.word:
            return True
        if len(cells) != self.width:
            return not within_sentence or line.lstrip().startswith("# ")
        if self.span_columns:
            return not within_sentence and not is_span_tag(cells[self.span_columns[-1]])
        if _KEYED_COMMENT.match(line.lstrip()):
            return True
        is_tagged = cells[-1] in self.values[-1] or cells[-1] == "#" or not cells[-1].islower()
        return cells[0] == "#" and not (self.tabs or within_sentence or is_tagged)


def _marks_spans(values: Counter[str], total: int) -> bool:
    """Neither a typo nor a file without entities may move the choice to another column."""
    tags = {value for value in values if is_span_tag(value)}
    if set(values) == {"O"}:
        return True
    return is_bio(tags) and sum(values[tag] for tag in tags) > _NEARLY_ALL * total
