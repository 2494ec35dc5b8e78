"""Surprisal: suites, perplexity and the fit to reading times."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from pipeline.report import charts
from pipeline.report.blocks import Figure, Section, Table
from pipeline.report.inputs import Stored, StudyResults
from pipeline.report.scores import Row, estimate
from pipeline.stats.bootstrap import Bootstrap
from pipeline.stats.metrics import regression_scores

_RUN = ["run", "model", "measure", "bos", "boundary"]
_COLUMNS = {
    "suites": [*_RUN, *"suite criterion correct items value ci_low ci_high formula".split()],
    "regions": [*_RUN, *"suite condition region name value ci_low ci_high".split()],
    "perplexity": [*_RUN, "data", "tokens", "perplexity"],
    "reading_times": [*_RUN, *"words metric value ci_low ci_high".split()],
}


def reading_tables(study: StudyResults, draws: int) -> dict[str, pd.DataFrame]:
    rows: dict[str, list[Row]] = {name: [] for name in _COLUMNS}
    for name, stored in study.surprisal.items():
        about, settings = stored.about, stored.about["settings"]
        measure = settings["target"] or (
            "surprisal" if about["model"]["causal"] else "pseudo-surprisal"
        )
        run = dict(
            zip(
                _RUN,
                (name, settings["model"], measure, settings["bos"], settings["boundary"]),
                strict=True,
            )
        )
        if "suites" in about:
            rows["suites"] += [run | row for row in _suite_rows(stored)]
            rows["regions"] += [run | row for row in _region_rows(stored, draws)]
        if about.get("perplexity"):
            rows["perplexity"].append(
                run
                | {
                    "data": about["corpus"]["title"],
                    "tokens": about["tokens"],
                    "perplexity": about["perplexity"],
                }
            )
        if "time_per_bit" in about:
            rows["reading_times"] += [run | row for row in _fit_rows(stored, draws)]
    return {name: pd.DataFrame(rows[name], columns=columns) for name, columns in _COLUMNS.items()}


def _suite_rows(stored: Stored) -> Iterator[Row]:
    """Wilson's interval, since a bootstrap of 24 out of 24 has no width."""
    for (suite, criterion), items in stored.table("items").groupby(
        ["suite", "criterion"], sort=False
    ):
        correct, formulas = int(items["correct"].sum()), stored.about["suites"][suite]
        low, high = binomtest(correct, len(items)).proportion_ci(method="wilson")
        formula = (
            "" if criterion == "all" else formulas[int(criterion.removeprefix("prediction_")) - 1]
        )
        yield {
            "suite": suite,
            "criterion": criterion,
            "correct": correct,
            "items": len(items),
            "formula": formula,
        } | {"value": correct / len(items), "ci_low": low, "ci_high": high}


def _region_rows(stored: Stored, draws: int) -> Iterator[Row]:
    for suite, regions in stored.table("regions").groupby("suite", sort=False):
        bootstrap = Bootstrap(regions["item"].to_numpy(), draws)
        for key, part in regions.dropna().groupby(["condition", "region", "name"], sort=False):
            if part["content"].any():
                means = bootstrap.mean(part["value"].to_numpy(), part["item"].to_numpy())
                place = dict(
                    zip(("suite", "condition", "region", "name"), (suite, *key), strict=True)
                )
                yield place | estimate(means, "value", "ci_low", "ci_high")


def _fit_rows(stored: Stored, draws: int) -> Iterator[Row]:
    fit = stored.table("fit")
    blocks, times = fit["block"].to_numpy(), fit["reading_time"].to_numpy()
    bootstrap = Bootstrap(blocks, draws)
    predicted = np.stack([times - fit[f"{name}_error"] for name in ("baseline", "full")])
    r2 = regression_scores(bootstrap, times, predicted, blocks)["r2"]
    gain = bootstrap.mean(
        (fit["full_log_likelihood"] - fit["baseline_log_likelihood"]).to_numpy(), blocks
    )
    scores = {
        "baseline_r2": r2[:, 0],
        "r2": r2[:, 1],
        "r2_gain": r2[:, 1] - r2[:, 0],
        "log_likelihood_gain": gain,
    }
    for metric, values in scores.items():
        yield {"words": len(fit), "metric": metric} | estimate(values, "value", "ci_low", "ci_high")
    yield {"words": len(fit), "metric": "time_per_bit", "value": stored.about["time_per_bit"]}


def _setting(row: pd.Series) -> str:
    if "surprisal" not in row["measure"]:
        return f"{row['model']} in {row['run']}: its predicted {row['measure']}"
    bos, boundary = ("with" if row[key] else "without" for key in ("bos", "boundary"))
    return f"{row['model']} in {row['run']}: {bos} BOS, {boundary} the boundary correction"


def reading_findings(tables: dict[str, pd.DataFrame]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    sayings = (
        (tables["suites"].query("criterion == 'all'"), "{suite}: {correct} of {items} items pass."),
        (tables["perplexity"], "Perplexity is {perplexity:,.1f} over {tokens:,} tokens of {data}."),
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


def reading_sections(tables: dict[str, pd.DataFrame]) -> Iterator[Section]:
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
        "perplexity": "Perplexity: 2 to the mean bits a token",
        "reading_times": (
            "Held-out fit to reading times, over the length and frequency of the word and "
            "the one before"
        ),
    }
    section.blocks += [
        Table(name, caption, tables[name])
        for name, caption in captions.items()
        if len(tables[name])
    ]
    if section.blocks:
        yield section
