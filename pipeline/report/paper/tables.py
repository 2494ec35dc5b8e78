"""What each kind of table holds."""

from collections import defaultdict
from typing import Any, NamedTuple

import pandas as pd

from pipeline.report.lines import margin_sides
from pipeline.report.wording import digits, is_share, metric_name

INTERVALS_NOTE = "Brackets hold 95% intervals."
CORRECTED_NOTE = "* marks a significant paired test, at 5% after Benjamini-Hochberg correction."
_MARGINS = (
    "* marks a score above the best baseline, and † one below it, by a paired test at 5% after "
    "Benjamini-Hochberg correction."
)
SIDE_MARKS = {1: "*", -1: "†", 0: ""}


class Content(NamedTuple):
    rows: pd.DataFrame
    """With `row` and `group`, and perhaps `bold`."""
    corner: str
    columns: dict[str, list[str]]
    """By title, a text for each of `rows`."""
    caption: str
    note: str


def metrics_with_units(rows: pd.DataFrame, share: str = "percent") -> str:
    names = defaultdict(list)
    for metric in rows["metric"].unique():
        unit = "points" if metric == "selectivity" else share
        names[f" (in {unit})" if is_share(metric) else ""].append(metric_name(metric))
    return " or ".join(" or ".join(own) + unit for unit, own in sorted(names.items(), reverse=True))


def with_metric(names: pd.Series, rows: pd.DataFrame) -> pd.Series:
    return names + ", " + rows["metric"].map(metric_name) if rows["metric"].nunique() > 1 else names


def plain_cells(rows: pd.DataFrame, column: str, signed: bool = False) -> list[str]:
    return [digits(value, metric, signed) for value, metric in rows[[column, "metric"]].to_numpy()]


def score_cells(
    rows: pd.DataFrame,
    columns: tuple[str, str, str] = ("value", "ci_low", "ci_high"),
    marks: Any = (),
    signed: bool = False,
) -> list[str]:
    values, lows, highs = (
        plain_cells(rows, name, signed and name == columns[0]) for name in columns
    )
    return [
        f"{value}{mark} [{low}, {high}]" if low else value
        for value, mark, low, high in zip(values, marks, lows, highs, strict=True)
    ]


def difference_cells(tests: pd.DataFrame) -> list[str]:
    marks = ["*" * significant for significant in tests["significant"]]
    return score_cells(tests, ("difference", "ci_low", "ci_high"), marks, signed=True)


def margins_note(rows: pd.DataFrame) -> str:
    return f"{INTERVALS_NOTE} {_MARGINS}" if rows["baseline"].notna().any() else INTERVALS_NOTE


def baseline_columns(rows: pd.DataFrame) -> dict[str, list[str]]:
    columns = {"Score": score_cells(rows, marks=margin_sides(rows).map(SIDE_MARKS))}
    if rows["baseline"].notna().any():
        columns["Baseline"] = plain_cells(rows, "baseline_value")
    return columns
