"""Chooses and fits a linear model on blocks of TF-IDF weights.

A block is a sparse matrix (examples, terms) for one kind of term. A solver chooses a subset of the
blocks and an L2 penalty on held-out rows, and returns its outputs on the round's test rows.

Small tasks get ridge regression, whose cross-validation has a closed form. Larger ones get
iterative solvers, and have enough rows to choose their settings on one held-out part.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from pipeline.stats.baselines.rounds import UNSEEN_CLASS_OUTPUT, Round, as_outputs, macro_f1
from pipeline.stats.baselines.sparse_logistic import fit_logistic

# The multinomial solver needs 100 bytes a weight, so this limit holds it to 500 MB.
_MAX_MULTINOMIAL_WEIGHTS = 5_000_000
_CLOSED_FORM_PENALTIES = (0.04, 0.2, 1.0, 5.0, 25.0)
_ITERATIVE_PENALTIES = (1 / 30, 1 / 3, 10 / 3)
# The loss of classes is the negative of a metric that is at most 1.
_PERFECT_LOSS = -1

Subset = tuple[int, ...]
"""The indices of the blocks that a model gets."""


class _RidgeFit(NamedTuple):
    """A kernel ridge regression gives two arrays of shape (rows, classes or 1)."""

    dual_weights: NDArray
    held_out_errors: NDArray
    """Each row's error if its fold had been left out of the fit."""


class _Candidate(NamedTuple):
    """A candidate is a model that was fitted iteratively, with its settings and held-out loss."""

    loss: float
    subset: Subset
    penalty: float
    class_weight: str | None
    model: Any


def _search_settings(
    loss: Callable[[Subset, float], float], subsets: Sequence[Subset], penalties: Sequence[float]
) -> tuple[Subset, float]:
    """Choose the best subset at the middle penalty, then move the penalty while the loss falls.

    `loss` should be cached, because it is asked for the same setting several times.
    """
    index = len(penalties) // 2
    best_subset = min(subsets, key=lambda subset: loss(subset, penalties[index]))
    for step in (-1, 1):
        while 0 <= index + step < len(penalties):
            if loss(best_subset, penalties[index + step]) >= loss(best_subset, penalties[index]):
                break
            index += step
    return best_subset, penalties[index]


def solve_in_closed_form(
    blocks: list[sparse.csr_matrix], subsets: Sequence[Subset], round_: Round
) -> NDArray:
    """Fit kernel ridge regression to values or one-hot classes, chosen by cross-validated error."""
    # Every fitted row is held out in exactly one fold, so this lists them all, fold by fold.
    rows = round_.held_out
    fold_sizes = [len(trial.held_out) for trial in round_.trials]
    folds = [slice(start, end) for start, end in pairwise(np.cumsum([0, *fold_sizes]))]
    targets = round_.targets(rows)
    mean = targets.mean(0)
    # Rescale, so that large targets fit in float32.
    scale = np.abs(targets - mean).max()
    scaled_targets = ((targets - mean) / scale).astype(np.float32)
    kernels = [_linear_kernel(block[rows]) for block in blocks]

    @cache
    def fit(subset: Subset, penalty: float) -> _RidgeFit:
        """Fit on the sum of the subset's kernels and a constant 1, which is the intercept."""
        kernel = sum((kernels[index] for index in subset), start=np.ones((), np.float32))
        return _fit_kernel_ridge(kernel, penalty, scaled_targets, folds)

    def loss(subset: Subset, penalty: float) -> float:
        return float(np.square(fit(subset, penalty).held_out_errors).sum())

    subset, penalty = _search_settings(loss, subsets, _CLOSED_FORM_PENALTIES)
    dual_weights, held_out_errors = fit(subset, penalty)
    features = sparse.hstack([blocks[index] for index in subset], "csr")
    weights = features[rows].T @ dual_weights
    intercept = dual_weights.sum(0)
    scaled_estimates = features[round_.test] @ weights + intercept
    return as_outputs(round_, targets - scale * held_out_errors, mean + scale * scaled_estimates)


def _fit_kernel_ridge(
    kernel: NDArray, penalty: float, targets: NDArray, folds: list[slice]
) -> _RidgeFit:
    """Solve a ridge regression, and find its cross-validated errors without refitting.

    Let A be the inverse of the penalised kernel. The dual weights are A y. Had the rows F been held
    out, their errors would be inv(A[F, F]) (A y)[F]. So one inverse serves every fold.

    Args:
        kernel: A symmetric float32 array (rows, rows), which is overwritten.
        penalty: The L2 penalty.
        targets: The array y, of shape (rows, classes or 1).
        folds: The rows of each fold.
    """
    kernel[np.diag_indices(len(kernel))] += penalty
    # The transpose is the same matrix in Fortran's order, which LAPACK can factor without a copy.
    factor, _ = linalg.cho_factor(kernel.T, overwrite_a=True, check_finite=False)
    dual_weights = linalg.cho_solve((factor, False), targets, check_finite=False)
    # `spotri` fills only the upper triangle. That is all that `cho_factor` reads in the loop.
    inverse, _ = linalg.lapack.spotri(factor, overwrite_c=True)
    errors = np.empty_like(targets)
    for fold in folds:
        errors[fold] = linalg.cho_solve(linalg.cho_factor(inverse[fold, fold]), dual_weights[fold])
    return _RidgeFit(dual_weights, errors)


def _linear_kernel(features: sparse.csr_matrix) -> NDArray:
    """Return the dot products of all pairs of rows. Common terms multiply faster when dense."""
    is_common = features.getnnz(axis=0) > features.shape[0] / 20
    common = features[:, is_common].toarray()
    rare = features[:, ~is_common]
    return np.asarray(common @ common.T + (rare @ rare.T).toarray())


def solve_iteratively(
    blocks: list[sparse.csr_matrix], subsets: Sequence[Subset], round_: Round
) -> NDArray:
    """Fit a linear model to the sparse features, with settings chosen on one held-out fold."""
    # Use the fold that is closest to the average size.
    mean_size = len(round_.held_out) / len(round_.trials)
    train, held_out = min(round_.trials, key=lambda trial: abs(len(trial.held_out) - mean_size))
    class_weights: list[str | None] = [None]
    if round_.class_count and round_.metric == "macro_f1":
        # An unweighted model seldom answers a rare class, and is too easy to beat in macro-F1.
        class_weights.append("balanced")

    def features(subset: Subset, rows: NDArray) -> sparse.csr_matrix:
        return sparse.hstack([blocks[index][rows] for index in subset], "csr")

    def fit(subset: Subset, rows: NDArray, penalty: float, class_weight: str | None) -> Any:
        return _fit_model(
            features(subset, rows), round_.labels[rows], penalty, class_weight, round_
        )

    # These settings stand if the trial trains on a single label, and so cannot choose.
    best = _Candidate(np.inf, subsets[0], _ITERATIVE_PENALTIES[1], class_weights[-1], model=None)

    @cache
    def loss(subset: Subset, penalty: float) -> float:
        """Try a setting. Only the best model is stored, since one with many classes is large."""
        nonlocal best
        if best.loss == _PERFECT_LOSS:
            # No setting can do better, and a tie goes to the earlier one.
            return np.inf
        losses = []
        for class_weight in class_weights:
            model = fit(subset, train, penalty, class_weight)
            outputs = _predict(model, features(subset, held_out), round_.class_count)
            model_loss = _metric_loss(round_.metric, outputs, round_.labels[held_out])
            losses.append(model_loss)
            if model_loss < best.loss:
                best = _Candidate(model_loss, subset, penalty, class_weight, model)
        return min(losses)

    if np.ptp(round_.labels[train]) > 0:
        # The search leaves its result in `best`.
        _search_settings(loss, subsets, _ITERATIVE_PENALTIES)
    model = best.model
    if model is None or len(train) < len(round_.fitted):
        model = fit(best.subset, round_.fitted, best.penalty, best.class_weight)
    return _predict(model, features(best.subset, round_.test), round_.class_count)


def _fit_model(
    features: sparse.csr_matrix,
    labels: NDArray,
    penalty: float,
    class_weight: str | None,
    round_: Round,
) -> Any:
    """Fit ridge regression to values, and to classes logistic regression if memory allows it."""
    weight_count = len(np.unique(labels)) * features.shape[1]
    if round_.class_count and weight_count <= _MAX_MULTINOMIAL_WEIGHTS:
        return fit_logistic(features, labels, penalty, balanced=class_weight == "balanced")

    # Imported here, since scikit-learn takes a second to import and most tasks never need it.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import Ridge
    from sklearn.svm import LinearSVC

    if round_.class_count:
        # This fits one class at a time. A hinge needs a smaller C than a log loss for the same fit.
        model = LinearSVC(
            C=0.1 / penalty, dual=True, tol=0.1, random_state=0, class_weight=class_weight
        )
    else:
        model = Ridge(penalty)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.fit(features, labels)


def _predict(model: Any, features: sparse.csr_matrix, class_count: int | None) -> NDArray:
    """Return values (rows,), or outputs (rows, classes) for all of the task's classes."""
    if not class_count:
        return np.asarray(model.predict(features))
    if hasattr(model, "predict_proba"):
        scores = model.predict_proba(features)
    else:
        scores = model.decision_function(features)
    if scores.ndim == 1:
        # For two classes, a support vector machine gives only the second one's margin.
        scores = np.column_stack([-scores, scores])
    outputs = np.full((features.shape[0], class_count), UNSEEN_CLASS_OUTPUT)
    outputs[:, model.classes_] = scores
    return outputs


def _metric_loss(metric: str, outputs: NDArray, gold: NDArray) -> float:
    """Return the mean squared error of values, or for classes the negative of the metric."""
    if outputs.ndim == 1:
        return float(np.mean((outputs - gold) ** 2))
    gold_classes = np.unique(gold)
    if metric == "auroc" and len(gold_classes) > 1:
        from sklearn.metrics import roc_auc_score

        areas = [roc_auc_score(gold == label, outputs[:, label]) for label in gold_classes]
        return -float(np.mean(areas))
    if metric == "macro_f1":
        return -macro_f1(gold, outputs)
    return -float(np.mean(outputs.argmax(1) == gold))
