"""The cells of a label's column, as labels or as gaps."""

import re
from collections.abc import Iterable

from pipeline.corpora.cells import holds_numbers
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.labels import MAX_MAGNITUDE, is_gap, is_number, is_sheet_error, plain_number

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class LabelColumn:
    """`sample` tells whether `NA` is a gap among numbers, or a class such as North America."""

    def __init__(
        self, source: SourceFile, name: str, sample: Iterable[str], delimiter: str = ""
    ) -> None:
        self._source, self._name, self._delimiter = source, name, delimiter
        self._skip = source.options.empty_labels == "skip"
        self._as_classes = name in source.options.classification
        self._numeric = not self._as_classes and holds_numbers(
            [cell for cell in sample if cell and not is_gap(cell)]
        )

    def is_missing(self, cell: str) -> bool:
        if self._skip and (is_sheet_error(cell) or (self._numeric and is_gap(cell))):
            self._source.note(f"{cell} under '{self._name}' is read as a missing label.")
            return True
        return not cell

    def value(self, line: int, cell: str) -> str | None:
        """The label as it is stored, or None if it is missing and may be."""
        if self.is_missing(cell):
            if self._skip:
                return None
            raise self._source.error(
                line, f"the label '{self._name}' is empty. Fill it in, or set `empty_labels: skip`."
            )
        if self._as_classes:
            return cell
        if not self._numeric and is_sheet_error(cell):
            raise self._source.error(
                line,
                f"the label '{self._name}' holds the error {cell}. Mend it, or set "
                "`empty_labels: skip`.",
            )
        if self._delimiter != ";" and _THOUSANDS.fullmatch(cell):
            raise self._source.error(
                line,
                f"'{cell}' under '{self._name}' may hold a decimal or a thousands comma. "
                "Use a point.",
            )
        return plain_number(cell)

    def number(self, line: int, cell: str) -> float:
        number = re.sub(r"^0+(?=\d)", "", self.value(line, cell) or "")
        place = f"'{cell}' under '{self._name}'"
        if not is_number(number):
            advice = " If it marks a gap, set `empty_labels: skip`." if is_gap(cell) else ""
            raise self._source.error(line, f"{place} is not a number.{advice}")
        if abs(float(number)) > MAX_MAGNITUDE:
            raise self._source.error(line, f"{place} is beyond ±{MAX_MAGNITUDE:g}.")
        return float(number)
