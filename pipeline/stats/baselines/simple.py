"""What all predictors without a model share, and the simplest of them.

Each baseline gives its outputs on a round's test rows: values, or for classes (rows, classes),
highest for the class that it answers. Within a column, outputs rank the rows.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pipeline.stats.splitting.folds import fitted_rows, inner_folds
from pipeline.stats.splitting.splits import Splits

# The output for a class that no fitted row has.
NEVER = -1e30
# Under macro-F1, a class's probability is divided by one of these powers of its share.
_BALANCING_POWERS = (0.0, 0.5, 1.0)


class Round(NamedTuple):
    """One round of a task. A baseline fits on the same rows as the probes that it is set beside."""

    labels: NDArray
    """The class number or the value of every example of the task."""
    classes: int | None
    metric: str
    fitted: NDArray
    """The rows of the final fit: train and dev, or train alone if dev is ample."""
    trials: list[tuple[NDArray, NDArray]]
    """The rows to fit on and the rows to hold out, in each trial of a setting."""
    test: NDArray

    @classmethod
    def of(
        cls,
        rows: Splits[NDArray],
        groups: NDArray,
        labels: NDArray,
        classes: int | None,
        metric: str,
    ) -> Self:
        strata = labels if classes else np.zeros(len(labels))
        folds = inner_folds(rows, groups, strata)
        if folds is None or folds.max() == 0:
            return cls(labels, classes, metric, rows.train, [(rows.train, rows.dev)], rows.test)
        fitted = fitted_rows(rows)
        trials = [(fitted[folds != fold], fitted[folds == fold]) for fold in np.unique(folds)]
        return cls(labels, classes, metric, fitted, trials, rows.test)

    @property
    def held_out(self) -> NDArray:
        """The held-out rows of one trial after another."""
        return np.concatenate([held for _, held in self.trials])

    def targets(self, rows: NDArray) -> NDArray:
        """What least squares aims at: one-hot (rows, classes), or values as (rows, 1)."""
        if not self.classes:
            return np.asarray(self.labels[rows, None], float)
        return np.asarray(self.labels[rows, None] == np.arange(self.classes), float)


def majority(task: Round) -> NDArray:
    """The fitted rows' shares of the classes, or their mean."""
    labels = task.labels[task.fitted]
    if not task.classes:
        return np.full(len(task.test), labels.mean())
    shares = np.bincount(labels, minlength=task.classes) / len(labels)
    return np.broadcast_to(shares, (len(task.test), task.classes))


def by_lookup(keys: NDArray, task: Round) -> NDArray:
    """As `majority`, among the fitted rows with the same key where there are any."""
    codes, distinct = pd.factorize(keys)
    fitted, test = codes[task.fitted], codes[task.test]
    labels = task.labels[task.fitted]
    seen = np.bincount(fitted, minlength=len(distinct))[test]
    if task.classes:
        cells = (np.ones(len(fitted)), (fitted, labels))
        sums = sparse.csr_array(cells, (len(distinct), task.classes))[test].toarray()
        seen = seen[:, None]
    else:
        sums = np.bincount(fitted, labels, len(distinct))[test]
    return np.where(seen > 0, sums / np.maximum(seen, 1), majority(task))


def by_numbers(numbers: NDArray, task: Round) -> NDArray:
    """Ridge regression on a few standardised columns."""
    assert not task.classes, "only for values"
    model = make_pipeline(StandardScaler(), Ridge())
    model.fit(numbers[task.fitted], task.labels[task.fitted])
    return np.asarray(model.predict(numbers[task.test]))


def as_outputs(task: Round, held_out: NDArray, tested: NDArray) -> NDArray:
    """Turn estimates of `Round.targets` into a baseline's outputs.

    Answering the likeliest class seldom names a rare one, which is too easy to beat in macro-F1.
    Under that metric rare classes are favoured, by as much as the held-out rows bear out.

    Args:
        task: The round.
        held_out: The estimates for `task.held_out`, as (rows, classes or 1).
        tested: The estimates for the test rows, in the same form.
    """
    if not task.classes:
        return tested[:, 0]
    counts = np.bincount(task.labels[task.fitted], minlength=task.classes)
    if task.metric == "macro_f1":
        gold = task.labels[task.held_out]
        scales = [np.maximum(counts, 1) ** -power for power in _BALANCING_POWERS]
        tested = tested * max(scales, key=lambda scale: macro_f1(gold, held_out * scale))
    return np.where(counts > 0, tested, NEVER)


def macro_f1(gold: NDArray, outputs: NDArray) -> float:
    return float(f1_score(gold, outputs.argmax(1), labels=np.unique(gold), average="macro"))
