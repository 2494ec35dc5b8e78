"""Checks the cells of a table's used columns, and parses those that are printed lists."""

from collections.abc import Iterator
from typing import Any

from pipeline.corpora import limits
from pipeline.corpora.cells import ErrorCell, cell_text
from pipeline.corpora.columns import Columns
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.printed_lists import holds_word_lists, parse_printed_list


class CellChecker:
    """Makes each used cell of a row a string or a list of strings, or refuses the row.

    Args:
        source: The file, for its options, notes and errors.
        header: Each column's name.
        columns: Their roles.
        sample: The cells of the first rows, which show the columns that hold printed lists.
        delimiter: The table's delimiter, or "" if its format has none.
    """

    def __init__(
        self,
        source: SourceFile,
        header: list[str],
        columns: Columns,
        sample: list[list[Any]],
        delimiter: str,
    ) -> None:
        self._source = source
        self._header = header
        self._sample = sample
        self._used_positions = columns.used_positions()
        self._label_positions = columns.label_positions()
        self._text_positions = (columns.content(), columns.second)
        self._list_positions = _find_printed_lists(columns, sample)
        self._named_width = max(position for position, name in enumerate(header) if name) + 1
        # In delimited text, a cell beyond the last name comes from a delimiter that was not quoted.
        self._allowed_width = self._named_width if delimiter else len(header)

    def sample_values(self, positions: list[int]) -> Iterator[str]:
        """Yields the sample's values in these columns. A list gives each of its items."""
        for position in positions:
            for cells in self._sample:
                cell = cells[position]
                if position in self._list_positions and isinstance(cell, str):
                    yield from parse_printed_list(cell) or []
                elif isinstance(cell, list):
                    yield from cell
                else:
                    yield cell_text(cell)

    def check_row(self, line: int, cells: list[Any]) -> None:
        """Converts the used cells in place.

        Raises:
            InputError: If the row has too many cells, or a used one is too long or is damaged.
        """
        if any(cells[self._allowed_width :]):
            whose = "the header's" if self._source.options.header else "the usual"
            raise self._source.error(
                line,
                f"the row has more cells than {whose} {self._named_width}. Is a cell unquoted?",
            )
        for position in self._used_positions:
            cell = cells[position]
            length = len(" ".join(cell)) if isinstance(cell, list) else len(cell)
            if length > limits.MAX_TEXT_CHARACTERS:
                cause = limits.too_long(f"the cell under '{self._header[position]}'")
                raise self._source.error(line, cause)
            cell = self._convert(line, cell, position)
            self._source.require_characters(line, cell if isinstance(cell, str) else " ".join(cell))
            cells[position] = cell

    def require_cell(self, line: int, cells: list[Any], position: int) -> Any:
        """Returns a cell, and refuses it if it is empty."""
        if not cells[position]:
            raise self._source.error(line, f"the cell under '{self._header[position]}' is empty.")
        return cells[position]

    def _convert(self, line: int, cell: Any, position: int) -> str | list[str]:
        """Returns one used cell as a string or a list of strings."""
        if isinstance(cell, str):
            if cell and position in self._list_positions:
                return self._parse_list(line, cell, position)
            # Only a text may be wanted untrimmed, so any other cell forgets its original.
            return cell if position in self._text_positions else str(cell)
        if isinstance(cell, list):
            return cell
        if isinstance(cell, ErrorCell):
            self._skip_or_refuse(line, cell, position)
            return ""
        if isinstance(cell, dict) and position in self._text_positions:
            name = self._header[position]
            raise self._source.error(line, f"'{name}' holds an object, not text or words.")
        return cell_text(cell)

    def _parse_list(self, line: int, cell: str, position: int) -> list[str]:
        """Parses a cell of a column of printed lists, and refuses one that is no such list."""
        items = parse_printed_list(cell)
        if items is None:
            name = self._header[position]
            raise self._source.error(
                line, f"the cell under '{name}' is not a whole list, as the others are."
            )
        return items

    def _skip_or_refuse(self, line: int, cell: ErrorCell, position: int) -> None:
        """Notes a workbook's error as a missing label if it may be skipped, or else refuses it."""
        name = self._header[position]
        is_label = position in self._label_positions
        if is_label and self._source.options.empty_labels == "skip":
            self._source.note(f"{cell.code} under '{name}' is read as a missing label.")
            return
        advice = ", or set `empty_labels: skip`" if is_label else ""
        raise self._source.error(
            line, f"the cell under '{name}' holds the error {cell.code}. Mend it{advice}."
        )


def _find_printed_lists(columns: Columns, sample: list[list[Any]]) -> list[int]:
    """Returns the columns whose text stands for lists: of words, or of a label for each word."""
    content = columns.content()
    positions = []
    for position in (content, columns.second):
        if position is not None and holds_word_lists(_string_cells(sample, position)):
            positions.append(position)

    words_are_printed = content in positions
    for position in columns.label_positions():
        string_cells = _string_cells(sample, position)
        if not string_cells:
            continue
        list_count = 0
        for cells in sample:
            if _is_label_list(cells[position], cells[content], words_are_printed):
                list_count += 1
        if list_count > len(string_cells) / 2:
            positions.append(position)
    return positions


def _string_cells(sample: list[list[Any]], position: int) -> list[str]:
    """Returns those cells of a column that are strings and are not empty."""
    column = [cells[position] for cells in sample]
    return [cell for cell in column if cell and isinstance(cell, str)]


def _is_label_list(cell: Any, content: Any, words_are_printed: bool) -> bool:
    """Tells whether a cell is a printed list with a label for each word of `content`."""
    labels = parse_printed_list(str(cell))
    if labels is None:
        return False
    if words_are_printed or isinstance(content, list):
        return True
    # Beside running text, `[1, 0]` may be one label. Only its length shows that it is per word.
    return len(labels) > 1 and len(labels) == len(str(content).split())
