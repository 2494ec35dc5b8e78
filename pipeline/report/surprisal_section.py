"""Surprisal: suites, perplexity and the fit to reading times."""

from collections.abc import Iterator

import pandas as pd

from pipeline.report import charts
from pipeline.report.blocks import Figure, Section, Table
from pipeline.scoring.stored import Tables


def _setting(row: pd.Series) -> str:
    if "surprisal" not in row["measure"]:
        return f"{row['model']} in {row['run']}: its predicted {row['measure']}"
    bos, boundary = ("with" if row[key] else "without" for key in ("bos", "boundary"))
    return f"{row['model']} in {row['run']}: {bos} BOS, {boundary} the boundary correction"


def surprisal_findings(tables: Tables) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    perplexities, size = (
        tables["perplexity"],
        "is {perplexity:,.1f} over {tokens:,} tokens of {data}.",
    )
    masked = perplexities["measure"] == "pseudo-surprisal"
    sayings = (
        (tables["suites"].query("criterion == 'all'"), "{suite}: {correct} of {items} items pass."),
        (perplexities[~masked], f"Perplexity {size}"),
        (perplexities[masked], f"Pseudo-perplexity {size} It is not comparable with a perplexity."),
        (
            tables["reading_times"].query("metric == 'r2_gain'"),
            (
                "It adds {value:.3f} ({ci_low:.3f} to {ci_high:.3f}) to the held-out R² of "
                "reading times."
            ),
        ),
    )
    for table, saying in sayings:
        for _, row in table.iterrows():
            found.setdefault(_setting(row), []).append(saying.format(**row))
    return found


def surprisal_sections(tables: Tables) -> Iterator[Section]:
    section = Section("Surprisal")
    if len(suites := tables["suites"]):
        several = suites.groupby(["run", "suite"])["criterion"].transform("size") > 2
        shown = suites[several | (suites["criterion"] == "all")].drop(columns="formula")
        section.blocks.append(Table("suites", "Items that pass, with 95% Wilson intervals", shown))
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
                "axis": {"labelAngle": -35},
            }
            specs.append(
                charts.line_panel(
                    suite,
                    axis,
                    part["measure"].iloc[0],
                    part,
                    list(part["series"].unique()),
                    legend="right",
                )
            )
        spec = charts.panels(specs, columns=2) | {"resolve": {"scale": {"color": "independent"}}}
        caption = (
            f"{_setting(regions.iloc[0])}. Region sums, averaged over items, with 95% "
            "intervals; surprisal is in bits."
        )
        section.blocks.append(
            Figure(f"{run}_regions", caption, spec, model=regions["model"].iloc[0])
        )
    captions = {
        "perplexity": "Perplexity, or for a masked model pseudo-perplexity: 2 to the mean bits",
        "reading_times": (
            "Held-out fit to reading times, over the word's position, and the length and "
            "frequency of it and the one before"
        ),
    }
    section.blocks += [
        Table(name, caption, tables[name])
        for name, caption in captions.items()
        if len(tables[name])
    ]
    if section.blocks:
        yield section
