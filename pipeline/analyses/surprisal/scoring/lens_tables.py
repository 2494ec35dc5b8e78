"""Surprisal, reading times, suites and minimal pairs by layer, through the logit lens."""

from collections.abc import Iterator
from math import nan

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.surprisal.scoring.pair_tests import accuracy_test, read_pair_scores
from pipeline.analyses.surprisal.scoring.surprisal_tables import estimate_if_varied, fit_scores
from pipeline.analyses.surprisal.stored import SURPRISAL_RESULTS, SurprisalManifest
from pipeline.stats.inference.bootstrap import Bootstrap, wilson
from pipeline.stats.inference.significance import Scores, corrected, paired_tests
from pipeline.store.results import Results
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_LENS = "run model subject criterion metric layer value ci_low ci_high p".split()
_TOP = "run model sentence position word layer rank token probability".split()
_BLOCK_WORDS = 100
_ROUNDING_BITS = 1e-4
_Row = tuple[object, ...]


def lens_tables(study: StudyResults, draws: int) -> Tables:
    rows: list[_Row] = []
    top: list[_Row] = []
    for name, results in study[SURPRISAL_RESULTS].items():
        settings = results.manifest.settings
        if settings.lens:
            kind = _suites if settings.suites else _pairs if settings.pairs else _words
            rows += [(name, settings.model, *row) for row in kind(results, draws)]
        if settings.show:
            top += [(name, settings.model, *row) for row in results.table("top").to_numpy()]
    lens = pd.DataFrame(rows, columns=_LENS).astype({"p": float})
    tested = corrected(lens.dropna(subset="p"), ["run", "metric"])
    lens = lens.assign(
        q=tested["q"], significant=lens.index.isin(tested.index[tested["significant"]])
    )
    lens["by_token_count"] = _token_count_scores(study, lens)
    return {"lens": lens, "lens_top": pd.DataFrame(top, columns=_TOP)}


def _tested(draws: NDArray, bootstrap: Bootstrap) -> _Row:
    """The estimate, and the p of its being above zero, doubled as if two-sided."""
    own = Scores(draws[:, None], draws[:1, None])
    (test,) = paired_tests(own, Scores(0 * own.draws, 0 * own.by_seed), bootstrap)
    # A few items can agree by luck, however closely: each has the right sign half of the time.
    p = max(test.p, 0.5 ** (bootstrap.units - 1))
    return *estimate_if_varied(draws), p if test.difference > 0 else 1


def _words(results: Results[SurprisalManifest], draws: int) -> Iterator[_Row]:
    title, words = results.manifest.corpus.title, results.table("lens_words").dropna()
    words["block"] = words.groupby(["sentence", words["position"] // _BLOCK_WORDS]).ngroup()
    for layer, own in words.groupby("layer"):
        blocks = own["block"].to_numpy()
        means = Bootstrap(blocks, draws).mean(own["surprisal"].to_numpy(), blocks)
        yield title, "", "surprisal", layer, *estimate_if_varied(means), nan
    if results.manifest.time_per_bit is not None:
        for layer, fit in results.table("lens_fit").groupby("layer"):
            bootstrap = Bootstrap(fit["block"].to_numpy(), draws)
            scores = fit_scores(fit, bootstrap)
            for metric in ("r2_gain", "log_likelihood_gain"):
                *gain, p = _tested(scores[metric], bootstrap)
                # Over a baseline without subwords, a layer that knows nothing has a gain too.
                yield title, "", metric, layer, *gain, p if results.manifest.counts_tokens else nan


def _suites(results: Results[SurprisalManifest], draws: int) -> Iterator[_Row]:
    keys = ["suite", "criterion", "layer"]
    for (suite, criterion, layer), own in results.table("lens_items").groupby(keys, sort=False):
        yield suite, criterion, "accuracy", layer, *wilson(int(own["correct"].sum()), len(own)), nan
        if own["margin"].notna().all():
            bootstrap = Bootstrap(items := own["item"].to_numpy(), draws)
            margins = own["margin"].to_numpy()
            # Where both conditions have the same states, they differ only by rounding.
            margins = np.where(np.abs(margins) < _ROUNDING_BITS, 0, margins)
            yield (
                suite,
                criterion,
                "effect",
                layer,
                *_tested(bootstrap.mean(margins, items), bootstrap),
            )


def _pairs(results: Results[SurprisalManifest], draws: int) -> Iterator[_Row]:
    lensed = results.table("lens_pairs")
    scores = read_pair_scores(results)["by_token_count"]
    # Each layer lists all pairs, in the same order.
    lensed["by_token_count"] = np.tile(scores, lensed["layer"].nunique())
    parts = list(lensed.groupby("paradigm")) if lensed["paradigm"].nunique() > 1 else []
    for paradigm, part in [("all", lensed), *parts]:
        for layer, pairs in part.groupby("layer"):
            accuracy = wilson(int(pairs["correct"].sum()), len(pairs))
            p = accuracy_test(pairs)
            if accuracy.value < 0.5 and not np.isnan(p):
                p = 1
            yield paradigm, "", "accuracy", layer, *accuracy, p


def _token_count_scores(study: StudyResults, lens: pd.DataFrame) -> NDArray:
    """For each row of `lens`: the accuracy of the token count on its pairs, or else NaN."""
    scores = {}
    for name, results in study[SURPRISAL_RESULTS].items():
        if results.manifest.settings.lens and results.manifest.settings.pairs:
            pairs = read_pair_scores(results)
            for paradigm, part in [*pairs.groupby("paradigm"), ("all", pairs)]:
                scores[name, paradigm] = part["by_token_count"].mean()
    keys = zip(lens["run"], lens["subject"], strict=True)
    return np.array([scores.get(key, nan) for key in keys], float)
