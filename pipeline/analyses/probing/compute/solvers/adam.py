"""Training a stack of probes with Adam and autograd.

There is one probe for each layer and seed. All step together, but each stops by its own results on
dev, and ends with the weights that did best there.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from pipeline.analyses.probing.compute.data import Features, Solution, Targets
from pipeline.analyses.probing.compute.network import ProbeStack, initial_weights
from pipeline.analyses.probing.compute.solvers.epochs import (
    EVALUATION_ROWS,
    Candidate,
    EarlyStopping,
    training_steps,
)
from pipeline.analyses.probing.compute.solvers.fused import FusedAdam
from pipeline.analyses.probing.settings import AdamSettings


def fit_adam(
    features: Features, targets: Targets, seeds: Sequence[int], adam: AdamSettings, mlp: bool
) -> Solution:
    """Minimise mean loss + λ/2 ‖W‖² for each λ, and keep for each probe the λ that dev prefers.

    `mlp` puts a residual MLP before the head.
    """
    layers, _, width = features.train.shape
    device = features.train.device
    best = None
    for penalty in adam.l2:
        weights = initial_weights((layers, width, targets.outputs), seeds, adam, mlp, device)
        generators = [torch.Generator(device).manual_seed(seed) for seed in seeds]
        stack = ProbeStack(weights, adam, generators)
        candidate = _train(stack, features, targets, seeds, penalty)
        if best is None:
            best = candidate
        else:
            best.take_better(candidate)
    assert best is not None, "the settings hold at least one penalty"
    return Solution(dict(zip(weights, best.weights, strict=True)), best.penalty, best.converged)


def _train(
    stack: ProbeStack, features: Features, targets: Targets, seeds: Sequence[int], penalty: float
) -> Candidate:
    """Train under one penalty, which spares the biases, until every probe has stopped."""
    adam = stack.adam
    weights = list(stack.weights.values())
    indices_by_penalty: dict[float, list[int]] = defaultdict(list)
    for index, name in enumerate(stack.weights):
        indices_by_penalty[0 if name.endswith("_bias") else penalty].append(index)
    optimisers = []
    for group_penalty, indices in indices_by_penalty.items():
        group = [weights[index] for index in indices]
        optimisers.append(FusedAdam(group, adam.rate, group_penalty))

    stopping = EarlyStopping(weights, adam)
    for rows, batch, is_checked in training_steps(features.train, seeds, adam):
        outputs = stack(batch, learning=True)
        # The probes share no weights, so the gradient of the sum is each one's own.
        loss = targets.loss(outputs, targets.train[rows]).mean(-1).sum()
        gradients = torch.autograd.grad(loss, weights)
        for optimiser, indices in zip(optimisers, indices_by_penalty.values(), strict=True):
            optimiser.step([gradients[index] for index in indices])
        if is_checked:
            stopping.check(_dev_score(stack, features.dev, targets), weights)
            if stopping.stopped.all():
                break
    penalties = torch.full_like(stopping.best_score, penalty)
    return Candidate(stopping.best_score, stopping.converged, penalties, stopping.best_weights)


@torch.no_grad()
def _dev_score(stack: ProbeStack, dev: Tensor, targets: Targets) -> Tensor:
    """Return the mean score or the negated mean loss, as (layers, seeds). Higher is better."""
    by_score = stack.adam.stop_on == "score"
    measure = targets.score if by_score else targets.loss
    blocks = zip(dev.split(EVALUATION_ROWS, 1), targets.dev.split(EVALUATION_ROWS), strict=True)
    sums = [measure(stack(x[:, None]), gold).sum(-1) for x, gold in blocks]
    mean = torch.stack(sums).sum(0) / len(targets.dev)
    return mean if by_score else -mean
