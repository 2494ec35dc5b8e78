"""Linear probes trained to their optimum, all layers at once.

The objective is mean cross-entropy (or half the mean squared error) + λ/2 ‖W‖². It is convex, so
every seed would reach the same probe, and it is solved once. Held-out loss chooses λ. Where dev is
small, that loss comes from cross-validation over train and dev, and the probe is fitted on both.

A classifier's loss is taken after temperature scaling, which multiplies its logits by a scale.

Features are rotated onto their principal components, which leaves the L2 penalty unchanged. The
curvature becomes nearly diagonal, which cuts L-BFGS to a few iterations and makes ridge a division.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from pipeline.analyses.probing.compute.data import Features, Solution, Targets, Weights, affine
from pipeline.analyses.probing.compute.solvers.paths import LogisticPath, RidgePath
from pipeline.analyses.probing.compute.solvers.temperature import fit_logit_scales, temper

# A probe overfits once its held-out loss, before temperature scaling, is this many times the least.
_OVERFIT_RATIO = 1.15
# Added to that limit, so that noise in a loss near zero does not count as overfitting.
_OVERFIT_MARGIN = 0.01


def fit_convex(features: Features, targets: Targets, penalties: Sequence[float]) -> Solution:
    """Fit a linear probe to each layer, at the penalty whose held-out loss is least.

    Args:
        features: On the principal basis.
        targets: The labels, and the inner folds if dev is too small to choose alone.
        penalties: The values of λ to choose from.
    """
    path = LogisticPath(features, targets) if targets.classes else RidgePath(features, targets)
    gold = targets.held_out
    layers = len(features.train)
    # There is no scaling for code length, which needs the raw loss, or if the user has fixed λ.
    is_tempered = bool(targets.classes) and targets.metric != "loss" and len(penalties) > 1

    best_loss = features.train.new_full((layers,), torch.inf)
    least_raw_loss = best_loss.clone()
    best_penalty = torch.full_like(best_loss, max(penalties))
    best_logit_scales = torch.ones_like(best_loss)
    best_outputs = best_loss.new_zeros(layers, len(gold), targets.outputs)
    searching = torch.ones_like(best_loss, dtype=torch.bool)
    for penalty in sorted(penalties, reverse=True):
        outputs = path.held_out_outputs(penalty, searching)
        raw_loss = targets.loss(outputs, gold).mean(1)
        loss = raw_loss
        logit_scales = torch.ones_like(raw_loss)
        if is_tempered:
            loss, logit_scales = fit_logit_scales(outputs, gold, targets)

        better = searching & (loss < best_loss)
        # The path keeps these layers' weights, and `final` starts from them.
        path.remember(better)
        best_loss[better] = loss[better]
        best_penalty[better] = penalty
        best_logit_scales[better] = logit_scales[better]
        best_outputs[better] = outputs[better]

        # A layer's search ends once it overfits, as weaker penalties would only be slower.
        least_raw_loss = torch.minimum(least_raw_loss, raw_loss)
        searching &= better | (raw_loss <= _OVERFIT_RATIO * least_raw_loss + _OVERFIT_MARGIN)
        if not searching.any():
            break

    weights, converged = path.final(best_penalty)
    if is_tempered:
        best_outputs = temper(best_outputs, best_logit_scales, targets)
        weights = _tempered_weights(weights, best_logit_scales, targets)
    losses = targets.held_out_loss(best_outputs[:, None], gold)
    if isinstance(path, LogisticPath) and targets.classes == 2:
        best_outputs = path.best_held_out_logits(weights)
    odds = targets.odds(best_outputs[:, None])
    return Solution(_as_probe(weights), best_penalty[:, None], converged[:, None], losses, odds)


def fit_to_folds(features: Features, targets: Targets, penalty: float) -> Weights:
    """Fit one layer's classifier once without each inner fold, for a probe that extends it.

    Returns:
        Weights on the principal basis, with the folds in place of the seeds.
    """
    path = LogisticPath(features, targets)
    logits = path.held_out_outputs(penalty, torch.ones(1, dtype=torch.bool, device=path.x.device))
    _, logit_scale = fit_logit_scales(logits, targets.held_out, targets)
    by_fold = path.weights[0]
    by_fold = _tempered_weights(by_fold, logit_scale.expand(len(by_fold)), targets)
    return {name: weight.transpose(0, 1) for name, weight in _as_probe(by_fold).items()}


def fit_to_train(features: Features, targets: Targets, penalties: Tensor) -> Weights:
    """Fit the linear probe to train alone, which leaves dev unseen for a probe that extends it.

    Args:
        features: On the principal basis.
        targets: The labels. Those of dev are used to fit the temperature, even for a fixed λ.
        penalties: The λ that was chosen for each layer, as (layers,).
    """
    targets = targets.without_folds()
    if not targets.classes:
        return _as_probe(RidgePath(features, targets).solve_full(penalties))
    path = LogisticPath(features, targets)
    logits = path.held_out_outputs(penalties, torch.ones_like(penalties, dtype=torch.bool))
    _, logit_scales = fit_logit_scales(logits, targets.dev, targets)
    return _as_probe(_tempered_weights(path.weights[:, 0], logit_scales, targets))


def _tempered_weights(weights: Tensor, logit_scales: Tensor, targets: Targets) -> Tensor:
    """Scale weights (layers, classes, width), so that their logits come out tempered."""
    scaled = weights * logit_scales[:, None, None]
    # The last feature is constant, so its weights are the bias, and scale as logits do.
    scaled[..., -1] = temper(weights[:, None, :, -1], logit_scales, targets)[:, 0]
    return scaled


def _as_probe(weights: Tensor) -> Weights:
    """Add a bias of zero. The weight of the last feature, which is constant, does its work."""
    return affine(weights, weights.new_zeros(weights.shape[:2]))
