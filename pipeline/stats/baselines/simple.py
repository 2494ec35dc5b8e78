"""The simplest baselines, which have no setting to choose.

Each returns its outputs on a round's test rows, in the form that `rounds` describes.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pipeline.stats.baselines.rounds import Round


def majority(task: Round) -> NDArray:
    """Predict the shares of the classes among the fitted rows, or the mean of their values."""
    labels = task.labels[task.fitted]
    if not task.class_count:
        return np.full(len(task.test), labels.mean())
    shares = np.bincount(labels, minlength=task.class_count) / len(labels)
    return np.broadcast_to(shares, (len(task.test), task.class_count))


def by_lookup(keys: NDArray, task: Round) -> NDArray:
    """Predict as `majority` does, but from the fitted rows with the same key if there are any.

    Args:
        keys: Each example's key, such as its word.
        task: The round.
    """
    codes, distinct_keys = pd.factorize(keys)
    key_count = len(distinct_keys)
    fitted_codes = codes[task.fitted]
    test_codes = codes[task.test]
    labels = task.labels[task.fitted]
    match_counts = np.bincount(fitted_codes, minlength=key_count)[test_codes]
    if task.class_count:
        # The sparse constructor adds up the ones that fall in the same cell.
        entries = (np.ones(len(fitted_codes)), (fitted_codes, labels))
        class_counts_of_key = sparse.csr_array(entries, shape=(key_count, task.class_count))
        sums = class_counts_of_key[test_codes].toarray()
        match_counts = match_counts[:, None]
    else:
        sums = np.bincount(fitted_codes, weights=labels, minlength=key_count)[test_codes]
    return np.where(match_counts > 0, sums / np.maximum(match_counts, 1), majority(task))


def by_numbers(features: NDArray, task: Round) -> NDArray:
    """Predict values by ridge regression on a few standardised features (examples, features)."""
    assert not task.class_count, "only for values"
    model = make_pipeline(StandardScaler(), Ridge())
    model.fit(features[task.fitted], task.labels[task.fitted])
    return np.asarray(model.predict(features[task.test]))
