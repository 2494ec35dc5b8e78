"""What all baselines share: the rows of a round, and the form of their outputs.

A baseline gives outputs on a round's test rows. For numeric labels they are the predicted values,
of shape (rows,). For classes they have the shape (rows, classes). The highest output in a row is
the class that the baseline answers, and the outputs in a column rank the rows.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pipeline.stats.splitting.folds import fitted_rows, inner_folds
from pipeline.stats.splitting.splits import Splits

# The output for a class that no fitted row has.
UNSEEN_CLASS_OUTPUT = -1e30
# Under macro-F1, a class's probability is divided by one of these powers of its count.
_BALANCING_POWERS = (0.0, 0.5, 1.0)


class Trial(NamedTuple):
    """A trial tries a setting out, by fitting on some rows and scoring on others."""

    train: NDArray
    held_out: NDArray


class Round(NamedTuple):
    """A round gives a baseline the same rows as the probes that it is compared with."""

    labels: NDArray
    """The class number or the value of every example of the task."""
    class_count: int | None
    """None if the labels are values."""
    metric: str
    fitted: NDArray
    """The rows of the final fit: train and dev, or train alone if dev is ample."""
    trials: list[Trial]
    """One trial for each inner fold, or a single one that holds out dev."""
    test: NDArray

    @classmethod
    def from_splits(
        cls,
        rows: Splits[NDArray],
        groups: NDArray,
        labels: NDArray,
        class_count: int | None,
        metric: str,
    ) -> Self:
        """Make a round from its rows. `groups` and `labels` cover every example of the task."""
        strata = labels if class_count else np.zeros(len(labels))
        folds = inner_folds(rows, groups, strata)
        if folds is None or folds.max() == 0:
            fitted = rows.train
            trials = [Trial(rows.train, rows.dev)]
        else:
            fitted = fitted_rows(rows)
            trials = []
            for fold in np.unique(folds):
                trials.append(Trial(train=fitted[folds != fold], held_out=fitted[folds == fold]))
        return cls(labels, class_count, metric, fitted, trials, rows.test)

    @property
    def held_out(self) -> NDArray:
        """This lists the held-out rows of one trial after another."""
        return np.concatenate([trial.held_out for trial in self.trials])

    def targets(self, rows: NDArray) -> NDArray:
        """Return what least squares aims at: one-hot (rows, classes), or values as (rows, 1)."""
        if not self.class_count:
            return np.asarray(self.labels[rows, None], float)
        return np.asarray(self.labels[rows, None] == np.arange(self.class_count), float)


def as_outputs(round_: Round, held_out_estimates: NDArray, test_estimates: NDArray) -> NDArray:
    """Turn estimates of `Round.targets` into a baseline's outputs.

    A baseline that answers the likeliest class seldom names a rare one, and is too easy to beat in
    macro-F1. Under that metric rare classes are favoured, by as much as the held-out rows support.

    Args:
        round_: The round.
        held_out_estimates: The estimates for `task.held_out`, of shape (rows, classes or 1).
        test_estimates: The estimates for the test rows, in the same form.
    """
    if not round_.class_count:
        return test_estimates[:, 0]
    class_sizes = np.bincount(round_.labels[round_.fitted], minlength=round_.class_count)
    if round_.metric == "macro_f1":
        gold = round_.labels[round_.held_out]
        scales = [np.maximum(class_sizes, 1) ** -power for power in _BALANCING_POWERS]
        best_scale = max(scales, key=lambda scale: macro_f1(gold, held_out_estimates * scale))
        test_estimates = test_estimates * best_scale
    return np.where(class_sizes > 0, test_estimates, UNSEEN_CLASS_OUTPUT)


def macro_f1(gold: NDArray, outputs: NDArray) -> float:
    """Score outputs of shape (rows, classes) by their mean F1 over the classes in `gold`."""
    # Imported here, since scikit-learn takes a second to import and most tasks never need it.
    from sklearn.metrics import f1_score

    return float(f1_score(gold, outputs.argmax(1), labels=np.unique(gold), average="macro"))
