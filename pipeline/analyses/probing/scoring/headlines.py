"""Picks the probes' numbers for metrics.json. They are few: each is a column of `dvc exp show`.

Each is a mean over tasks, for one corpus and model. It takes only the model's first site and
pooling.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from pipeline.analyses.probing.stored import overall_comparisons
from pipeline.analyses.probing.study import added_probes
from pipeline.store.scores import Headlines, Tables
from pipeline.store.study_results import StudyResults

_DECIMALS = 4
# What each column of the MLP's tests adds to the name of its headline.
_GAIN_SUFFIXES = {"difference": "", "ci_low": "_low", "ci_high": "_high"}


class _Headline(NamedTuple):
    """One number of metrics.json."""

    corpus: str
    model: str
    name: str
    value: float


def headline_metrics(study: StudyResults, tables: Tables) -> Headlines:
    """Collect the mean scores at the chosen layers and the MLP's gains, by corpus and model."""
    metrics: Headlines = defaultdict(lambda: defaultdict(dict))
    for headline in (*_best_scores(study, tables), *_mlp_gains(tables["comparisons"])):
        metrics[headline.corpus][headline.model][headline.name] = round(headline.value, _DECIMALS)
    return metrics


def _best_scores(study: StudyResults, tables: Tables) -> Iterator[_Headline]:
    """Yield each probe's mean score at the chosen layers, under a name such as `word_accuracy`."""
    added = added_probes(study)
    best = pd.concat([tables["best_layers"], tables["chosen_scores"], tables["span_scores"]])
    groups = best.groupby(["corpus", "model", "unit", "probe", "metric"], sort=False)
    for (corpus, model, unit, probe, metric), rows in groups:
        value = _of_first_view(rows, "site", "pooling")["value"].mean()
        name = f"{added[probe].kind}_{metric}" if probe in added else metric
        # Only words have trees, so the metrics of trees need no unit in their names.
        if probe != "structural":
            name = _with_unit(name, unit)
        if pd.notna(value):
            yield _Headline(corpus, model, name, float(value))


def _mlp_gains(tests: pd.DataFrame) -> Iterator[_Headline]:
    """Yield the mean over tasks of the MLP's gain over layers, and of the ends of its interval.

    Tasks share sentences, so their errors go together. The mean of the ends is safe however
    strongly they do.
    """
    gains = overall_comparisons(tests[tests["comparison"] == "mlp"]).dropna(subset="difference")
    groups = gains.groupby(["corpus", "model_a", "unit", "metric"], sort=False)
    for (corpus, model, unit, metric), rows in groups:
        first_view = _of_first_view(rows, "site_a", "pooling_a")
        name = "mlp_gain" if metric == "accuracy" else f"mlp_{metric}_gain"
        name = _with_unit(name, unit)
        for column, suffix in _GAIN_SUFFIXES.items():
            yield _Headline(corpus, model, name + suffix, float(first_view[column].mean()))


def _of_first_view(rows: pd.DataFrame, site: str, pooling: str) -> pd.DataFrame:
    """Select the rows that agree with the first one in the columns `site` and `pooling`."""
    first = rows.iloc[0]
    return rows[(rows[site] == first[site]) & (rows[pooling] == first[pooling])]


def _with_unit(name: str, unit: str) -> str:
    """Put the unit before a headline's name, unless it is the usual one."""
    return name if unit == "sentence" else f"{unit}_{name}"
