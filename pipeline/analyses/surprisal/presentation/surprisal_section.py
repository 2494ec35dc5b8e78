"""The findings and the section on a model's own surprisal: suites, perplexity and reading times."""

from collections.abc import Iterator

import pandas as pd

from pipeline.report import charts
from pipeline.report.blocks import Figure, Finding, Section
from pipeline.report.estimate import Estimate
from pipeline.report.lines import line_panel
from pipeline.report.table import Table
from pipeline.store.scores import Tables

_PERPLEXITY_CAPTION = "Perplexity, or for a masked model pseudo-perplexity: 2 to the mean bits"
_READING_TIMES_CAPTION = (
    "Held-out fit to reading times, over the word's position, and the length, frequency, "
    "subwords and punctuation of it and the one before"
)


def surprisal_findings(tables: Tables) -> Iterator[Finding]:
    """Gives a finding for each suite, each perplexity and each fit to reading times."""
    for _, row in tables["suites"].query("criterion == 'all'").iterrows():
        yield Finding(_run_heading(row), _describe_suite(row), (row["model"],))
    for _, row in tables["perplexity"].iterrows():
        yield Finding(_run_heading(row), _describe_perplexity(row), (row["model"],))
    for _, row in tables["reading_times"].query("metric == 'r2_gain'").iterrows():
        yield Finding(_run_heading(row), _describe_reading_times(row), (row["model"],))


def _run_heading(row: pd.Series) -> str:
    """Names a row's model and run, with the settings that change what its numbers mean."""
    run = f"{row['model']} in {row['run']}"
    if "surprisal" not in row["measure"]:
        return f"{run}: its predicted {row['measure']}"
    bos = "with" if row["bos"] else "without"
    boundary = "with" if row["boundary"] else "without"
    return f"{run}: {bos} BOS, {boundary} the boundary correction"


def _describe_suite(row: pd.Series) -> str:
    share = Estimate.from_row(row, metric="accuracy")
    return f"{row['suite']}: {row['correct']} of {share.size} items pass, or {share}."


def _describe_perplexity(row: pd.Series) -> str:
    result = f"is {row['perplexity']:,.1f} over {row['tokens']:,} tokens of {row['data']}."
    if row["measure"] == "pseudo-surprisal":
        return f"Pseudo-perplexity {result} It is not comparable with a perplexity."
    return f"Perplexity {result}"


def _describe_reading_times(row: pd.Series) -> str:
    gain = Estimate.from_row(row, is_difference=True)
    return (
        "Beyond position, length, frequency, subwords and punctuation, it changes the held-out R² "
        f"of reading times by {gain}."
    )


def surprisal_sections(tables: Tables) -> Iterator[Section]:
    """Gives the section, if it has anything to show."""
    section = Section("Surprisal")
    if len(tables["suites"]):
        section.blocks.append(_suites_table(tables["suites"]))
    for run, regions in tables["regions"].groupby("run", sort=False):
        section.blocks.append(_regions_figure(run, regions))
    perplexity = tables["perplexity"]
    if len(perplexity):
        section.blocks.append(Table.of_scores("perplexity", _PERPLEXITY_CAPTION, perplexity))
    fits = tables["reading_times"]
    if len(fits):
        columns = list(fits.columns.drop("items"))
        section.blocks.append(
            Table.of_scores("reading_times", _READING_TIMES_CAPTION, fits, columns)
        )
    if section.blocks:
        yield section


def _suites_table(suites: pd.DataFrame) -> Table:
    """Shows each suite as a whole, and its single predictions if it has several."""
    # A suite with one prediction has two rows that say the same: that prediction's, and `all`.
    has_several = suites.groupby(["run", "suite"])["criterion"].transform("size") > 2
    rows = suites[has_several | (suites["criterion"] == "all")]
    columns = list(suites.columns.drop("formula"))
    caption = "Items that pass, with 95% Wilson intervals"
    return Table.of_scores("suites", caption, rows, columns, metric="accuracy")


def _regions_figure(run: str, regions: pd.DataFrame) -> Figure:
    """Draws a panel for each suite of one run."""
    panels = [_regions_panel(suite, rows) for suite, rows in regions.groupby("suite", sort=False)]
    chart = charts.with_separate_legends(charts.panels(panels, columns=2))
    first = regions.iloc[0]
    caption = (
        f"{_run_heading(first)}. Region sums, averaged over items, with 95% intervals; surprisal "
        "is in bits."
    )
    return Figure(f"{run}_regions", caption, chart, (first["model"],))


def _regions_panel(suite: str, rows: pd.DataFrame) -> charts.Spec:
    """Draws a line for each condition along the regions of one suite."""
    rows = rows.sort_values("region", kind="stable")
    labels = rows["region"].astype(str) + " " + rows["name"]
    rows = rows.assign(series=rows["condition"], label=labels)
    axis = {
        "field": "label",
        "type": "ordinal",
        "sort": list(labels.unique()),
        "title": None,
        "axis": {"labelAngle": -35, "labelLimit": 90},
    }
    legend = list(rows["series"].unique())
    measure = rows["measure"].iloc[0]
    return line_panel(suite, rows, legend, measure, x=axis, y_title=measure) | {"width": 330}
