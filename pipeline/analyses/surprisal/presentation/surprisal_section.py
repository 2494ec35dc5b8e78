"""Surprisal: suites, perplexity and the fit to reading times."""

from collections.abc import Iterator

import pandas as pd

from pipeline.report import charts
from pipeline.report.blocks import Figure, Finding, Section
from pipeline.report.lines import line_panel
from pipeline.report.table import Table
from pipeline.report.wording import change, level
from pipeline.store.scores import Tables

NO_SUBWORD_COUNTS = (
    "These results were fitted to reading times without a count of subwords, which alone can give "
    "a gain. They show nothing about the model until `dvc repro` fits them again."
)


def _setting(row: pd.Series) -> str:
    if "surprisal" not in row["measure"]:
        return f"{row['model']} in {row['run']}: its predicted {row['measure']}"
    bos, boundary = ("with" if row[key] else "without" for key in ("bos", "boundary"))
    return f"{row['model']} in {row['run']}: {bos} BOS, {boundary} the boundary correction"


def surprisal_findings(tables: Tables) -> Iterator[Finding]:
    for table, say in (
        (tables["suites"].query("criterion == 'all'"), _suite),
        (tables["perplexity"], _perplexity),
        (tables["reading_times"].query("metric == 'r2_gain'"), _reading_times),
    ):
        yield from (
            Finding(_setting(row), say(row), (row["model"],)) for _, row in table.iterrows()
        )


def _suite(row: pd.Series) -> str:
    share = level(row["value"], "accuracy", row["ci_low"], row["ci_high"])
    return f"{row['suite']}: {row['correct']} of {row['items']} items pass, or {share}."


def _perplexity(row: pd.Series) -> str:
    size = "is {perplexity:,.1f} over {tokens:,} tokens of {data}.".format(**row)
    if row["measure"] == "pseudo-surprisal":
        return f"Pseudo-perplexity {size} It is not comparable with a perplexity."
    return f"Perplexity {size}"


def _reading_times(row: pd.Series) -> str:
    if not row["counts_subwords"]:
        return NO_SUBWORD_COUNTS
    gain = change(row["value"], "r2", row["ci_low"], row["ci_high"])
    return (
        "Beyond position, length, frequency, subwords and punctuation, it changes the held-out R² "
        f"of reading times by {gain}."
    )


def surprisal_sections(tables: Tables) -> Iterator[Section]:
    section = Section("Surprisal")
    if len(suites := tables["suites"]):
        several = suites.groupby(["run", "suite"])["criterion"].transform("size") > 2
        shown = suites[several | (suites["criterion"] == "all")].drop(columns="formula")
        caption = "Items that pass, with 95% Wilson intervals"
        section.blocks.append(Table.of_scores("suites", caption, shown, metric="accuracy"))
    for run, regions in tables["regions"].groupby("run", sort=False):
        specs = []
        for suite, part in regions.groupby("suite", sort=False):
            part = part.sort_values("region", kind="stable")
            part = part.assign(
                series=part["condition"], label=part["region"].astype(str) + " " + part["name"]
            )
            axis = {
                "field": "label",
                "type": "ordinal",
                "sort": list(part["label"].unique()),
                "title": None,
                "axis": {"labelAngle": -35, "labelLimit": 90},
            }
            series, measure = list(part["series"].unique()), part["measure"].iloc[0]
            panel = line_panel(suite, part, series, measure, x=axis, y_title=measure)
            specs.append(panel | {"width": 330})
        spec = charts.own_colours(charts.panels(specs, columns=2))
        caption = (
            f"{_setting(regions.iloc[0])}. Region sums, averaged over items, with 95% "
            "intervals; surprisal is in bits."
        )
        section.blocks.append(Figure(f"{run}_regions", caption, spec, (regions["model"].iloc[0],)))
    captions = {
        "perplexity": "Perplexity, or for a masked model pseudo-perplexity: 2 to the mean bits",
        "reading_times": (
            "Held-out fit to reading times, over the word's position, and the length, frequency, "
            "subwords and punctuation of it and the one before"
        ),
    }
    if not tables["reading_times"]["counts_subwords"].all():
        captions["reading_times"] = (
            "Held-out fit to reading times. Where subwords were not counted, they may give the gain"
        )
    section.blocks += [
        Table.of_scores(name, caption, tables[name])
        for name, caption in captions.items()
        if len(tables[name])
    ]
    if section.blocks:
        yield section
