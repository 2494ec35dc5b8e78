"""Training a stack of probes with Adam. Each stops, and is restored, by its own dev results."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from pipeline.analyses.probing.compute.data import Features, Solution, Targets
from pipeline.analyses.probing.compute.network import ProbeStack, initial_weights
from pipeline.analyses.probing.compute.solvers.epochs import (
    EVALUATION_ROWS,
    EarlyStopping,
    keep_where,
    steps,
)
from pipeline.analyses.probing.compute.solvers.fused import FusedAdam
from pipeline.analyses.probing.settings import AdamSettings


def fit_adam(
    features: Features, targets: Targets, seeds: Sequence[int], adam: AdamSettings, mlp: bool
) -> Solution:
    """Minimises mean loss + λ/2 ‖W‖² for each λ, and keeps for each probe what dev prefers."""
    (layers, _, width), device = features.train.shape, features.train.device
    kept: list[Tensor] = []
    for penalty in adam.l2:
        start = initial_weights((layers, width, targets.outputs), seeds, adam, mlp, device)
        noise = [torch.Generator(device).manual_seed(seed) for seed in seeds]
        run = _train(ProbeStack(start, adam, noise), features, targets, seeds, penalty)
        found = [run.merit, run.converged, torch.full_like(run.merit, penalty), *run.best]
        if kept:
            keep_where(run.merit > kept[0], kept, found)
        kept = kept or found
    _, converged, penalties, *weights = kept
    return Solution(dict(zip(start, weights, strict=True)), penalties, converged)


@torch.no_grad()
def _dev_merit(stack: ProbeStack, dev: Tensor, targets: Targets) -> Tensor:
    """The mean score, or the negated mean loss: higher is better either way."""
    measure, sign = (targets.score, 1) if stack.adam.stop_on == "score" else (targets.loss, -1)
    blocks = zip(dev.split(EVALUATION_ROWS, 1), targets.dev.split(EVALUATION_ROWS), strict=True)
    sums = [measure(stack(x[:, None]), gold).sum(-1) for x, gold in blocks]
    return sign * torch.stack(sums).sum(0) / len(targets.dev)


def _train(
    stack: ProbeStack, features: Features, targets: Targets, seeds: Sequence[int], penalty: float
) -> EarlyStopping:
    adam, weights = stack.adam, list(stack.weights.values())
    groups: dict[float, list[int]] = defaultdict(list)
    for at, name in enumerate(stack.weights):
        groups[0 if name.endswith("_bias") else penalty].append(at)
    optimisers = [
        FusedAdam([weights[at] for at in members], adam.rate, own)
        for own, members in groups.items()
    ]
    stopping = EarlyStopping(weights, adam)
    for rows, batch, is_checked in steps(features.train, seeds, adam):
        loss = targets.loss(stack(batch, learning=True), targets.train[rows]).mean(-1).sum()
        gradients = torch.autograd.grad(loss, weights)
        for optimiser, members in zip(optimisers, groups.values(), strict=True):
            optimiser.step([gradients[at] for at in members])
        if is_checked:
            stopping.check(_dev_merit(stack, features.dev, targets), weights)
            if stopping.stopped.all():
                break
    return stopping
