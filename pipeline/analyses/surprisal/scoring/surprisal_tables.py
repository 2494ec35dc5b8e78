"""Suites, perplexity and the fit to reading times."""

from collections.abc import Iterator
from math import nan

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.surprisal.stored import SURPRISAL_RESULTS
from pipeline.stats.inference.bootstrap import Bootstrap, Estimate, estimate, wilson
from pipeline.stats.inference.metrics import regression_scores
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_RUN = ["run", "model", "measure", "bos", "boundary"]
_COLUMNS = {
    "suites": "suite criterion correct items value ci_low ci_high formula".split(),
    "regions": "suite condition region name value ci_low ci_high".split(),
    "perplexity": "data tokens perplexity".split(),
    "reading_times": "words metric value ci_low ci_high counts_subwords".split(),
}
_Row = tuple[object, ...]


def surprisal_tables(study: StudyResults, draws: int) -> Tables:
    rows: dict[str, list[_Row]] = {name: [] for name in _COLUMNS}
    for name, results in study[SURPRISAL_RESULTS].items():
        manifest, settings = results.manifest, results.manifest.settings
        measure = settings.target or ("surprisal" if manifest.model.causal else "pseudo-surprisal")
        run = (name, settings.model, measure, settings.bos, settings.boundary)
        if manifest.suites:
            items, regions = results.table("items"), results.table("regions")
            rows["suites"] += [run + row for row in _suite_rows(items, manifest.suites)]
            rows["regions"] += [run + row for row in _region_rows(regions, draws)]
        if manifest.perplexity:
            rows["perplexity"] += [
                (*run, manifest.corpus.title, manifest.tokens, manifest.perplexity)
            ]
        if manifest.time_per_bit is not None:
            fit = _fit_rows(results.table("fit"), manifest.time_per_bit, draws)
            rows["reading_times"] += [(*run, *row, manifest.counts_tokens) for row in fit]
    return {name: pd.DataFrame(rows[name], columns=_RUN + own) for name, own in _COLUMNS.items()}


def _suite_rows(table: pd.DataFrame, formulas: dict[str, list[str]]) -> Iterator[_Row]:
    for (suite, criterion), items in table.groupby(["suite", "criterion"], sort=False):
        correct, formula = int(items["correct"].sum()), ""
        if criterion != "all":
            formula = formulas[suite][int(criterion.removeprefix("prediction_")) - 1]
        yield suite, criterion, correct, len(items), *wilson(correct, len(items)), formula


def _region_rows(table: pd.DataFrame, draws: int) -> Iterator[_Row]:
    for suite, regions in table.groupby("suite", sort=False):
        bootstrap = Bootstrap(regions["item"].to_numpy(), draws)
        for key, part in regions.dropna().groupby(["condition", "region", "name"], sort=False):
            if part["content"].any():
                means = bootstrap.mean(part["value"].to_numpy(), part["item"].to_numpy())
                yield suite, *key, *estimate_if_varied(means)


def _fit_rows(fit: pd.DataFrame, time_per_bit: float, draws: int) -> Iterator[_Row]:
    for metric, values in fit_scores(fit, Bootstrap(fit["block"].to_numpy(), draws)).items():
        yield len(fit), metric, *estimate_if_varied(values)
    yield len(fit), "time_per_bit", time_per_bit, nan, nan


def estimate_if_varied(draws: NDArray) -> Estimate:
    """Without an interval if all draws agree, as with one item: its width would claim certainty."""
    value, low, high = estimate(draws)
    if np.isclose(low, high, rtol=1e-9, atol=1e-12):
        return Estimate(value, nan, nan)
    return Estimate(value, low, high)


def fit_scores(fit: pd.DataFrame, bootstrap: Bootstrap) -> dict[str, NDArray]:
    blocks, times = fit["block"].to_numpy(), fit["reading_time"].to_numpy()
    predicted = np.stack([times - fit[f"{name}_error"] for name in ("baseline", "full")])
    baseline_r2, r2 = regression_scores(bootstrap, times, predicted, blocks)["r2"].T
    gains = (fit["full_log_likelihood"] - fit["baseline_log_likelihood"]).to_numpy()
    return {
        "baseline_r2": baseline_r2,
        "r2": r2,
        "r2_gain": r2 - baseline_r2,
        "log_likelihood_gain": bootstrap.mean(gains, blocks),
    }
