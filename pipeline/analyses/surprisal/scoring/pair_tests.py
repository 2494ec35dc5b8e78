"""Whether a model's accuracy on minimal pairs is more than luck and the token count explain."""

from math import nan

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from pipeline.analyses.surprisal.stored import SurprisalManifest
from pipeline.stats.inference.significance import sign_flip_test
from pipeline.store.results import Results


def read_pair_scores(results: Results[SurprisalManifest]) -> pd.DataFrame:
    """A row a pair. `by_token_count` is NaN if the results have no token counts."""
    pairs = results.table("pairs")
    return pairs if results.manifest.counts_tokens else pairs.assign(by_token_count=nan)


def accuracy_test(pairs: pd.DataFrame) -> float:
    """The two-sided p of an accuracy's lying above, or below, both a half and the token count's.

    It is the larger p of two exact tests, the second of them paired. An accuracy between the two
    levels has 1. Without token counts there is no test, and it is NaN.

    Args:
        pairs: Whether the model was `correct` on each pair, and the score `by_token_count`.
    """
    gaps = pairs["correct"].to_numpy(float) - pairs["by_token_count"].to_numpy()
    if np.isnan(gaps).any():
        return nan
    correct = int(pairs["correct"].sum())
    if gaps.sum() * (correct - len(pairs) / 2) <= 0:
        return 1.0
    against_chance = float(binomtest(correct, len(pairs)).pvalue)
    return max(against_chance, sign_flip_test(np.rint(2 * gaps).astype(int)))
