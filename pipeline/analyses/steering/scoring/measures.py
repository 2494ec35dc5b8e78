"""The four measures of every trial on one split, as bootstrap draws that are paired."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.steering.stored import (
    BEHAVIOUR,
    KL,
    PERPLEXITY,
    REPETITION,
    SteeringManifest,
)
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.means import mean_scores
from pipeline.stats.inference.significance import Scores
from pipeline.store.results import Results


class Measure(NamedTuple):
    """One measure. Its `scores` follow the split's trials, of which the first is the plain one."""

    name: str
    metric: str
    scores: Scores
    bootstrap: Bootstrap
    items: int
    """The number of answers, or of neutral texts."""


class SplitMeasures(NamedTuple):
    """The trials of one split, numbered from 0, with their answers and their measures."""

    trials: pd.DataFrame
    """`cut_off` counts the answers that were cut off."""
    prompts: pd.DataFrame
    answers: pd.DataFrame
    measures: list[Measure]


def measure_split(results: Results[SteeringManifest], split: str, draws: int) -> SplitMeasures:
    """Resamples whole groups of prompts for the answers, and whole texts for the neutral ones."""
    trials = results.table("trials").query("split == @split")
    first = trials.index[0]

    def of_split(name: str) -> pd.DataFrame:
        table = results.table(name)
        return table[table["trial"].isin(trials.index)].assign(trial=lambda t: t["trial"] - first)

    def by_trial(table: pd.DataFrame, column: str) -> NDArray:
        """Takes a column as (trials, items)."""
        return np.asarray(table[column].to_numpy().reshape(len(trials), -1))

    answers = of_split("answers")
    prompts = results.table("prompts").query("split == @split").reset_index(drop=True)
    numbers = by_trial(answers, "prompt")[0]
    bootstrap = Bootstrap(numbers, draws, groups=prompts["group"].to_numpy()[numbers])
    is_share = results.manifest.is_share
    grades = by_trial(answers, BEHAVIOUR).astype(bool if is_share else float)
    behaviour = mean_scores(grades, numbers, bootstrap)
    repetition = mean_scores(by_trial(answers, REPETITION), numbers, bootstrap)

    neutral = of_split("neutral")
    tokens = by_trial(neutral, "tokens")[0]
    texts = np.arange(len(tokens))
    text_bootstrap = Bootstrap(texts, draws)
    divergence = text_bootstrap.ratio(by_trial(neutral, "divergence"), tokens, texts)
    perplexity = np.exp2(text_bootstrap.ratio(by_trial(neutral, "bits"), tokens, texts))

    measures = [
        Measure(BEHAVIOUR, "share" if is_share else "mean", behaviour, bootstrap, len(numbers)),
        Measure(KL, KL, _as_scores(divergence), text_bootstrap, len(texts)),
        Measure(PERPLEXITY, PERPLEXITY, _as_scores(perplexity), text_bootstrap, len(texts)),
        Measure(REPETITION, REPETITION, repetition, bootstrap, len(numbers)),
    ]
    trials = trials.assign(cut_off=by_trial(answers, "cut_off").sum(1)).reset_index(drop=True)
    return SplitMeasures(trials, prompts, answers, measures)


def _as_scores(draws: NDArray) -> Scores:
    return Scores(draws, draws[0, :, None])
