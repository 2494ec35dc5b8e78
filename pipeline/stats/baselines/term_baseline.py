"""Baselines that are linear in the TF-IDF weights of a text's terms.

Small tasks get ridge regression, whose cross-validation has a closed form. Larger ones get
iterative solvers, and have rows enough to choose their settings on one held-out part.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from pipeline.stats.baselines.simple import NEVER, Round, as_outputs, macro_f1, majority

# The closed form takes time by the cube of the rows. Above this, a fifth of them is ample.
_MAX_CLOSED_FORM_ROWS = 2500
# The multinomial solver holds 200 bytes a weight: 10 GB for 1,000 classes of 50,000 words.
_MAX_JOINT_WEIGHTS = 5_000_000
_CLOSED_FORM_PENALTIES = (0.04, 0.2, 1.0, 5.0, 25.0)
_ITERATIVE_PENALTIES = (1 / 30, 1 / 3, 10 / 3)


class Terms(NamedTuple):
    """The things of one kind that each example holds, such as its words or their endings."""

    analyser: Callable[[str], list[str]]
    texts: Sequence[str]
    least: int = 1
    """A term counts if so many fitted rows hold it."""
    alone: bool = False
    """Whether these terms are also tried without the baseline's others."""
    optional: bool = False
    """Whether the others are also tried without these, which may add only noise."""


class _Fit(NamedTuple):
    loss: float
    choice: int
    penalty: float
    weighting: str | None
    model: Any


def by_terms(kinds: Sequence[Terms], rounds: Sequence[Round]) -> NDArray:
    """A linear model's outputs on the test rows of all rounds. Each kind weighs the same in it."""
    fitted = np.unique(np.concatenate([task.fitted for task in rounds]))
    counts = [_count(terms, fitted) for terms in kinds]
    outputs = []
    for task in rounds:
        blocks = [
            _tf_idf(block, terms.least, task.fitted)
            for block, terms in zip(counts, kinds, strict=True)
        ]
        if task is rounds[-1]:
            # A large task has one round, and its fits can use this memory.
            counts.clear()
        outputs.append(_outputs(kinds, blocks, task))
    return np.concatenate(outputs)


def _count(terms: Terms, fitted: NDArray) -> Any:
    """Sparse (examples, terms). To save memory, it has only the terms of the `fitted` rows."""
    vectoriser = CountVectorizer(analyzer=terms.analyser, min_df=terms.least, dtype=np.float32)
    try:
        counts = vectoriser.fit_transform(terms.texts[row] for row in fitted)
    except ValueError:
        # No term is common enough.
        return sparse.csr_matrix((len(terms.texts), 0), dtype=np.float32)
    others = np.setdiff1d(np.arange(len(terms.texts)), fitted)
    if not len(others):
        return counts
    counts = sparse.vstack([counts, vectoriser.transform(terms.texts[row] for row in others)])
    return counts[np.argsort(np.concatenate([fitted, others]))]


def _tf_idf(counts: Any, least: int, fitted: NDArray) -> Any:
    """Unit rows of TF-IDF weights, with the terms and rarities of the `fitted` rows alone."""
    holders = counts[fitted].getnnz(axis=0)
    common = holders >= least
    weights = counts[:, common]
    if not common.any():
        return weights
    rarities = 1 + np.log((1 + len(fitted)) / (1 + holders[common]), dtype=np.float32)
    weights.data *= rarities[weights.indices]
    return normalize(weights, copy=False)


def _outputs(kinds: Sequence[Terms], blocks: list[Any], task: Round) -> NDArray:
    """`blocks` has the weights of each kind. A choice lists the blocks that a model gets."""
    usable = [number for number, block in enumerate(blocks) if block.shape[1]]
    if not usable or np.ptp(task.labels[task.fitted]) == 0:
        return majority(task)
    choices = [usable]
    if len(usable) > 1:
        choices += [[number] for number in usable if kinds[number].alone]
    required = [number for number in usable if not kinds[number].optional]
    if required and required not in choices:
        choices.append(required)
    is_cross_validated = len(task.trials) > 1
    if is_cross_validated and len(task.fitted) <= _MAX_CLOSED_FORM_ROWS:
        return _closed_form(blocks, choices, task)
    return _iterative(blocks, choices, task)


def _search(
    loss: Callable[[int, float], float], choices: int, penalties: Sequence[float]
) -> tuple[int, float]:
    """The best choice at the middle penalty, and the penalty at which its loss stops falling.

    `loss` should be cached, since it is asked for one setting several times.
    """
    step = len(penalties) // 2
    choice = min(range(choices), key=lambda choice: loss(choice, penalties[step]))
    for direction in (-1, 1):
        while 0 <= step + direction < len(penalties):
            if loss(choice, penalties[step + direction]) >= loss(choice, penalties[step]):
                break
            step += direction
    return choice, penalties[step]


def _closed_form(blocks: list[Any], choices: list[list[int]], task: Round) -> NDArray:
    """Kernel ridge regression on values or one-hot classes, chosen by cross-validated error.

    With A the inverse of the penalised kernel, the dual weights are A y. Had the rows F been held
    out, their errors would be inv(A[F, F]) (A y)[F], so one inverse serves every fold.
    """
    rows = task.held_out
    edges = np.cumsum([0, *(len(held) for _, held in task.trials)])
    targets = task.targets(rows)
    mean = targets.mean(0)
    # Labels of any size must fit in single precision.
    scale = np.abs(targets - mean).max()
    centred = ((targets - mean) / scale).astype(np.float32)
    kernels = [_kernel(block[rows]) for block in blocks]

    @cache
    def fit(choice: int, penalty: float) -> tuple[NDArray, NDArray]:
        # The constant in the kernel is the intercept.
        kernel = sum((kernels[block] for block in choices[choice]), np.ones((), np.float32))
        kernel[np.diag_indices(len(rows))] += penalty
        factor, _ = linalg.cho_factor(kernel.T, overwrite_a=True, check_finite=False)
        duals = linalg.cho_solve((factor, False), centred, check_finite=False)
        # Only the upper triangle is filled, which is all that `cho_factor` reads.
        inverse, _ = linalg.lapack.spotri(factor, overwrite_c=True)
        errors = np.empty_like(centred)
        for fold in map(slice, edges, edges[1:]):
            errors[fold] = linalg.cho_solve(linalg.cho_factor(inverse[fold, fold]), duals[fold])
        return duals, errors

    def loss(choice: int, penalty: float) -> float:
        return float(np.square(fit(choice, penalty)[1]).sum())

    choice, penalty = _search(loss, len(choices), _CLOSED_FORM_PENALTIES)
    duals, errors = fit(choice, penalty)
    features = sparse.hstack([blocks[block] for block in choices[choice]], "csr")
    tested = features[task.test] @ (features[rows].T @ duals) + duals.sum(0)
    return as_outputs(task, targets - scale * errors, mean + scale * tested)


def _kernel(features: Any) -> NDArray:
    """The products of all pairs of sparse rows. Common terms multiply faster as dense columns."""
    common = features.getnnz(axis=0) > features.shape[0] / 20
    dense = features[:, common].toarray()
    rare = features[:, ~common]
    return np.asarray(dense @ dense.T + (rare @ rare.T).toarray())


def _iterative(blocks: list[Any], choices: list[list[int]], task: Round) -> NDArray:
    """A sparse linear model, chosen by the task's metric on one held-out part."""
    usual_size = len(task.held_out) / len(task.trials)
    train, held = min(task.trials, key=lambda trial: abs(len(trial[1]) - usual_size))
    # Unweighted, it would seldom answer a rare class, and be too easy to beat in macro-F1.
    weightings = (None, "balanced") if task.classes and task.metric == "macro_f1" else (None,)

    def features(choice: int, rows: NDArray) -> Any:
        return sparse.hstack([blocks[block][rows] for block in choices[choice]], "csr")

    # If the held-out part has all rows of the other classes it cannot choose, and this stands.
    best = _Fit(np.inf, 0, _ITERATIVE_PENALTIES[1], weightings[-1], None)

    @cache
    def loss(choice: int, penalty: float) -> float:
        # Only the best model is kept, since one of many classes and words is large.
        nonlocal best
        losses = []
        for weighting in weightings:
            model = _fit(features(choice, train), task.labels[train], penalty, weighting, task)
            outputs = _predict(model, features(choice, held), task.classes)
            losses.append(_loss(task.metric, outputs, task.labels[held]))
            if losses[-1] < best.loss:
                best = _Fit(losses[-1], choice, penalty, weighting, model)
        return min(losses)

    if np.ptp(task.labels[train]) > 0:
        _search(loss, len(choices), _ITERATIVE_PENALTIES)
    model = best.model
    if model is None or len(train) < len(task.fitted):
        labels = task.labels[task.fitted]
        model = _fit(features(best.choice, task.fitted), labels, best.penalty, best.weighting, task)
    return _predict(model, features(best.choice, task.test), task.classes)


def _fit(features: Any, labels: NDArray, penalty: float, weighting: str | None, task: Round) -> Any:
    if not task.classes:
        model = Ridge(penalty)
    elif len(np.unique(labels)) * features.shape[1] <= _MAX_JOINT_WEIGHTS:
        model = LogisticRegression(C=1 / penalty, max_iter=200, class_weight=weighting)
    else:
        # One class at a time. A hinge needs a smaller C than a log loss for the same fit.
        model = LinearSVC(
            C=0.1 / penalty, dual=True, tol=0.1, random_state=0, class_weight=weighting
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.fit(features, labels)


def _predict(model: Any, features: Any, classes: int | None) -> NDArray:
    if not classes:
        return np.asarray(model.predict(features))
    scores = getattr(model, "predict_proba", model.decision_function)(features)
    outputs = np.full((features.shape[0], classes), NEVER)
    outputs[:, model.classes_] = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    return outputs


def _loss(metric: str, outputs: NDArray, gold: NDArray) -> float:
    if outputs.ndim == 1:
        return float(np.mean((outputs - gold) ** 2))
    present = np.unique(gold)
    if metric == "auroc" and len(present) > 1:
        areas = [roc_auc_score(gold == label, outputs[:, label]) for label in present]
        return -float(np.mean(areas))
    if metric == "macro_f1":
        return -macro_f1(gold, outputs)
    return -float(np.mean(outputs.argmax(1) == gold))
