"""Reads the cells of one label's column, each as a label, as a gap or as an error."""

import re
from collections.abc import Iterable

from pipeline.corpora.cells import holds_numbers
from pipeline.corpora.dates import as_year, holds_dates
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.labels import (
    MAX_INTEGER_CLASSES,
    MAX_MAGNITUDE,
    is_gap,
    is_number,
    is_sheet_error,
    plain_number,
)

# Such as 1,234, which is 1234 in English and 1.234 in German.
_AMBIGUOUS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_LEADING_ZEROS = re.compile(r"^0+(?=\d)")


class LabelColumn:
    """Turns the cells of a column into the labels that are stored.

    Args:
        source: The file, for its options, notes and errors.
        name: The label's name.
        sample: Cells from the top of the column. They tell whether `NA` is a gap among numbers,
            or a class such as North America.
        delimiter: The table's delimiter. With a semicolon, a comma is a decimal mark.
    """

    def __init__(
        self, source: SourceFile, name: str, sample: Iterable[str], delimiter: str = ""
    ) -> None:
        self._source = source
        self._name = name
        self._delimiter = delimiter
        self._skips_missing = source.options.empty_labels == "skip"
        self._is_classes = name in source.options.classification
        self._is_numeric = False
        self._is_dates = False
        if not self._is_classes:
            values = [cell for cell in sample if cell and not is_gap(cell)]
            self._is_numeric = holds_numbers(values)
            are_dates = holds_dates(values)
            self._is_dates = are_dates and name in source.options.regression
            if self._is_dates:
                source.note(f"The dates under '{name}' are read as years with a fraction.")
            elif are_dates and len(set(values)) > MAX_INTEGER_CLASSES:
                source.doubt(
                    f"'{name}' holds dates, and each is read as a class. To regress them, set "
                    f"`regression: [{name}]`; to keep the classes, `classification: [{name}]`."
                )

    def is_missing(self, cell: str) -> bool:
        """Tells whether a cell is empty or, with `empty_labels: skip`, marks a gap."""
        has_gaps = self._is_numeric or self._is_dates
        if self._skips_missing and (is_sheet_error(cell) or (has_gaps and is_gap(cell))):
            self._source.note(f"{cell} under '{self._name}' is read as a missing label.")
            return True
        return not cell

    def value(self, line: int, cell: str) -> str | None:
        """Returns the label as it is stored, or None if it is missing and may be skipped.

        Raises:
            InputError: If the cell is empty, holds a spreadsheet's error or has an unclear comma.
        """
        if self.is_missing(cell):
            if self._skips_missing:
                return None
            raise self._source.error(
                line, f"the label '{self._name}' is empty. Fill it in, or set `empty_labels: skip`."
            )
        if self._is_classes:
            return cell
        if self._is_dates:
            return self._year(line, cell)
        if not self._is_numeric and is_sheet_error(cell):
            raise self._source.error(
                line,
                f"the label '{self._name}' holds the error {cell}. Mend it, or set "
                "`empty_labels: skip`.",
            )
        if self._delimiter != ";" and _AMBIGUOUS_COMMA.fullmatch(cell):
            raise self._source.error(
                line,
                f"'{cell}' under '{self._name}' may hold a decimal or a thousands comma. "
                "Use a point.",
            )
        return plain_number(cell)

    def _year(self, line: int, cell: str) -> str:
        """Returns a date as a number. 01/02/2024 could be either of two days, and is refused."""
        year = as_year(cell)
        if year is None:
            raise self._source.error(
                line, f"'{self._name}' holds dates. Write '{cell}' as year-month-day: 2024-02-01."
            )
        return repr(year)

    def number(self, line: int, cell: str) -> float:
        """Returns the value of a cell that has to be a number. Here `007` counts as 7."""
        label = self.value(line, cell) or ""
        digits = _LEADING_ZEROS.sub("", label)
        place = f"'{cell}' under '{self._name}'"
        if not is_number(digits):
            advice = " If it marks a gap, set `empty_labels: skip`." if is_gap(cell) else ""
            raise self._source.error(line, f"{place} is not a number.{advice}")
        number = float(digits)
        if abs(number) > MAX_MAGNITUDE:
            raise self._source.error(line, f"{place} is beyond ±{MAX_MAGNITUDE:g}.")
        return number
