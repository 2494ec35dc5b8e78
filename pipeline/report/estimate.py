"""A reported number, which knows its metric, its unit, its interval and its sample size.

A sentence, a cell of the page, a CSV and a LaTeX table are all rendered from the same `Estimate`,
so they cannot disagree on what it is or on how it is rounded.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import nan
from typing import Any, Self

import pandas as pd

from pipeline.report.wording import is_share, metric_name, round_score

# The columns in which a table of scores may give the number of items behind a row.
SIZE_COLUMNS = ("examples", "pairs", "items", "rows")
# A bound that is nearer to zero than this is zero.
_ROUNDING_ERROR = 1e-12
_UNITS = {"information": "bits", "bits_per_token": "bits a token", "code_length": "bits"}


@dataclass(frozen=True)
class Estimate:
    """A score, or a difference between two scores. `str` gives it as a reader is shown it."""

    value: float
    """As it was computed: a share is a fraction. NaN where there is no score."""
    metric: str
    low: float = nan
    high: float = nan
    """The ends of the 95% interval, if it has one."""
    size: int | None = None
    """How many test examples, pairs or other items it was measured on."""
    is_difference: bool = False

    @classmethod
    def from_row(
        cls, row: Any, column: str = "value", metric: str = "", is_difference: bool = False
    ) -> Self:
        """Reads one number, with its interval and size, from a row of a table of scores.

        Args:
            row: A Series, or a row from `itertuples`.
            column: The number's column. Its interval is in `<column>_low` and `<column>_high`.
                That of a table's main number, `value` or else `difference`, is in `ci_low` and
                `ci_high`.
            metric: The number's metric, if it is not in the row's column `metric`.
            is_difference: Whether the number is one score less another.
        """
        fields = row.to_dict() if isinstance(row, pd.Series) else row._asdict()
        ends = [_as_float(fields[name]) for name in interval_columns(column, list(fields))]
        low, high = ends or (nan, nan)
        sizes = [fields[name] for name in SIZE_COLUMNS if pd.notna(fields.get(name))]
        return cls(
            value=_as_float(fields[column]),
            metric=metric or fields["metric"],
            low=low,
            high=high,
            size=int(sizes[0]) if sizes else None,
            is_difference=is_difference,
        )

    @classmethod
    def from_column(
        cls,
        scores: pd.DataFrame,
        column: str = "value",
        interval: Sequence[str] = (),
        metric: str | Sequence[str] = "",
        is_difference: bool = False,
    ) -> list[Self]:
        """Reads one number from every row of a table, much faster than `from_row` would.

        Args:
            scores: Rows of a table of scores.
            column: The numbers' column.
            interval: The columns of the interval's two ends, if it is wanted.
            metric: One for all rows, or one for each. The default is the column `metric`.
            is_difference: Whether each number is one score less another.
        """
        count = len(scores)
        if not isinstance(metric, str):
            metrics = metric
        elif metric or "metric" not in scores:
            metrics = [metric] * count
        else:
            metrics = scores["metric"].tolist()
        values = scores[column].astype(float).tolist()
        lows = highs = [nan] * count
        if interval:
            lows = scores[interval[0]].astype(float).tolist()
            highs = scores[interval[1]].astype(float).tolist()
        rows = zip(values, metrics, lows, highs, _sizes(scores), strict=True)
        return [cls(*row, is_difference) for row in rows]

    @property
    def is_signed(self) -> bool:
        """Whether it is written with its sign. Selectivity is a difference by its nature."""
        return self.is_difference or self.metric == "selectivity"

    @property
    def unit(self) -> str:
        """The unit that it is shown in: percent, points, bits, or none."""
        if is_share(self.metric):
            return "points" if self.is_signed else "%"
        return _UNITS.get(self.metric, "")

    @property
    def scale(self) -> int:
        """What `value`, `low` and `high` are multiplied by to be in `unit`."""
        return 100 if is_share(self.metric) else 1

    @property
    def has_interval(self) -> bool:
        return not (pd.isna(self.low) or pd.isna(self.high))

    def without_interval(self) -> Self:
        return replace(self, low=nan, high=nan)

    def reversed(self) -> Self:
        """Turns the difference a less b into b less a."""
        return replace(self, value=-self.value, low=-self.high, high=-self.low)

    def with_metric(self) -> str:
        """Writes it after its metric's name, as in "accuracy 84.6% (80.1 to 88.0)"."""
        return f"{metric_name(self.metric)} {self}"

    def magnitude(self) -> str:
        """Writes the size of a difference without its sign or interval, as in "1.0 points"."""
        absolute = replace(self.without_interval(), value=abs(self.value), is_difference=True)
        return str(absolute).removeprefix("+")

    def for_paper(self, mark: str = "") -> str:
        """Writes it as in "84.6* [80.1, 88.0]", for a table whose caption gives the unit.

        Args:
            mark: The sign of a test's result. It is written only beside an interval.
        """
        text = round_score(self.value, self.metric, self.is_difference)
        if not self.has_interval:
            return text
        low = round_score(self.low, self.metric)
        high = round_score(self.high, self.metric)
        return f"{text}{mark} [{low}, {high}]"

    def __str__(self) -> str:
        """Writes it as in "84.6% (80.1 to 88.0)" or "+1.0 points (+0.5 to +1.6)"."""
        if pd.isna(self.value):
            return ""
        is_signed = self.is_signed
        text = round_score(self.value, self.metric, is_signed)
        # Other units are part of the metric's name.
        if is_share(self.metric):
            text += " points" if is_signed else "%"
        if self.has_interval:
            text += f" ({self._bound(self.low)} to {self._bound(self.high)})"
        return text

    def _bound(self, end: float) -> str:
        """Writes an end of the interval. One that rounds to zero still shows its side of zero."""
        text = round_score(end, self.metric, self.is_signed)
        return text.replace("+", "−") if end < -_ROUNDING_ERROR else text


def interval_columns(column: str, columns: list[str]) -> list[str]:
    """Names the two of a table's `columns` that hold the interval of `column`, if there are any."""
    if f"{column}_low" in columns:
        return [f"{column}_low", f"{column}_high"]
    main_column = "value" if "value" in columns else "difference"
    if column == main_column and "ci_low" in columns:
        return ["ci_low", "ci_high"]
    return []


def _sizes(scores: pd.DataFrame) -> list[int | None]:
    """Reads how many items each row was measured on, from the first column that says."""
    sizes: list[int | None] = [None] * len(scores)
    for column in SIZE_COLUMNS:
        if column in scores:
            for row, size in enumerate(scores[column].tolist()):
                if sizes[row] is None and pd.notna(size):
                    sizes[row] = int(size)
    return sizes


def _as_float(cell: Any) -> float:
    """Turns each of pandas' kinds of missing value into NaN."""
    return nan if pd.isna(cell) else float(cell)
