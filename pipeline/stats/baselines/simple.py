"""The simplest baselines, which have no setting to choose.

Each returns its outputs on a round's test rows, in the form that `rounds` describes.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pipeline.stats.baselines.rounds import Round


def majority(round_: Round) -> NDArray:
    """Predict the shares of the classes among the fitted rows, or the mean of their values."""
    labels = round_.labels[round_.fitted]
    if not round_.class_count:
        return np.full(len(round_.test), labels.mean())
    shares = np.bincount(labels, minlength=round_.class_count) / len(labels)
    return np.broadcast_to(shares, (len(round_.test), round_.class_count))


def by_lookup(keys: NDArray, round_: Round) -> NDArray:
    """Predict as `majority` does, but from the fitted rows with the same key if there are any.

    Args:
        keys: Each example's key, such as its word.
        round_: The round.
    """
    codes, distinct_keys = pd.factorize(keys)
    key_count = len(distinct_keys)
    fitted_codes = codes[round_.fitted]
    test_codes = codes[round_.test]
    labels = round_.labels[round_.fitted]
    match_counts = np.bincount(fitted_codes, minlength=key_count)[test_codes]
    if round_.class_count:
        # The sparse constructor adds up the ones that fall in the same cell.
        entries = (np.ones(len(fitted_codes)), (fitted_codes, labels))
        class_counts_of_key = sparse.csr_array(entries, shape=(key_count, round_.class_count))
        sums = class_counts_of_key[test_codes].toarray()
        match_counts = match_counts[:, None]
    else:
        sums = np.bincount(fitted_codes, weights=labels, minlength=key_count)[test_codes]
    return np.where(match_counts > 0, sums / np.maximum(match_counts, 1), majority(round_))


def by_numbers(features: NDArray, round_: Round) -> NDArray:
    """Predict values by ridge regression on a few standardised features (examples, features)."""
    assert not round_.class_count, "only for values"
    # Imported here, since scikit-learn takes a second to import and most tasks never need it.
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), Ridge())
    model.fit(features[round_.fitted], round_.labels[round_.fitted])
    return np.asarray(model.predict(features[round_.test]))
