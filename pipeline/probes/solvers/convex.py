"""Linear probes trained to their optimum, all layers at once.

The objective is mean cross-entropy (or half the mean squared error) + λ/2 ‖W‖², with λ chosen
on dev. It is convex, so every seed would reach the same probe, and it is solved once.

Features come on the principal basis. The penalty is blind to that rotation, but the curvature
becomes nearly diagonal, which cuts L-BFGS to a few iterations and makes ridge a division.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from pipeline.probes.data import Features, Solution, Targets, affine
from pipeline.probes.solvers.lbfgs import minimise_logistic
from pipeline.probes.solvers.temperature import best_multiple

# A probe overfits once its unscaled dev loss is this much above the least.
_OVERFIT = 1.15
# For each penalty: the weights (layers, outputs, width), and whether each layer converged.
_Path = Iterator[tuple[float, Tensor, Tensor]]


def fit_convex(features: Features, targets: Targets, penalties: Sequence[float]) -> Solution:
    train, variances = features.train, features.variances
    assert variances is not None, "needs the principal basis"
    layers, _, width = train.shape
    best_loss, least = train.new_full((2, layers), torch.inf)
    best_weights = train.new_zeros(layers, targets.outputs, width)
    best_penalty = train.new_zeros(layers)
    best_converged = train.new_ones(layers, dtype=torch.bool)
    searching = torch.ones_like(best_converged)
    path = _logistic_path if targets.classes else _ridge_path
    strongest_first = sorted(penalties, reverse=True)
    for penalty, weights, converged in path(train, variances, targets, strongest_first, searching):
        outputs = features.dev @ weights.mT
        loss = unscaled = targets.loss(outputs, targets.dev).mean(1)
        if targets.classes and targets.metric != "loss" and len(penalties) > 1:
            loss, weights = _scaled(weights, outputs, targets)
        better = searching & (loss < best_loss)
        best_loss[better], best_weights[better] = loss[better], weights[better]
        best_penalty[better], best_converged[better] = penalty, converged[better]
        least = torch.minimum(least, unscaled)
        searching &= better | (unscaled <= _OVERFIT * least + 0.01)
        if not searching.any():
            break
    # The bias is the weight of the constant feature.
    no_bias = train.new_zeros(layers, targets.outputs)
    return Solution(affine(best_weights, no_bias), best_penalty[:, None], best_converged[:, None])


def _scaled(weights: Tensor, logits: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
    """Dev loss and the weights at the best temperature.

    Under accuracy that changes no answer. Otherwise it leaves the prior alone: scaling a skewed
    prior costs more than a weak signal gains, so no temperature would bring the signal out.
    """
    origin = _log_prior(targets) * (targets.metric != "accuracy")
    loss, multiple = best_multiple(logits, origin, targets)
    scaled = weights * multiple[:, None, None]
    scaled[..., -1] += (1 - multiple[:, None]) * origin
    return loss, scaled


def _log_prior(targets: Targets) -> Tensor:
    return (torch.bincount(targets.train, minlength=targets.outputs) + 0.01).log()


def _penalty_by_feature(variances: Tensor, penalty: float) -> Tensor:
    by_feature = torch.full_like(variances[0], penalty)
    by_feature[-1] = 0
    return by_feature


def _ridge_path(
    x: Tensor, variances: Tensor, targets: Targets, penalties: list[float], searching: Tensor
) -> _Path:
    moments = targets.train @ x / len(targets.train)
    for penalty in penalties:
        weights = moments / (variances + _penalty_by_feature(variances, penalty))
        yield penalty, weights[:, None], torch.ones_like(searching)


def _logistic_path(
    x: Tensor, variances: Tensor, targets: Targets, penalties: list[float], searching: Tensor
) -> _Path:
    """Each solution starts the next. Layers that the caller takes out of `searching` rest."""
    weights = x.new_zeros(len(x), targets.outputs, x.shape[2])
    weights[..., -1] = _log_prior(targets)
    for penalty in penalties:
        converged = torch.ones_like(searching)
        part = slice(None) if searching.all() else searching
        by_feature = _penalty_by_feature(variances, penalty)
        weights[part], converged[part] = minimise_logistic(
            x[part], targets.train, weights[part], by_feature, variances[part]
        )
        yield penalty, weights, converged
