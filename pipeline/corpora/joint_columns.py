"""Reads the cells of a joint label, which is several numeric columns that make one task."""

from collections.abc import Iterable, Sequence

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.label_column import LabelColumn
from pipeline.store.joint_label import join_numbers


class JointColumns:
    """Turns a row's cells in the columns of one entry of `joint_labels` into one label.

    Args:
        source: The file, for its options, notes and errors.
        name: The joint label's name.
        samples: For each of its columns, cells from the top.
        delimiter: The table's delimiter. With a semicolon, a comma is a decimal mark.
    """

    def __init__(
        self, source: SourceFile, name: str, samples: Sequence[Iterable[str]], delimiter: str
    ) -> None:
        self._source = source
        self._name = name
        self._columns = []
        for column, sample in zip(source.options.joint_labels[name], samples, strict=True):
            self._columns.append(LabelColumn(source, column, sample, delimiter))

    def value(self, line: int, cells: Sequence[str]) -> str | None:
        """Returns the label as it is stored, or None if a cell is missing and may be skipped.

        Raises:
            InputError: If a cell is not a number, or is missing and may not be skipped.
        """
        numbers = []
        for column, cell in zip(self._columns, cells, strict=True):
            if column.value(line, cell) is None:
                self._source.note(f"Rows that lack a column of '{self._name}' are left out of it.")
                return None
            numbers.append(column.number(line, cell))
        return join_numbers(numbers)
