"""Predictors that use no model.

Each gives its outputs on the test rows: values, or with `classes`, (rows, classes), highest for
the class that it answers.
"""

import warnings
from collections.abc import Callable, Sequence
from itertools import product, starmap
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from pipeline.evaluation.splits import Splits

# The multinomial solver holds 200 bytes a weight: 10 GB for 1,000 classes of 50,000 words.
_MAX_JOINT_WEIGHTS = 5_000_000
_NEVER = -1e30
# The things of one kind that a text holds, such as its words or their endings.
Analyser = Callable[[str], list[str]]


def majority(labels: NDArray, rows: Splits[NDArray], classes: int | None) -> NDArray:
    """Train's shares of the classes, or its mean."""
    train = labels[rows.train]
    if not classes:
        return np.full(len(rows.test), train.mean())
    shares = np.bincount(train, minlength=classes) / len(train)
    return np.broadcast_to(shares, (len(rows.test), classes))


def by_lookup(
    keys: NDArray, labels: NDArray, rows: Splits[NDArray], classes: int | None
) -> NDArray:
    """As `majority`, among the training rows with the same key where there are any."""
    codes, distinct = pd.factorize(keys)
    train, test = codes[rows.train], codes[rows.test]
    seen = np.bincount(train, minlength=len(distinct))[test]
    if classes:
        cells = (np.ones(len(train)), (train, labels[rows.train]))
        sums, seen = (
            sparse.csr_array(cells, (len(distinct), classes))[test].toarray(),
            seen[:, None],
        )
    else:
        sums = np.bincount(train, labels[rows.train], len(distinct))[test]
    return np.where(seen > 0, sums / np.maximum(seen, 1), majority(labels, rows, classes))


def by_length(
    lengths: NDArray, labels: NDArray, rows: Splits[NDArray], classes: int | None
) -> NDArray:
    """A line in the length, its root and its logarithm; or the nearest length's classes."""
    if not classes:
        basis = np.column_stack([np.ones(len(lengths)), lengths, np.sqrt(lengths), np.log(lengths)])
        predicted: NDArray = (
            basis[rows.test] @ np.linalg.lstsq(basis[rows.train], labels[rows.train])[0]
        )
        return predicted
    seen = np.unique(lengths[rows.train])
    nearest = seen[np.searchsorted((seen[1:] + seen[:-1]) / 2, lengths)]
    return by_lookup(nearest, labels, rows, classes)


def by_numbers(
    numbers: NDArray, labels: NDArray, rows: Splits[NDArray], classes: int | None
) -> NDArray:
    """Ridge regression on a few standardised columns."""
    assert not classes, "only for values"
    model = make_pipeline(StandardScaler(), Ridge()).fit(numbers[rows.train], labels[rows.train])
    return np.asarray(model.predict(numbers[rows.test]))


def by_terms(
    analysers: Sequence[Analyser],
    least: int,
    texts: Sequence[str],
    metric: str,
    labels: NDArray,
    rows: Splits[NDArray],
    classes: int | None,
) -> NDArray:
    """A linear model of TF-IDF weights, its penalty chosen on dev by `metric`.

    Each analyser's terms weigh the same in all, and dev may prefer the first's alone. A term
    counts if `least` training texts hold it.
    """
    blocks = [found for analyser in analysers if (found := _weights(analyser, least, texts, rows))]
    seen = np.unique(labels[rows.train])
    if len(seen) == 1 or not blocks:
        return majority(labels, rows, classes)
    joined = Splits(*(sparse.hstack(parts, "csr") for parts in zip(*blocks, strict=True)))

    def fitted(x: Splits[Any], strength: float, weights: str | None) -> tuple[Any, Splits[Any]]:
        if not classes:
            model = Ridge(1 / strength)
        elif len(seen) * x.train.shape[1] <= _MAX_JOINT_WEIGHTS:
            model = LogisticRegression(C=strength, max_iter=200, class_weight=weights)
        else:
            # One class at a time. A hinge needs a smaller C than a log loss for the same fit.
            model = LinearSVC(
                C=strength / 10, dual=True, tol=0.1, random_state=0, class_weight=weights
            )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            return model.fit(x.train, labels[rows.train]), x

    def outputs(model: Any, features: Any) -> NDArray:
        if not classes:
            return np.asarray(model.predict(features))
        found = getattr(model, "predict_proba", model.decision_function)(features)
        evidence = np.full((features.shape[0], classes), _NEVER)
        evidence[:, seen] = np.column_stack([-found, found]) if found.ndim == 1 else found
        return evidence

    # Unweighted, it would seldom answer a rare class, and be too easy to beat in macro-F1.
    weightings = (None, "balanced") if classes and metric == "macro_f1" else (None,)
    choices = [joined, blocks[0]] if len(blocks) > 1 else [joined]
    fits, gold = starmap(fitted, product(choices, (0.3, 3, 30), weightings)), labels[rows.dev]
    best, x = max(fits, key=lambda fit: _merit(metric, outputs(fit[0], fit[1].dev), gold))
    return outputs(best, x.test)


def _merit(metric: str, outputs: NDArray, gold: NDArray) -> float:
    if outputs.ndim == 1:
        return -float(np.mean((outputs - gold) ** 2))
    present = np.unique(gold)
    if metric == "auroc" and len(present) > 1:
        return float(np.mean([roc_auc_score(gold == own, outputs[:, own]) for own in present]))
    if metric == "macro_f1":
        return float(f1_score(gold, outputs.argmax(1), labels=present, average="macro"))
    return float(np.mean(outputs.argmax(1) == gold))


def _weights(
    analyser: Analyser, least: int, texts: Sequence[str], rows: Splits[NDArray]
) -> Splits[Any] | None:
    vectoriser = TfidfVectorizer(analyzer=analyser, min_df=least, dtype=np.float32)
    train, dev, test = ([texts[row] for row in part] for part in rows)
    try:
        return Splits(vectoriser.fit_transform(train), *map(vectoriser.transform, (dev, test)))
    except ValueError:
        # No term is common enough.
        return None
