"""The content of a paper's table: the record that an analysis returns, and its cells and notes.

A cell holds no unit, since the caption gives it. booktabs.py lays the content out.
"""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from pipeline.report.estimate import Estimate
from pipeline.report.lines import margin_verdicts
from pipeline.report.wording import is_share, metric_name

INTERVALS_NOTE = "Brackets hold 95% intervals."
CORRECTED_NOTE = "* marks a significant paired test, at 5% after Benjamini-Hochberg correction."
_MARGINS_NOTE = (
    "* marks a score above the best baseline, and † one below it, by a paired test at 5% after "
    "Benjamini-Hochberg correction."
)
VERDICT_MARKS = {1: "*", -1: "†", 0: ""}


class TableContent(NamedTuple):
    """A table before it is laid out. Its columns are repeated under each group, such as a model."""

    rows: pd.DataFrame
    """Each has the name of its `row` and of its `group`. It may say whether it is `bold`, and
    give the title of the `section` that its row stands in."""
    corner: str
    """The title over the rows' names."""
    columns: dict[str, list[str]]
    """For each column's title, a text for each of `rows`."""
    caption: str
    """The entry's own `caption` replaces this."""
    note: str
    """What the brackets and marks mean. It always follows the caption."""


def metrics_with_units(rows: pd.DataFrame, share: str = "percent") -> str:
    """Names the rows' metrics for a caption, as in "accuracy or macro-F1 (in percent) or R²".

    Args:
        rows: Those that are shown.
        share: The unit of the metrics that are shares. It is "points" in a table of differences.
    """
    names_by_unit: dict[str, list[str]] = {}
    for metric in rows["metric"].unique():
        unit = "points" if metric == "selectivity" else share
        suffix = f" (in {unit})" if is_share(metric) else ""
        names_by_unit.setdefault(suffix, []).append(metric_name(metric))
    phrases = []
    # Metrics without a unit come last, where no unit can be taken for theirs.
    for suffix in sorted(names_by_unit, reverse=True):
        phrases.append(" or ".join(names_by_unit[suffix]) + suffix)
    return " or ".join(phrases)


def add_metric_names(names: pd.Series, rows: pd.DataFrame) -> pd.Series:
    """Adds each row's metric to its name, if the rows differ in their metrics."""
    if rows["metric"].nunique() > 1:
        return names + ", " + rows["metric"].map(metric_name)
    return names


def plain_cells(rows: pd.DataFrame, column: str, signed: bool = False) -> list[str]:
    """Writes a column of scores without intervals. `signed` is for differences."""
    estimates = Estimate.from_column(rows, column, is_difference=signed)
    return [estimate.for_paper() for estimate in estimates]


def score_cells(
    rows: pd.DataFrame,
    columns: tuple[str, str, str] = ("value", "ci_low", "ci_high"),
    marks: Iterable[str] = (),
    signed: bool = False,
) -> list[str]:
    """Writes a column of scores with their marks and intervals, as in "84.6* [80.1, 88.0]".

    Args:
        rows: Those that are shown.
        columns: The columns of the score and of its interval's two ends.
        marks: One for each row, which may be empty.
        signed: Whether the scores are differences.
    """
    estimates = Estimate.from_column(rows, columns[0], columns[1:], is_difference=signed)
    return [estimate.for_paper(mark) for estimate, mark in zip(estimates, marks, strict=True)]


def difference_cells(tests: pd.DataFrame) -> list[str]:
    """Writes the differences of paired tests, with a star on those that are significant."""
    marks = ["*" if is_significant else "" for is_significant in tests["significant"]]
    return score_cells(tests, ("difference", "ci_low", "ci_high"), marks, signed=True)


def baseline_columns(rows: pd.DataFrame) -> dict[str, list[str]]:
    """Makes a column of scores, marked against their best baseline, and one of the baselines."""
    columns = {"Score": score_cells(rows, marks=margin_verdicts(rows).map(VERDICT_MARKS))}
    if rows["baseline"].notna().any():
        columns["Baseline"] = plain_cells(rows, "baseline_value")
    return columns


def margins_note(rows: pd.DataFrame) -> str:
    """Explains the brackets and marks of `baseline_columns`."""
    if rows["baseline"].notna().any():
        return f"{INTERVALS_NOTE} {_MARGINS_NOTE}"
    return INTERVALS_NOTE
