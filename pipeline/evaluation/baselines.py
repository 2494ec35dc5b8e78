"""What can be predicted without the model: from the majority, the length, or the words."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC

from pipeline.evaluation.splits import Splits

# The multinomial solver holds 200 bytes a weight: 10 GB for 1,000 classes of 50,000 words.
_MAX_JOINT_WEIGHTS = 5_000_000


def majority(labels: NDArray, rows: Splits[NDArray], numeric: bool) -> NDArray:
    """Train's commonest class, or its mean."""
    train = labels[rows.train]
    return np.full(len(rows.test), train.mean() if numeric else np.bincount(train).argmax())


def by_lookup(keys: NDArray, labels: NDArray, rows: Splits[NDArray], numeric: bool) -> NDArray:
    """The commonest class, or the mean, of the training rows with the same key."""
    train = pd.DataFrame({"key": keys[rows.train], "label": labels[rows.train]})
    if numeric:
        table = train.groupby("key")["label"].mean()
    else:
        counts = train.groupby(["key", "label"]).size().sort_values(ascending=False, kind="stable")
        table = counts.reset_index().drop_duplicates("key").set_index("key")["label"]
    found = table.reindex(keys[rows.test]).to_numpy(float)
    return np.where(np.isnan(found), majority(labels, rows, numeric), found).astype(labels.dtype)


def by_length(lengths: NDArray, labels: NDArray, rows: Splits[NDArray], numeric: bool) -> NDArray:
    """A line in the length, its root and its logarithm; or the nearest length's class."""
    if numeric:
        basis = np.column_stack([np.ones(len(lengths)), lengths, np.sqrt(lengths), np.log(lengths)])
        predicted: NDArray = (
            basis[rows.test] @ np.linalg.lstsq(basis[rows.train], labels[rows.train])[0]
        )
        return predicted
    seen = np.unique(lengths[rows.train])
    nearest = seen[np.searchsorted((seen[1:] + seen[:-1]) / 2, lengths)]
    return by_lookup(nearest, labels, rows, numeric)


def bag_of_words(
    texts: Sequence[str], labels: NDArray, rows: Splits[NDArray], numeric: bool
) -> NDArray:
    """A linear model of TF-IDF weights, its penalty chosen on dev."""
    classes = len(np.unique(labels[rows.train]))
    if classes == 1:
        return majority(labels, rows, numeric)
    vectoriser = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", dtype=np.float32)
    train = vectoriser.fit_transform([texts[row] for row in rows.train])
    dev, test = (vectoriser.transform([texts[row] for row in part]) for part in rows[1:])

    def fitted(strength: float) -> Any:
        if numeric:
            model = Ridge(1 / strength)
        elif classes * train.shape[1] <= _MAX_JOINT_WEIGHTS:
            model = LogisticRegression(C=strength, max_iter=200)
        else:
            # One class at a time. A hinge needs a smaller C than a log loss for the same fit.
            model = LinearSVC(C=strength / 10, dual=True, tol=0.1, random_state=0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            return model.fit(train, labels[rows.train])

    best = max(map(fitted, (0.3, 3, 30)), key=lambda model: model.score(dev, labels[rows.dev]))
    return np.asarray(best.predict(test))
