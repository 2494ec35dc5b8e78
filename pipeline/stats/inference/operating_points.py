"""A monitor's recall at a rate of false positives, with intervals that allow for its threshold.

At 1%, a threshold rests on the few highest of its negatives, and a plain bootstrap could never draw
one above the highest. So each draw gives the negatives random weights, as the Bayesian bootstrap
does (Rubin 1981), and keeps one more weight for all scores above the highest. If the rate falls
within that, the threshold is drawn from an exponential tail that is fitted to the highest scores.
"""

from collections.abc import Sequence
from math import ceil, nan
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.stats.inference.bootstrap import Bootstrap, Estimate, estimate
from pipeline.stats.inference.intervals import EffectiveSize, share_interval
from pipeline.stats.stored import EVIDENCE, Predictions
from pipeline.stats.thresholds import threshold_for_new_rows, threshold_within_rows

RECALL = "recall_at_fpr"
NO_ESTIMATE = Estimate(nan, nan, nan)
# The tail's scale is the mean excess of this many of the highest scores.
_TAIL_SCORES = 10
# A draw's threshold is surely among this many times the negatives that lie above the estimate, and
# this many more.
_REACH = (3, 50)
_ROC_POINTS = 80
_THRESHOLD_STREAM = 2
_ROWS_AT_ONCE = 8192


class ScoredRows(NamedTuple):
    """A probe's scores of the test rows. Each field has the shape (rows,)."""

    scores: NDArray
    """The log-odds of the positive class, averaged over seeds as a saved probe's are."""
    is_positive: NDArray
    folds: NDArray
    sentences: NDArray
    groups: NDArray

    @classmethod
    def of(cls, tables: Predictions, probe: str, layers: Sequence[int], positive: str) -> Self:
        """Read the scores of a probe of two classes.

        Args:
            tables: The predictions of its task.
            probe: Its name.
            layers: The layer of each fold. The rows of any further folds are left out.
            positive: The class that is to be caught.
        """
        examples, runs, predictions = tables
        (column,) = (name for name in predictions if name.startswith(EVIDENCE))
        evidence = predictions[column].to_numpy().reshape(len(runs), -1)
        is_probe = (runs["probe"] == probe) & (runs["condition"] == "task")
        folds = examples["fold"].to_numpy()
        scores = np.zeros(len(examples))
        for fold, layer in enumerate(layers):
            seeds = np.flatnonzero((is_probe & (runs["layer"] == layer)).fillna(False))
            scores[folds == fold] = evidence[seeds][:, folds == fold].mean(0)
        if column != EVIDENCE + positive:
            scores = -scores
        is_positive = predictions["gold"].to_numpy()[: len(examples)] == positive
        sentences = examples["sentence"].to_numpy()
        rows = cls(scores, is_positive, folds, sentences, examples["group"].to_numpy())
        return rows.take(folds < len(layers))

    def take(self, rows: NDArray) -> Self:
        """Select some rows."""
        return type(self)(*(field[rows] for field in self))


class NegativeScores(NamedTuple):
    """The negatives that set one threshold. Both fields have the shape (negatives,)."""

    scores: NDArray
    groups: NDArray


def stored_negatives(
    table: pd.DataFrame, probe: str, layers: Sequence[int]
) -> list[NegativeScores]:
    """Pick each fold's negatives from a task's table of them. `layers` has each fold's layer."""
    table = table[table["probe"] == probe]
    negatives = []
    for fold, layer in enumerate(layers):
        rows = table[(table["fold"] == fold) & (table["layer"] == layer)]
        negatives.append(NegativeScores(rows["score"].to_numpy(float), rows["group"].to_numpy()))
    return negatives


class OperatingPoint(NamedTuple):
    """How a probe does at its threshold. An estimate is NaN if it has too few rows."""

    threshold_negatives: int
    """How many negatives set the threshold. Of several folds, this is the fewest."""
    recall: Estimate
    fpr_reached: Estimate
    recall_at_test_fpr: Estimate
    """The recall if the threshold is set on the test negatives themselves."""

    def estimates(self) -> dict[str, Estimate]:
        """Return the estimates by the names of their metrics."""
        return {
            RECALL: self.recall,
            "fpr_reached": self.fpr_reached,
            "recall_at_test_fpr": self.recall_at_test_fpr,
        }


def operating_point(
    tested: ScoredRows, negatives: Sequence[NegativeScores], fpr: float, bootstrap: Bootstrap
) -> OperatingPoint:
    """Set a threshold for each fold, and measure what it flags among that fold's test rows.

    Args:
        tested: The test rows.
        negatives: For each fold, negatives that are not among its test rows.
        fpr: The rate of false positives that the thresholds are set for.
        bootstrap: It must know the test rows' sentences.
    """
    positive_rows = tested.take(tested.is_positive)
    negative_rows = tested.take(~tested.is_positive)
    thresholds = np.array([threshold_for_new_rows(fold.scores, fpr) for fold in negatives])
    recall = NO_ESTIMATE
    fpr_reached = NO_ESTIMATE
    if not np.isnan(thresholds).any():
        drawn = _draw_thresholds(negatives, fpr, bootstrap)
        recall = _flagged_share(positive_rows, thresholds, drawn, bootstrap)
        fpr_reached = _flagged_share(negative_rows, thresholds, drawn, bootstrap)

    recall_at_test_fpr = NO_ESTIMATE
    test_threshold = np.array([threshold_within_rows(negative_rows.scores, fpr)])
    if not np.isnan(test_threshold).any():
        test_negatives = NegativeScores(negative_rows.scores, negative_rows.groups)
        drawn = _draw_thresholds([test_negatives], fpr, bootstrap)
        pooled = positive_rows._replace(folds=np.zeros_like(positive_rows.folds))
        recall_at_test_fpr = _flagged_share(pooled, test_threshold, drawn, bootstrap)
    threshold_negatives = min(len(fold.scores) for fold in negatives)
    return OperatingPoint(threshold_negatives, recall, fpr_reached, recall_at_test_fpr)


def roc_curve(tested: ScoredRows) -> list[tuple[float, float]]:
    """List points (false positives, recall) of the ROC curve, which lie closer at low rates.

    Each has the highest recall for its false positives. Without both classes there are none.
    """
    positives = np.sort(tested.scores[tested.is_positive])
    negatives = np.sort(tested.scores[~tested.is_positive])
    if not len(positives) or not len(negatives):
        return []
    ranks = np.unique(np.geomspace(1, len(negatives), _ROC_POINTS).round().astype(int))
    thresholds = np.append(np.unique(negatives[-ranks])[::-1], -np.inf)
    fprs = 1 - negatives.searchsorted(thresholds, "right") / len(negatives)
    recalls = 1 - positives.searchsorted(thresholds, "right") / len(positives)
    return list(zip(fprs.tolist(), recalls.tolist(), strict=True))


def _draw_thresholds(
    negatives: Sequence[NegativeScores], fpr: float, bootstrap: Bootstrap
) -> NDArray:
    """Draw the score that a share `fpr` of all negatives lies above, as (folds, draws).

    A group's negatives share their weight, in every fold. The folds' thresholds then rise and fall
    together, as they do in truth, since the folds share most of their negatives.
    """
    tops = []
    for fold in negatives:
        count = _REACH[0] * ceil(fpr * len(fold.scores)) + _REACH[1]
        tops.append(np.argsort(-fold.scores, kind="stable")[:count])
    top_groups = [fold.groups[top] for fold, top in zip(negatives, tops, strict=True)]
    group_names = np.unique(np.concatenate(top_groups))

    draws = bootstrap.draws
    random = np.random.default_rng([bootstrap.seed, _THRESHOLD_STREAM])
    group_weights = random.standard_exponential((draws, len(group_names)))
    weight_above_all = random.standard_exponential((draws, 1))
    tail_factors = _TAIL_SCORES / random.standard_gamma(_TAIL_SCORES, draws)

    thresholds = np.empty((len(negatives), draws))
    for index, (fold, top, groups) in enumerate(zip(negatives, tops, top_groups, strict=True)):
        scores = fold.scores[top]
        weights = np.hstack([weight_above_all, group_weights[:, group_names.searchsorted(groups)]])
        totals = weights.sum(1) + random.standard_gamma(len(fold.scores) - len(top), draws)
        # The share of all negatives that lies above each of the highest, as (draws, highest).
        shares_above = weights[:, :-1].cumsum(1) / totals[:, None]
        for draw, shares in enumerate(np.log(shares_above)):
            thresholds[index, draw] = np.interp(np.log(fpr), shares, scores)
        tail = scores[: _TAIL_SCORES + 1]
        tail_scale = (tail[:-1] - tail[-1]).mean() * tail_factors
        thresholds[index] += tail_scale * np.log(shares_above[:, 0] / fpr).clip(min=0)
    return thresholds


def _flagged_share(
    rows: ScoredRows, thresholds: NDArray, drawn_thresholds: NDArray, bootstrap: Bootstrap
) -> Estimate:
    """Estimate the share of some rows that lie above their fold's threshold.

    Args:
        rows: The positives, or the negatives.
        thresholds: As (folds,).
        drawn_thresholds: As (folds, draws).
        bootstrap: It draws the rows.

    Returns:
        The share. Its interval allows for the thresholds' uncertainty, and also holds Wilson's
        interval for the thresholds as they are, which has a width even at 0% and at 100%.
    """
    if not len(rows.scores):
        return NO_ESTIMATE
    draws = bootstrap.mean(rows.scores > thresholds[rows.folds], rows.sentences)
    units = np.count_nonzero(bootstrap.totals(np.ones((1, len(rows.scores))), rows.sentences))
    sample = EffectiveSize(len(rows.scores), units * bootstrap.draw_size / bootstrap.units)
    as_they_are = share_interval(draws[:, None], sample).first()

    all_thresholds = np.column_stack([thresholds, drawn_thresholds])
    flagged = np.zeros(bootstrap.draws + 1)
    drawn = np.zeros(bootstrap.draws + 1)
    for start in range(0, len(rows.scores), _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        weights = bootstrap.weights(rows.sentences[block])
        is_flagged = rows.scores[block, None] > all_thresholds[rows.folds[block]]
        flagged += (weights * is_flagged).sum(0)
        drawn += weights.sum(0)
    with np.errstate(invalid="ignore"):
        share = estimate(flagged / drawn)
    low = min(share.ci_low, as_they_are.ci_low)
    high = max(share.ci_high, as_they_are.ci_high)
    return Estimate(share.value, low, high)
