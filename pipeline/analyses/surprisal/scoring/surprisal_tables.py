"""The tables on a model's own surprisal: suites, their regions, perplexity and reading times.

Each table begins with the columns of `RunDescription`, and goes on with those of its own record.
"""

from collections.abc import Iterator
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.surprisal.stored import SURPRISAL_RESULTS, SurprisalManifest
from pipeline.stats.inference.bootstrap import Bootstrap, Estimate, estimate, wilson
from pipeline.stats.inference.metrics import regression_scores
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults


class RunDescription(NamedTuple):
    """An entry under `surprisal`, with the settings that change what its numbers mean."""

    run: str
    model: str
    measure: str
    """`surprisal`, `pseudo-surprisal` for a masked model, or a target that a tuned one predicts."""
    bos: bool
    boundary: bool


class SuiteScore(NamedTuple):
    """A row of suites.csv: the share of a suite's items that pass."""

    suite: str
    criterion: str
    """One prediction, such as `prediction_1`, or `all` for all of them together."""
    correct: int
    items: int
    value: float
    ci_low: float
    ci_high: float
    formula: str


class RegionScore(NamedTuple):
    """A row of regions.csv: the sum over one region in one condition, averaged over items."""

    suite: str
    condition: str
    region: int
    name: str
    value: float
    ci_low: float
    ci_high: float
    items: int


class Perplexity(NamedTuple):
    """A row of perplexity.csv."""

    data: str
    tokens: int | None
    perplexity: float


class ReadingTimeScore(NamedTuple):
    """A row of reading_times.csv: one metric of the held-out fit."""

    words: int
    metric: str
    value: float
    ci_low: float
    ci_high: float
    counts_subwords: bool
    items: int
    """The number of words again, under a name that the report reads as the sample size."""


_COLUMNS = {
    "suites": SuiteScore._fields,
    "regions": RegionScore._fields,
    "perplexity": Perplexity._fields,
    "reading_times": ReadingTimeScore._fields,
}


def surprisal_tables(study: StudyResults, draws: int) -> Tables:
    """Computes the tables `suites`, `regions`, `perplexity` and `reading_times`."""
    rows: dict[str, list[tuple[object, ...]]] = {name: [] for name in _COLUMNS}
    for name, results in study[SURPRISAL_RESULTS].items():
        manifest = results.manifest
        run = _describe_run(name, manifest)
        if manifest.suites:
            suite_scores = _suite_scores(results.table("items"), manifest.suites)
            rows["suites"] += [run + score for score in suite_scores]
            region_scores = _region_scores(results.table("regions"), draws)
            rows["regions"] += [run + score for score in region_scores]
        if manifest.perplexity:
            perplexity = Perplexity(manifest.corpus.title, manifest.tokens, manifest.perplexity)
            rows["perplexity"].append(run + perplexity)
        if manifest.time_per_bit is not None:
            fit_scores = _reading_time_scores(results.table("fit"), manifest, draws)
            rows["reading_times"] += [run + score for score in fit_scores]

    tables = {}
    for name, columns in _COLUMNS.items():
        tables[name] = pd.DataFrame(rows[name], columns=RunDescription._fields + columns)
    return tables


def _describe_run(name: str, manifest: SurprisalManifest) -> RunDescription:
    settings = manifest.settings
    kind_of_surprisal = "surprisal" if manifest.model.causal else "pseudo-surprisal"
    measure = settings.target or kind_of_surprisal
    return RunDescription(name, settings.model, measure, settings.bos, settings.boundary)


def _suite_scores(outcomes: pd.DataFrame, formulas: dict[str, list[str]]) -> Iterator[SuiteScore]:
    """Counts the items that pass each criterion of each suite.

    Args:
        outcomes: A row for each item and criterion, which says whether it was `correct`.
        formulas: For each suite, its predictions in order.
    """
    for (suite, criterion), items in outcomes.groupby(["suite", "criterion"], sort=False):
        formula = ""
        if criterion != "all":
            number = int(criterion.removeprefix("prediction_"))
            formula = formulas[suite][number - 1]
        correct = int(items["correct"].sum())
        share = wilson(correct, len(items))
        yield SuiteScore(suite, criterion, correct, len(items), *share, formula=formula)


def _region_scores(regions: pd.DataFrame, draws: int) -> Iterator[RegionScore]:
    """Averages each region over the items, except a region that is empty in all of them."""
    for suite, suite_rows in regions.groupby("suite", sort=False):
        bootstrap = Bootstrap(suite_rows["item"].to_numpy(), draws)
        by_region = suite_rows.dropna().groupby(["condition", "region", "name"], sort=False)
        for (condition, region, name), rows in by_region:
            if rows["content"].any():
                means = bootstrap.mean(rows["value"].to_numpy(), rows["item"].to_numpy())
                mean = estimate_if_varied(means)
                yield RegionScore(suite, condition, region, name, *mean, items=len(rows))


def _reading_time_scores(
    fit: pd.DataFrame, manifest: SurprisalManifest, draws: int
) -> Iterator[ReadingTimeScore]:
    """Gives each metric of the fit, and then its slope, which has no interval."""
    assert manifest.time_per_bit is not None
    bootstrap = Bootstrap(fit["block"].to_numpy(), draws)
    estimates = {}
    for metric, metric_draws in reading_time_draws(fit, bootstrap).items():
        estimates[metric] = estimate_if_varied(metric_draws)
    estimates["time_per_bit"] = Estimate(manifest.time_per_bit, nan, nan)
    for metric, score in estimates.items():
        yield ReadingTimeScore(
            len(fit), metric, *score, counts_subwords=manifest.counts_tokens, items=len(fit)
        )


def estimate_if_varied(draws: NDArray) -> Estimate:
    """Takes an estimate from draws of shape (draws + 1,), with an interval only if they vary.

    With one item, for example, all draws agree. An interval of no width would claim certainty.
    """
    score = estimate(draws)
    if np.isclose(score.ci_low, score.ci_high, rtol=1e-9, atol=1e-12):
        return Estimate(score.value, nan, nan)
    return score


def reading_time_draws(fit: pd.DataFrame, bootstrap: Bootstrap) -> dict[str, NDArray]:
    """Compares the regression that has surprisal with the baseline that lacks it, in each draw.

    Args:
        fit: A row a word, with its reading time and the held-out error and log-likelihood of each
            of the two regressions, `baseline` and `full`.
        bootstrap: One that resamples the column `block`.

    Returns:
        Each metric's draws, as (draws + 1,).
    """
    blocks = fit["block"].to_numpy()
    times = fit["reading_time"].to_numpy()
    predicted = np.stack([times - fit["baseline_error"], times - fit["full_error"]])
    baseline_r2, r2 = regression_scores(bootstrap, times, predicted, blocks)["r2"].T
    gains = (fit["full_log_likelihood"] - fit["baseline_log_likelihood"]).to_numpy()
    return {
        "baseline_r2": baseline_r2,
        "r2": r2,
        "r2_gain": r2 - baseline_r2,
        "log_likelihood_gain": bootstrap.mean(gains, blocks),
    }
