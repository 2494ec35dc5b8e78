"""Multinomial logistic regression by L-BFGS, for many independent problems in step.

Names follow Nocedal and Wright 2006, §7.2: s is a step, y the change of the gradient
over it.
"""

from typing import NamedTuple

import torch
from torch import Tensor

MAX_ITERATIONS = 300
_HISTORY = 8
# Stop when the decrement, gᵀH⁻¹g, is below this share of the objective.
EXACT_TOLERANCE = 1e-5
_ARMIJO = 1e-4
_MAX_HALVINGS = 25


class Iterate(NamedTuple):
    """Where several fits to each layer stand. Their logits come along, to save a product."""

    weights: Tensor
    """As (layers, fits, classes, width)."""
    logits: Tensor
    """For all rows, whether a fit includes them or not, as (layers, fits, classes, rows)."""

    @classmethod
    def of(cls, weights: Tensor, x: Tensor) -> "Iterate":
        """Compute the logits of these weights on features (layers, rows, width)."""
        logits = _times(weights.flatten(0, 1), x.mT)
        return cls(weights, logits.unflatten(0, weights.shape[:2]))


def minimise_logistic(
    x: Tensor,
    labels: Tensor,
    included: Tensor,
    start: Iterate,
    penalty: Tensor,
    variances: Tensor,
    tolerance: float = EXACT_TOLERANCE,
) -> tuple[Iterate, Tensor]:
    """Minimise Σ cross-entropy / rows + ½ Σ penalty · W², for several fits to each layer.

    Args:
        x: The features, as (layers, rows, width).
        labels: Class numbers, as (rows,).
        included: 1 for the rows in each fit's sum and else 0, as (fits, rows).
        start: Where to start from.
        penalty: As (layers, width).
        variances: The features' mean squares (layers, width), for a diagonal preconditioner.
        tolerance: The share of the objective that may be left to gain.

    Returns:
        The solution, and for each layer whether all its fits converged.
    """
    layers, rows, _ = x.shape
    fits = len(included)
    # From here on, the first axis runs over every fit of every layer.
    weights = start.weights.flatten(0, 1)
    logits = start.logits.flatten(0, 1)
    gold = labels.expand(layers * fits, 1, rows)
    included = included.repeat(layers, 1)[:, None]
    penalty = penalty.repeat_interleave(fits, 0)[:, None]
    variances = variances.repeat_interleave(fits, 0)[:, None]

    def objective(logits: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return each fit's penalised loss, and the log-probabilities."""
        log_p = logits.log_softmax(1)
        cross_entropy = -fit_products(log_p.gather(1, gold), included) / rows
        return cross_entropy + fit_products(weights, weights * penalty) / 2, log_p

    def derivatives(log_p: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradient, and the inverse of an estimate of the Hessian's diagonal."""
        # The floor keeps denormal numbers, which are very slow, out of the product.
        p = log_p.clamp_(min=-40).exp_().mul_(included)
        curvature = (
            p.mean(2, keepdim=True) - torch.linalg.vector_norm(p, dim=2, keepdim=True) ** 2 / rows
        )
        residual = p.scatter_add_(1, gold, -included)
        preconditioner = 1 / (curvature.clamp_min(1e-6) * variances + penalty)
        return _summed_gradient(residual, x) / rows + penalty * weights, preconditioner

    loss, log_p = objective(logits, weights)
    gradient, preconditioner = derivatives(log_p, weights)
    history = History(weights)
    done = torch.zeros_like(loss, dtype=torch.bool)
    for _ in range(MAX_ITERATIONS):
        direction = -history.inverse_hessian_times(gradient, preconditioner)
        decrement = -fit_products(gradient, direction)
        done |= decrement <= tolerance * loss + 1e-7
        if done.all():
            break
        # Logits are linear in the step, so the line search needs no further product.
        logit_direction = _logits(direction, x)
        step = (~done).float()
        for _ in range(_MAX_HALVINGS):
            new_logits = logits.addcmul(step, logit_direction)
            new_weights = weights.addcmul(step, direction)
            new_loss, log_p = objective(new_logits, new_weights)
            accepted = done | (new_loss <= loss - _ARMIJO * step * decrement)
            if accepted.all():
                break
            step = torch.where(accepted, step, step / 2)
        new_gradient, preconditioner = derivatives(log_p, new_weights)
        history.add(new_weights - weights, new_gradient - gradient)
        logits = new_logits
        weights = new_weights
        loss = new_loss
        gradient = new_gradient
    solution = Iterate(weights.view_as(start.weights), logits.view_as(start.logits))
    return solution, done.view(layers, fits).all(1)


def _logits(weights: Tensor, x: Tensor) -> Tensor:
    """Return weights @ xᵀ. Of two classes only the difference counts, which halves the work."""
    if weights.shape[1] != 2:
        return _times(weights, x.mT)
    half = _times(weights.diff(dim=1), x.mT) / 2
    return torch.cat([-half, half], 1)


def _summed_gradient(residual: Tensor, x: Tensor) -> Tensor:
    """Return residual @ x. Two classes have opposite residuals, which halves the work."""
    if residual.shape[1] != 2:
        return _times(residual, x)
    second = _times(residual[:, 1:], x)
    return torch.cat([-second, second], 1)


def _times(by_fit: Tensor, by_layer: Tensor) -> Tensor:
    """Multiply (layers × fits, a, b) by (layers, b, c). A layer's fits share one product."""
    stacked = by_fit.reshape(len(by_layer), -1, by_fit.shape[2])
    return (stacked @ by_layer).view(*by_fit.shape[:2], -1)


def fit_products(a: Tensor, b: Tensor) -> Tensor:
    """Return each fit's inner product, as (fits, 1, 1)."""
    return (a * b).sum((1, 2), keepdim=True)


class History:
    """The last few s and y as rows, oldest first, and the triangle R of their products sᵢᵀyⱼ.

    Each of the usual two loops is then one triangular solve, in a few calls instead of dozens.
    The rows in use are those from `start` to `stop`.
    """

    def __init__(self, weights: Tensor) -> None:
        # There is room for twice the history, so that the rows are seldom moved.
        self.s, self.y = weights.new_empty(2, len(weights), 2 * _HISTORY, weights[0].numel())
        self.r = weights.new_zeros(len(weights), 2 * _HISTORY, 2 * _HISTORY)
        self.start = 0
        self.stop = 0

    def add(self, s: Tensor, y: Tensor) -> None:
        """Record a step and its change of the gradient, and forget the oldest if there are many."""
        if self.stop == 2 * _HISTORY:
            for rows in (self.s, self.y):
                rows[:, :_HISTORY] = rows[:, _HISTORY:]
            self.r[:, :_HISTORY, :_HISTORY] = self.r[:, _HISTORY:, _HISTORY:]
            self.stop = _HISTORY
        newest = self.stop
        self.stop += 1
        self.start = max(0, self.stop - _HISTORY)
        window = slice(self.start, self.stop)

        # A fit that did not move gets rows of zeros, and a one on the diagonal.
        has_moved = fit_products(s, y) > 1e-20
        self.s[:, newest] = (s * has_moved).flatten(1)
        self.y[:, newest] = (y * has_moved).flatten(1)
        self.r[:, window, newest] = (self.y[:, newest, None] @ self.s[:, window].mT)[:, 0]
        self.r[:, newest, newest] += ~has_moved.flatten()

    def inverse_hessian_times(self, gradient: Tensor, preconditioner: Tensor) -> Tensor:
        """Return H⁻¹g, where H⁻¹ starts from the preconditioner P, scaled by γ = sᵀy / yᵀPy."""
        if not self.stop:
            return gradient * preconditioner
        window = slice(self.start, self.stop)
        s = self.s[:, window]
        y = self.y[:, window]
        r = self.r[:, window, window]
        sy = r.diagonal(0, 1, 2)[:, None]
        g = gradient.reshape(len(gradient), 1, -1)
        p = preconditioner.reshape(len(gradient), 1, -1)

        # The first loop, from the newest step to the oldest.
        alpha = torch.linalg.solve_triangular(r.mT, g @ s.mT, upper=False, left=False)
        q = g.baddbmm(alpha, y, alpha=-1)
        inverse_gamma = fit_products(y[:, -1:], y[:, -1:] * p) / sy[..., -1:]
        q.mul_(p).div_(torch.where(inverse_gamma > 0, inverse_gamma, 1))
        # The second loop, back to the newest. Its coefficients are the book's α − β.
        coefficients = torch.linalg.solve_triangular(
            r, sy * alpha - q @ y.mT, upper=True, left=False
        )
        return q.baddbmm_(coefficients, s).view_as(gradient)
