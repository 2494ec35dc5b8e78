"""Means over the items of a test set, as scores that can be given intervals and paired tests."""

import numpy as np
from numpy.typing import NDArray

from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.intervals import SHARE, EffectiveSize
from pipeline.stats.inference.significance import Scores


def mean_scores(values: NDArray, items: NDArray, bootstrap: Bootstrap) -> Scores:
    """Average each row of values. Truth values give shares, which get Wilson's interval.

    Args:
        values: As (scores, items).
        items: What `bootstrap` knows each item as.
        bootstrap: It decides the draws.
    """
    numbers = values.astype(float)
    draws = bootstrap.mean(numbers, items)
    scores = Scores(draws, draws[0, :, None])
    if values.dtype != np.bool_:
        return scores
    sample = EffectiveSize(most=len(items), least=bootstrap.draw_size)
    return scores._replace(hits=bootstrap.totals(numbers, items), sample=sample, bounds=SHARE)
