"""Which row of a table is its header, if it has one."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from pipeline.corpora.cells import Row, by_column, cell_text, holds_sentences, is_sentence
from pipeline.corpora.column_names import (
    LOOSE_PAIRS,
    column_key,
    is_usual_name,
    names_a_label,
    names_words_or_text,
)
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.settings import NUMBERED, ReadOptions

TOP_ROWS = 30


def find_header(rows: Sequence[Row], options: ReadOptions) -> int | None:
    """The first of the top rows that names the text, a label or a pair. Above it are titles."""
    top = [list(map(cell_text, cells)) for _, cells in rows[:TOP_ROWS]]
    named = options.text_column, options.word_column, options.good_column
    if chosen := {column_key(name) for name in named if name}:
        return next((at for at, row in enumerate(top) if chosen & set(map(column_key, row))), None)
    for names in (names_words_or_text, names_a_label):
        for at, row in enumerate(top):
            if names(list(filter(is_usual_name, row))) and not _is_data(top, at):
                return at
    keys = (set(map(column_key, row)) for row in top)
    return next((at for at, row in enumerate(keys) if any(map(row.issuperset, LOOSE_PAIRS))), None)


def filled_rows(source: SourceFile, rows: Iterable[Row]) -> Iterator[Row]:
    """The rows that hold something. Endless blank ones are refused."""
    blanks = 0
    for line, cells in rows:
        if any(map(cell_text, cells)):
            yield line, cells
        else:
            blanks += 1
            source.limit_blanks(line, blanks)


def take_header(source: SourceFile, rows: Iterable[Row]) -> tuple[list[Any], Iterator[Row]]:
    """The names of the columns, and the rows of data. The header, if any, is the first row."""
    options = source.options
    filled = filled_rows(source, rows)
    top = list(islice(filled, TOP_ROWS))
    if not top:
        return [], filled
    line, first = top[0]
    if not options.header:
        if find_header(top, ReadOptions()) == 0:
            source.doubt(f"{source.name}: line {line} looks like a header, and is read as data.")
        width = Counter(len(cells) for _, cells in top).most_common(1)[0][0]
        return [f"{NUMBERED}{at}" for at in range(width)], chain(top, filled)
    cells = [list(map(cell_text, cells)) for _, cells in top]
    if not (options.text_column or options.word_column) and _is_data(cells, 0):
        raise source.error(
            line,
            "this row looks like data, and a header is needed. Set `header: false` if there is "
            "none, `text_column` if this is it, or `format: text` for a sentence a line.",
        )
    return first, chain(top[1:], filled)


def _is_data(top: list[list[str]], at: int) -> bool:
    """A class may be called `review` or `topic`. Its row is then like the other rows."""
    row = top[at]
    alike = [cells for cells in top[:at] if _filled(cells) >= _filled(row) > 1]
    columns = by_column([cells for cells in alike + top[at + 1 :] if cells != row], len(row))
    named = [index for index, cell in enumerate(row) if is_usual_name(cell)]
    if len(named) > 1 or any(holds_sentences(columns[index]) for index in named):
        return False
    recurs = any(row[index] in columns[index] for index in named)
    among_sentences = [
        cell
        for cell, column in zip(row, columns, strict=True)
        if is_sentence(cell) and holds_sentences(column)
    ]
    if alike:
        return recurs or bool(among_sentences)
    # A header may be a question from a survey.
    is_statement = any(cell.endswith((".", "!", "。")) for cell in among_sentences)
    return is_statement or (recurs and any(map(holds_sentences, columns)))


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))
