"""Finds the header of a table, if it has one.

A table may have titles above its header. And a row of data may look like a header, because a class
can be called `review` or `topic`. So a row with a usual name is also compared with the other rows.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from pipeline.corpora.cells import Row, by_column, cell_text, holds_sentences, is_sentence
from pipeline.corpora.column_names import (
    LOOSE_PAIRS,
    PROMPT_NAMES,
    RESPONSE_NAMES,
    column_key,
    is_usual_name,
    names_a_label,
    names_words_or_text,
)
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.settings import NUMBERED_PREFIX, PromptOptions, ReadOptions

TOP_ROWS = 30
"""The header is looked for among this many rows."""


def find_header(rows: Sequence[Row], options: ReadOptions) -> int | None:
    """Finds the first of the top rows that names the text, or else a label, or else a pair.

    Where the options name the text, the words, the good sentences or the prompts, only those
    names count.

    Returns:
        Its index in `rows`, or None if no row looks like a header.
    """
    top = _as_texts(rows[:TOP_ROWS])
    chosen_names = [options.text_column, options.word_column, options.good_column]
    chosen_names += options.prompt_column or ()
    chosen_keys = {column_key(name) for name in chosen_names if name}
    if chosen_keys:
        for index, row in enumerate(top):
            if any(column_key(cell) in chosen_keys for cell in row):
                return index
        return None

    for names_a_role in (names_words_or_text, names_a_label):
        for index, row in enumerate(top):
            usual_names = [cell for cell in row if is_usual_name(cell)]
            if names_a_role(usual_names) and not _is_data(top, index):
                return index

    for index, row in enumerate(top):
        keys = {column_key(cell) for cell in row}
        names_prompts = not keys.isdisjoint(PROMPT_NAMES)
        if not isinstance(options, PromptOptions):
            # In a corpus, a prompt comes with its answer.
            names_prompts &= not keys.isdisjoint(RESPONSE_NAMES)
        if names_prompts or any(keys.issuperset(pair) for pair in LOOSE_PAIRS):
            return index
    return None


def filled_rows(source: SourceFile, rows: Iterable[Row]) -> Iterator[Row]:
    """Yields the rows that hold something, and refuses endless blank ones."""
    blanks = 0
    for line, cells in rows:
        if any(map(cell_text, cells)):
            yield line, cells
        else:
            blanks += 1
            source.limit_blanks(line, blanks)


def take_header(source: SourceFile, rows: Iterable[Row]) -> tuple[list[Any], Iterator[Row]]:
    """Separates the names of the columns from the rows of data.

    Args:
        source: With `header: false` among its options, the columns are named by their numbers.
        rows: They start with the header, if there is one.

    Returns:
        The names, and the rows of data that are not blank.

    Raises:
        InputError: If a header is expected, and the first row looks like data.
    """
    options = source.options
    remaining_rows = filled_rows(source, rows)
    top = list(islice(remaining_rows, TOP_ROWS))
    if not top:
        return [], remaining_rows
    line, first_cells = top[0]

    if not options.header:
        if find_header(top, ReadOptions()) == 0:
            source.doubt(f"{source.name}: line {line} looks like a header, and is read as data.")
        widths = Counter(len(cells) for _, cells in top)
        usual_width, _ = widths.most_common(1)[0]
        names = [f"{NUMBERED_PREFIX}{position}" for position in range(usual_width)]
        return names, chain(top, remaining_rows)

    is_text_named = options.text_column or options.word_column or options.prompt_column
    if not is_text_named and _is_data(_as_texts(top), 0):
        raise source.error(
            line,
            "this row looks like data, and a header is needed. Set `header: false` if there is "
            "none, `text_column` if this is it, or `format: text` for a sentence a line.",
        )
    return first_cells, chain(top[1:], remaining_rows)


def _as_texts(rows: Sequence[Row]) -> list[list[str]]:
    """Returns the cells of each row as text, without the numbers of the lines."""
    return [list(map(cell_text, cells)) for _, cells in rows]


def _is_data(top: list[list[str]], index: int) -> bool:
    """Tells whether the row at `index` is like the other top rows, and so is no header."""
    row = top[index]
    # A title has fewer cells than the header. A row above that has as many is data.
    data_above = [cells for cells in top[:index] if _count_filled(cells) >= _count_filled(row) > 1]
    other_rows = [cells for cells in data_above + top[index + 1 :] if cells != row]
    columns = by_column(other_rows, len(row))

    name_positions = [position for position, cell in enumerate(row) if is_usual_name(cell)]
    if len(name_positions) > 1:
        return False
    if any(holds_sentences(columns[position]) for position in name_positions):
        return False

    name_recurs = any(row[position] in columns[position] for position in name_positions)
    sentences = []
    for cell, column in zip(row, columns, strict=True):
        if is_sentence(cell) and holds_sentences(column):
            sentences.append(cell)
    if data_above:
        return name_recurs or bool(sentences)
    # A header may be a question from a survey, so only a statement shows that the row is data.
    if any(sentence.endswith((".", "!", "。")) for sentence in sentences):
        return True
    return name_recurs and any(holds_sentences(column) for column in columns)


def _count_filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")
