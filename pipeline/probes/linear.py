"""Linear probes trained to their optimum, all layers at once.

The objective is mean cross-entropy (or half the mean squared error) + λ/2 ‖W‖², with λ chosen
by dev loss. It is convex, so every seed would reach the same probe, and it is solved once.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pipeline.probes.data import Fit, Splits, Targets

MAX_ITERATIONS = 300
_HISTORY = 8
# Stop when the next step promises less than this share of the objective.
_TOLERANCE = 1e-5
# Weaker penalties only overfit further once dev loss is this much above its best.
_OVERFIT = 1.15


@dataclass
class Rotated:
    """Centred features on their principal axes, then a constant one for the bias.

    The penalty is blind to rotation, so the probe is the same. But the curvature becomes
    nearly diagonal, which cuts L-BFGS to a few iterations and makes ridge a division.
    """

    features: Splits[Tensor]
    variances: Tensor

    @classmethod
    def of(cls, features: Splits[Tensor]) -> "Rotated":
        train = features.train
        if train.shape[1] < train.shape[2] / 2:
            axes = torch.linalg.qr(train.mT.cpu()).Q.to(train.device)
        else:
            axes = None
        reduced = train if axes is None else train @ axes
        scatter = reduced.mT @ reduced
        # MPS has no eigh.
        principal = torch.linalg.eigh(scatter.cpu() if scatter.is_mps else scatter).eigenvectors
        principal = principal.to(train.device)
        axes = torch.nn.functional.pad(principal if axes is None else axes @ principal, (0, 1))
        rotated = Splits(*(part @ axes for part in features))
        for part in rotated:
            part[..., -1] = 1
        return cls(
            rotated, torch.linalg.vector_norm(rotated.train, dim=1).square() / train.shape[1]
        )


def fit_linear(data: Rotated, targets: Targets, penalties: Sequence[float]) -> Fit:
    layers, _, width = data.features.train.shape
    device = data.variances.device
    best_loss = torch.full((layers,), torch.inf, device=device)
    best_weights = torch.zeros(layers, targets.outputs, width, device=device)
    best_penalty = torch.zeros(layers, dtype=torch.float32, device=device)
    best_converged = torch.ones(layers, dtype=torch.bool, device=device)
    searching = torch.ones_like(best_converged)
    path = _logistic_path if targets.classes else _ridge_path
    for penalty, weights, converged in path(
        data, targets, sorted(penalties, reverse=True), searching
    ):
        loss = targets.loss(data.features.dev @ weights.mT, targets.values.dev).mean(1)
        better = searching & (loss < best_loss)
        best_loss[better], best_weights[better] = loss[better], weights[better]
        best_penalty[better], best_converged[better] = penalty, converged[better]
        searching &= loss <= _OVERFIT * best_loss + 0.01
        if not searching.any():
            break
    score = targets.score(data.features.dev @ best_weights.mT, targets.values.dev).mean(1)
    predicted, bits = targets.read_test(data.features.test @ best_weights.mT)
    return Fit.of(*(t[:, None] for t in (predicted, bits, score, best_penalty, best_converged)))


_Path = Iterator[tuple[float, Tensor, Tensor]]


def _penalty_by_feature(data: Rotated, penalty: float) -> Tensor:
    by_feature = torch.full_like(data.variances[0], penalty)
    by_feature[-1] = 0
    return by_feature


def _ridge_path(
    data: Rotated, targets: Targets, penalties: list[float], searching: Tensor
) -> _Path:
    moments = targets.values.train @ data.features.train / len(targets.values.train)
    for penalty in penalties:
        weights = moments / (data.variances + _penalty_by_feature(data, penalty))
        yield penalty, weights[:, None], torch.ones_like(searching)


def _logistic_path(
    data: Rotated, targets: Targets, penalties: list[float], searching: Tensor
) -> _Path:
    """Each solution starts the next. Layers that the caller takes out of `searching` rest."""
    train, labels = data.features.train, targets.values.train
    weights = train.new_zeros(len(train), targets.outputs, train.shape[2])
    weights[..., -1] = (torch.bincount(labels, minlength=targets.outputs) + 0.01).log()
    for penalty in penalties:
        converged = torch.ones_like(searching)
        part = slice(None) if searching.all() else searching
        weights[part], converged[part] = _minimise(
            train[part],
            labels,
            weights[part],
            _penalty_by_feature(data, penalty),
            data.variances[part],
        )
        yield penalty, weights, converged


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum((1, 2), keepdim=True)


def _minimise(
    x: Tensor, labels: Tensor, weights: Tensor, penalty: Tensor, variances: Tensor
) -> tuple[Tensor, Tensor]:
    """L-BFGS on independent problems in step. Logits are (layers, classes, rows)."""
    layers, rows, _ = x.shape
    gold = labels.expand(layers, 1, rows)

    def objective(logits: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        logs = logits.log_softmax(1)
        return _dot(weights, weights * penalty) / 2 - logs.gather(1, gold).mean(
            2, keepdim=True
        ), logs

    def slopes(logs: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        # The floor keeps denormal numbers, which are very slow, out of the product.
        p = logs.clamp_(min=-40).exp_()
        curvature = (
            p.mean(2, keepdim=True) - torch.linalg.vector_norm(p, dim=2, keepdim=True) ** 2 / rows
        )
        residual = p.scatter_add_(1, gold, p.new_full((), -1).expand(gold.shape))
        scaling = 1 / (curvature.clamp_min(1e-6) * variances[:, None] + penalty)
        return residual @ x / rows + penalty * weights, scaling

    logits = weights @ x.mT
    loss, logs = objective(logits, weights)
    gradient, scaling = slopes(logs, weights)
    history: deque[tuple[Tensor, Tensor, Tensor]] = deque(maxlen=_HISTORY)
    done = torch.zeros_like(loss, dtype=torch.bool)
    for _ in range(MAX_ITERATIONS):
        direction = -_inverse_hessian_product(gradient, scaling, history)
        promise = -_dot(gradient, direction)
        done |= promise <= _TOLERANCE * loss + 1e-7
        if done.all():
            break
        change = direction @ x.mT
        step = (~done).float()
        for _ in range(25):
            new_logits, new_weights = logits.addcmul(step, change), weights.addcmul(step, direction)
            new_loss, logs = objective(new_logits, new_weights)
            accepted = done | (new_loss <= loss - 1e-4 * step * promise)
            if accepted.all():
                break
            step = torch.where(accepted, step, step / 2)
        new_gradient, scaling = slopes(logs, new_weights)
        moved, turned = new_weights - weights, new_gradient - gradient
        bend = _dot(moved, turned)
        history.append((moved, turned, torch.where(bend > 1e-20, 1 / bend, 0)))
        logits, weights, loss, gradient = new_logits, new_weights, new_loss, new_gradient
    return weights, done.flatten()


def _inverse_hessian_product(
    gradient: Tensor, scaling: Tensor, history: deque[tuple[Tensor, Tensor, Tensor]]
) -> Tensor:
    result, shares = gradient.clone(), []
    for moved, turned, inverse_bend in reversed(history):
        shares.append(inverse_bend * _dot(moved, result))
        result.addcmul_(shares[-1], turned, value=-1)
    result *= scaling
    if history:
        _, turned, inverse_bend = history[-1]
        fit = inverse_bend * _dot(turned, turned * scaling)
        result /= torch.where(fit > 0, fit, 1)
    for (moved, turned, inverse_bend), share in zip(history, reversed(shares), strict=True):
        result.addcmul_(share - inverse_bend * _dot(turned, result), moved)
    return result
