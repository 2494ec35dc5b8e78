"""Logistic regression on sparse TF-IDF weights, by preconditioned L-BFGS.

It minimises what scikit-learn's `LogisticRegression` does, with C = 1 / penalty. Common terms and
rare ones differ in curvature by orders of magnitude, and scikit-learn's solver does not allow for
that. On 84,000 sentences it stopped at 200 steps, short of the optimum, after seven times as long.

Names follow Nocedal and Wright 2006, §7.2: s is a step, and y the gradient's change over it.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse, special
from torch import Tensor
from torch.nn.functional import embedding_bag

_MAX_ITERATIONS = 300
_HISTORY = 8
# Stop when the decrement, gᵀH⁻¹g, is below this share of the objective.
_TOLERANCE = 1e-4
_ARMIJO = 1e-4
_MAX_HALVINGS = 25
# The loss's curvature falls as the fit grows sure, to about this share of where it starts.
_CURVATURE_SHARE = 0.1


class LogisticModel(NamedTuple):
    """A fitted model, with the names that scikit-learn gives its own."""

    classes_: NDArray
    weights: NDArray
    """As (terms, classes). Two classes have one column, for the second one's log-odds."""
    intercept: NDArray

    def predict_proba(self, features: sparse.csr_matrix) -> NDArray:
        """Return the probabilities (rows, classes)."""
        logits = (features @ self.weights + self.intercept).astype(float)
        if len(self.classes_) == 2:
            logits = np.hstack([np.zeros_like(logits), logits])
        return np.asarray(special.softmax(logits, axis=1))


class _Pair(NamedTuple):
    """One step of the history."""

    s: Tensor
    y: Tensor
    curvature: float
    """sᵀy."""


class _Objective:
    """Σ row weight · cross-entropy + ½ penalty · Σ weight², on features that are centred.

    Centring is done within each product, so the features stay sparse. It changes only the meaning
    of the intercept, which has no penalty. Parameters have the shape (terms + 1, outputs), with
    the intercept last, and logits the shape (outputs, rows).
    """

    def __init__(
        self, features: sparse.csr_matrix, labels: NDArray, row_weights: NDArray, penalty: float
    ) -> None:
        self.penalty = penalty
        self.classes = int(labels.max()) + 1
        self.outputs = 1 if self.classes == 2 else self.classes
        self.features = features
        # A single column is multiplied as fast by the transposed view, which needs no copy.
        self.transposed = features.T if self.outputs == 1 else features.T.tocsr()
        self.labels = torch.from_numpy(labels)[None]
        self.row_weights = torch.from_numpy(row_weights)
        self.mean = torch.from_numpy(self.transposed @ row_weights / row_weights.sum())

    def preconditioner(self) -> Tensor:
        """Estimate the inverse of the Hessian's diagonal, as (terms + 1, 1)."""
        total = self.row_weights.sum()
        squares = torch.from_numpy(self.transposed.power(2) @ self.row_weights.numpy())
        variation = (squares - total * self.mean.square()).clamp(min=0)
        curvature = _CURVATURE_SHARE * (self.classes - 1) / self.classes**2
        diagonal = torch.cat([curvature * variation + self.penalty, curvature * total[None]])
        return 1 / diagonal[:, None]

    def logits(self, parameters: Tensor) -> Tensor:
        weights = parameters[:-1]
        intercept = parameters[-1] - self.mean @ weights
        return (_times(self.features, weights) + intercept).T.contiguous()

    def value(self, parameters: Tensor, logits: Tensor) -> tuple[float, Tensor]:
        """Return the objective, and the log-probabilities (classes, rows) that it comes from."""
        if self.outputs == 1:
            logits = torch.cat([torch.zeros_like(logits), logits])
        log_p = logits.log_softmax(0)
        loss = -(log_p.gather(0, self.labels) * self.row_weights).sum(dtype=torch.float64)
        return float(loss) + self.penalty / 2 * _dot(parameters[:-1], parameters[:-1]), log_p

    def gradient(self, parameters: Tensor, log_p: Tensor) -> Tensor:
        errors = log_p.exp().scatter_add_(0, self.labels, -torch.ones(self.labels.shape))
        residuals = errors[-self.outputs :] * self.row_weights
        totals = residuals.sum(1)
        of_weights = _times(self.transposed, residuals.T.contiguous())
        of_weights.addr_(self.mean, totals, alpha=-1).add_(parameters[:-1], alpha=self.penalty)
        return torch.cat([of_weights, totals[None]])


def fit_logistic(
    features: sparse.csr_matrix, labels: NDArray, penalty: float, balanced: bool = False
) -> LogisticModel:
    """Fit a multinomial model, or a binary one to two classes.

    Args:
        features: In float32, as (rows, terms).
        labels: Class numbers, of at least two classes.
        penalty: The L2 penalty on the sum of the rows' losses.
        balanced: Whether each class weighs the same in that sum.
    """
    classes, numbers, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    class_weights = len(labels) / (len(classes) * sizes) if balanced else np.ones(len(classes))
    objective = _Objective(features, numbers, class_weights[numbers].astype(np.float32), penalty)
    parameters = _minimise(objective)
    weights = parameters[:-1]
    intercept = parameters[-1] - objective.mean @ weights
    return LogisticModel(classes, weights.numpy(), intercept.numpy())


def _minimise(objective: _Objective) -> Tensor:
    """Run L-BFGS from zero. Logits are linear in a step, so shortening one takes no product."""
    preconditioner = objective.preconditioner()
    parameters = torch.zeros(len(preconditioner), objective.outputs)
    logits = torch.zeros(objective.outputs, len(objective.row_weights))
    value, log_p = objective.value(parameters, logits)
    gradient = objective.gradient(parameters, log_p)
    history: deque[_Pair] = deque(maxlen=_HISTORY)
    for _ in range(_MAX_ITERATIONS):
        step = _newton_step(gradient, history, preconditioner)
        decrement = -_dot(step, gradient)
        if decrement <= _TOLERANCE * value:
            break
        logit_step = objective.logits(step)
        for _ in range(_MAX_HALVINGS):
            new_value, log_p = objective.value(parameters + step, logits + logit_step)
            if new_value <= value - _ARMIJO * decrement:
                break
            step /= 2
            logit_step /= 2
            decrement /= 2
        else:
            # Rounding hides whatever is left to gain.
            break
        parameters += step
        logits += logit_step
        value = new_value
        new_gradient = objective.gradient(parameters, log_p)
        change = new_gradient - gradient
        gradient = new_gradient
        curvature = _dot(step, change)
        if curvature > 0:
            history.append(_Pair(step, change, curvature))
    return parameters


def _newton_step(gradient: Tensor, history: Iterable[_Pair], preconditioner: Tensor) -> Tensor:
    """Return −H⁻¹g by the two-loop recursion."""
    pairs = list(history)
    step = -gradient
    alphas = []
    for pair in reversed(pairs):
        alphas.append(_dot(pair.s, step) / pair.curvature)
        step.sub_(pair.y, alpha=alphas[-1])
    step *= preconditioner
    if pairs:
        latest = pairs[-1]
        step *= latest.curvature / _dot(latest.y, preconditioner * latest.y)
    for pair, alpha in zip(pairs, reversed(alphas), strict=True):
        step.add_(pair.s, alpha=alpha - _dot(pair.y, step) / pair.curvature)
    return step


def _dot(first: Tensor, second: Tensor) -> float:
    return float(first.ravel() @ second.ravel())


def _times(matrix: sparse.spmatrix, dense: Tensor) -> Tensor:
    """Multiply a sparse matrix by a dense one. For several columns, torch takes half the time."""
    if dense.shape[1] == 1:
        return torch.from_numpy(matrix @ dense.numpy())
    return embedding_bag(
        torch.from_numpy(matrix.indices),
        dense,
        torch.from_numpy(matrix.indptr),
        mode="sum",
        per_sample_weights=torch.from_numpy(matrix.data),
        include_last_offset=True,
    )
