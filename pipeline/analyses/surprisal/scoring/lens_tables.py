"""lens.csv and lens_top.csv: what each layer predicts, read through the logit lens.

A run is measured at each layer as it is at the model's output: by surprisal and the fit to reading
times, by test suites, or by minimal pairs. The tests are one-sided, because a layer that does worse
than chance shows nothing. Their p is doubled, to be comparable with a two-sided one.
"""

from collections.abc import Iterator
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.surprisal.scoring.pair_tables import accuracy_test, all_and_each_paradigm
from pipeline.analyses.surprisal.scoring.surprisal_tables import (
    estimate_if_varied,
    reading_time_draws,
)
from pipeline.analyses.surprisal.stored import SURPRISAL_RESULTS, SurprisalManifest
from pipeline.stats.conventions import ALPHA
from pipeline.stats.inference.bootstrap import Bootstrap, wilson
from pipeline.stats.inference.significance import Scores, Test, family_q_values, paired_tests
from pipeline.store.results import Results
from pipeline.store.study_results import StudyResults

_TOP_TOKEN_COLUMNS = "run model sentence position word layer rank token probability".split()
# The bootstrap resamples sentences, and cuts a longer text into blocks of this many words.
_BLOCK_WORDS = 100
# Where two conditions have the same states, their surprisals differ only by rounding, below this.
_ROUNDING_BITS = 1e-4


class LensScore(NamedTuple):
    """One metric at one layer. In lens.csv it follows the columns `run` and `model`."""

    subject: str
    """The title of the corpus, a suite, a paradigm, or `all` for all the pairs."""
    criterion: str
    """A prediction of a suite, or `all` for all of them together. It is empty outside suites."""
    metric: str
    layer: int
    value: float
    ci_low: float
    ci_high: float
    p: float
    """NaN for a metric that is not tested."""
    items: int
    """The number of words, items of a suite, or pairs."""


def lens_table(study: StudyResults, draws: int) -> pd.DataFrame:
    """Scores every run that has the lens. One run's tests of a metric are corrected together."""
    rows = []
    for run, results in study[SURPRISAL_RESULTS].items():
        settings = results.manifest.settings
        if settings.lens:
            rows += [(run, settings.model, *score) for score in _run_scores(results, draws)]
    lens = pd.DataFrame(rows, columns=["run", "model", *LensScore._fields]).astype({"p": float})
    lens["q"] = family_q_values(lens.dropna(subset="p"), ["run", "metric"])
    lens["significant"] = lens["q"] < ALPHA
    lens["by_token_count"] = _token_count_accuracies(study, lens)
    # Programs may read the other columns by position, so the size comes last.
    lens["items"] = lens.pop("items")
    return lens


def top_tokens_table(study: StudyResults) -> pd.DataFrame:
    """Gathers each layer's likeliest tokens, for the sentences that the runs ask to `show`."""
    rows = []
    for run, results in study[SURPRISAL_RESULTS].items():
        settings = results.manifest.settings
        if settings.show:
            rows += [(run, settings.model, *row) for row in results.table("top").to_numpy()]
    return pd.DataFrame(rows, columns=_TOP_TOKEN_COLUMNS)


def mean_above_zero(draws: NDArray, bootstrap: Bootstrap) -> Test:
    """Tests whether a mean, whose draws have the shape (draws + 1,), lies above zero.

    Returns:
        The mean, with an interval only if the draws vary. Its p is 1 unless it is above zero.
    """
    scores = Scores(draws[:, None], draws[:1, None])
    zero = Scores(0 * scores.draws, 0 * scores.by_seed)
    (test,) = paired_tests(scores, zero, bootstrap)
    p = 1.0
    if test.difference > 0:
        # A few items can agree by luck, however closely. Each has the right sign half of the time.
        p = max(test.p, 0.5 ** (bootstrap.units - 1))
    return Test(*estimate_if_varied(draws), p=p)


def _run_scores(results: Results[SurprisalManifest], draws: int) -> Iterator[LensScore]:
    """Gives the scores that suit what the run has read."""
    manifest = results.manifest
    if manifest.settings.suites:
        yield from _suite_scores(results, draws)
    elif manifest.settings.pairs:
        yield from _pair_scores(results)
    else:
        yield from _surprisal_scores(results, draws)
        if manifest.time_per_bit is not None:
            yield from _reading_time_scores(results, draws)


def _surprisal_scores(results: Results[SurprisalManifest], draws: int) -> Iterator[LensScore]:
    """Gives each layer's mean surprisal, in bits a word."""
    title = results.manifest.corpus.title
    all_words = results.table("lens_words").dropna()
    by_block = all_words.groupby(["sentence", all_words["position"] // _BLOCK_WORDS])
    all_words = all_words.assign(block=by_block.ngroup())
    for layer, words in all_words.groupby("layer"):
        blocks = words["block"].to_numpy()
        means = Bootstrap(blocks, draws).mean(words["surprisal"].to_numpy(), blocks)
        mean = estimate_if_varied(means)
        yield LensScore(title, "", "surprisal", layer, *mean, p=nan, items=len(words))


def _reading_time_scores(results: Results[SurprisalManifest], draws: int) -> Iterator[LensScore]:
    """Tests what each layer's surprisal adds to the fit to reading times."""
    title = results.manifest.corpus.title
    for layer, fit in results.table("lens_fit").groupby("layer"):
        bootstrap = Bootstrap(fit["block"].to_numpy(), draws)
        draws_by_metric = reading_time_draws(fit, bootstrap)
        for metric in ("r2_gain", "log_likelihood_gain"):
            gain = mean_above_zero(draws_by_metric[metric], bootstrap)
            yield LensScore(title, "", metric, layer, *gain, items=len(fit))


def _suite_scores(results: Results[SurprisalManifest], draws: int) -> Iterator[LensScore]:
    """Gives each criterion's accuracy, and tests its effect: the bits by which it holds."""
    groups = results.table("lens_items").groupby(["suite", "criterion", "layer"], sort=False)
    for (suite, criterion, layer), items in groups:
        accuracy = wilson(int(items["correct"].sum()), len(items))
        yield LensScore(suite, criterion, "accuracy", layer, *accuracy, p=nan, items=len(items))
        if items["margin"].notna().all():
            margins = items["margin"].to_numpy()
            margins = np.where(np.abs(margins) < _ROUNDING_BITS, 0, margins)
            item_numbers = items["item"].to_numpy()
            bootstrap = Bootstrap(item_numbers, draws)
            effect = mean_above_zero(bootstrap.mean(margins, item_numbers), bootstrap)
            yield LensScore(suite, criterion, "effect", layer, *effect, items=len(items))


def _pair_scores(results: Results[SurprisalManifest]) -> Iterator[LensScore]:
    """Tests whether each layer's accuracy beats both chance and the token count."""
    lens_pairs = results.table("lens_pairs")
    by_token_count = results.table("pairs")["by_token_count"]
    # Each layer lists all the pairs, in the same order.
    lens_pairs["by_token_count"] = np.tile(by_token_count, lens_pairs["layer"].nunique())
    for paradigm, paradigm_pairs in all_and_each_paradigm(lens_pairs):
        for layer, pairs in paradigm_pairs.groupby("layer"):
            accuracy = wilson(int(pairs["correct"].sum()), len(pairs))
            p = 1.0 if accuracy.value < 0.5 else accuracy_test(pairs)
            yield LensScore(paradigm, "", "accuracy", layer, *accuracy, p=p, items=len(pairs))


def _token_count_accuracies(study: StudyResults, lens: pd.DataFrame) -> NDArray:
    """Gives the token count's accuracy for each row of `lens` that is about pairs, and else NaN."""
    accuracies = {}
    for run, results in study[SURPRISAL_RESULTS].items():
        settings = results.manifest.settings
        if settings.lens and settings.pairs:
            all_pairs = results.table("pairs")
            for paradigm, pairs in all_pairs.groupby("paradigm"):
                accuracies[run, paradigm] = pairs["by_token_count"].mean()
            accuracies[run, "all"] = all_pairs["by_token_count"].mean()
    keys = zip(lens["run"], lens["subject"], strict=True)
    return np.array([accuracies.get(key, nan) for key in keys], float)
