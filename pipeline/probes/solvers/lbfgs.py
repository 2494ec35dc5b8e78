"""Multinomial logistic regression by L-BFGS, for many independent problems in step.

Names follow Nocedal and Wright 2006, Algorithm 7.4: s is a step, y the change of the gradient
over it, and ρ = 1 / sᵀy.
"""

from collections import deque

import torch
from torch import Tensor

MAX_ITERATIONS = 300
_HISTORY = 8
# Stop when the decrement, gᵀH⁻¹g, is below this share of the objective.
_TOLERANCE = 1e-5
_ARMIJO = 1e-4
_MAX_HALVINGS = 25
_History = deque[tuple[Tensor, Tensor, Tensor]]


def minimise_logistic(
    x: Tensor, labels: Tensor, weights: Tensor, penalty: Tensor, variances: Tensor
) -> tuple[Tensor, Tensor]:
    """Minimises mean cross-entropy + ½ Σ penalty · W², starting from `weights`.

    `x` is (layers, rows, width), `weights` (layers, classes, width), `penalty` (width,), and
    `variances` (layers, width), which give a diagonal preconditioner. Returns the weights, and
    for each layer whether it converged.
    """
    layers, rows, _ = x.shape
    gold = labels.expand(layers, 1, rows)

    def objective(logits: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        log_p = logits.log_softmax(1)
        cross_entropy = -log_p.gather(1, gold).mean(2, keepdim=True)
        return cross_entropy + _dot(weights, weights * penalty) / 2, log_p

    def derivatives(log_p: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient, and the inverse of an estimate of the Hessian's diagonal."""
        # The floor keeps denormal numbers, which are very slow, out of the product.
        p = log_p.clamp_(min=-40).exp_()
        curvature = (
            p.mean(2, keepdim=True) - torch.linalg.vector_norm(p, dim=2, keepdim=True) ** 2 / rows
        )
        residual = p.scatter_add_(1, gold, p.new_full((), -1).expand(gold.shape))
        preconditioner = 1 / (curvature.clamp_min(1e-6) * variances[:, None] + penalty)
        return residual @ x / rows + penalty * weights, preconditioner

    logits = weights @ x.mT
    loss, log_p = objective(logits, weights)
    gradient, preconditioner = derivatives(log_p, weights)
    history: _History = deque(maxlen=_HISTORY)
    done = torch.zeros_like(loss, dtype=torch.bool)
    for _ in range(MAX_ITERATIONS):
        direction = -_two_loop_recursion(gradient, preconditioner, history)
        decrement = -_dot(gradient, direction)
        done |= decrement <= _TOLERANCE * loss + 1e-7
        if done.all():
            break
        # Logits are linear in the step, so the line search needs no further product.
        logit_direction = direction @ x.mT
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
        s, y = new_weights - weights, new_gradient - gradient
        sy = _dot(s, y)
        history.append((s, y, torch.where(sy > 1e-20, 1 / sy, 0)))
        logits, weights, loss, gradient = new_logits, new_weights, new_loss, new_gradient
    return weights, done.flatten()


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum((1, 2), keepdim=True)


def _two_loop_recursion(gradient: Tensor, preconditioner: Tensor, history: _History) -> Tensor:
    """H⁻¹g, where H⁻¹ starts from the preconditioner scaled by γ = sᵀy / yᵀPy."""
    q, alphas = gradient.clone(), []
    for s, y, rho in reversed(history):
        alphas.append(rho * _dot(s, q))
        q.addcmul_(alphas[-1], y, value=-1)
    q *= preconditioner
    if history:
        _, y, rho = history[-1]
        inverse_gamma = rho * _dot(y, y * preconditioner)
        q /= torch.where(inverse_gamma > 0, inverse_gamma, 1)
    for (s, y, rho), alpha in zip(history, reversed(alphas), strict=True):
        q.addcmul_(alpha - rho * _dot(y, q), s)
    return q
