"""Training a stack of probes with Adam. Each stops, and is restored, by its own dev results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import torch
from torch import Tensor

from pipeline.probes.data import Features, Solution, Targets
from pipeline.probes.network import ProbeStack, branched, initial_weights
from pipeline.probes.settings import AdamSettings
from pipeline.probes.solvers.branch import branch_gradients
from pipeline.probes.solvers.fused import FusedAdam

_EVALUATION_ROWS = 1024
# A smaller gain than this share does not renew a probe's patience.
_PROGRESS = 1e-3
# A matrix that starts at zero learns this much faster, or patience ends before it has grown.
_OUT_RATE = 3


def fit_adam(
    features: Features, targets: Targets, seeds: Sequence[int], adam: AdamSettings, mlp: bool
) -> Solution:
    """Minimises mean loss + λ/2 ‖W‖² for each λ, and keeps for each probe what dev prefers.

    With `features.plain`, only an MLP beside that probe is trained, and dev may prefer none.
    """
    (layers, _, width), device = features.train.shape, features.train.device
    kept: list[Tensor] = []
    for penalty in adam.l2:
        if features.plain:
            start = branched(features.plain, seeds, adam)
        else:
            start = initial_weights((layers, width, targets.outputs), seeds, adam, mlp, device)
        noise = [torch.Generator(device).manual_seed(seed) for seed in seeds]
        stack = ProbeStack(start, adam, noise)
        if features.plain and not kept:
            kept = _untrained(stack, features, targets)
        merit, converged, weights = _train(stack, features, targets, seeds, penalty)
        found = [merit, converged, torch.full_like(merit, penalty), *weights]
        if kept:
            _keep_where(merit > kept[0], kept, found)
        kept = kept or found
    _, converged, penalties, *weights = kept
    return Solution(dict(zip(start, weights, strict=True)), penalties, converged)


@torch.no_grad()
def _untrained(stack: ProbeStack, features: Features, targets: Targets) -> list[Tensor]:
    merit = _dev_merit(stack, features.dev, targets)
    weights = [weight.detach().clone() for weight in stack.weights.values()]
    return [merit, torch.ones_like(merit).bool(), torch.full_like(merit, torch.nan), *weights]


def _keep_where(better: Tensor, kept: list[Tensor], found: list[Tensor]) -> None:
    for old, new in zip(kept, found, strict=True):
        torch.where(better.view(better.shape + (1,) * (old.dim() - 2)), new.detach(), old, out=old)


def _dev_merit(stack: ProbeStack, dev: Tensor, targets: Targets) -> Tensor:
    """The mean score, or the negated mean loss: higher is better either way."""
    # A branch is judged as the probe that it extends was.
    loss = targets.dev_loss if "out" in stack.weights else targets.loss
    measure, sign = (targets.score, 1) if stack.adam.stop_on == "score" else (loss, -1)
    blocks = zip(dev.split(_EVALUATION_ROWS, 1), targets.dev.split(_EVALUATION_ROWS), strict=True)
    sums = [measure(stack(x[:, None]), gold).sum(-1) for x, gold in blocks]
    return sign * torch.stack(sums).sum(0) / len(targets.dev)


def batch_orders(rows: int, seeds: Sequence[int], adam: AdamSettings) -> Iterator[Tensor]:
    """Row numbers of shape (seeds, batch), or (1, batch) when the seeds share an order."""
    ordering = seeds[:1] if adam.shared_batches else seeds
    generators = [torch.Generator().manual_seed(seed) for seed in ordering]
    for _ in range(adam.max_epochs):
        yield from torch.stack([torch.randperm(rows, generator=g) for g in generators]).split(
            adam.batch, 1
        )


def _train(
    stack: ProbeStack,
    features: Features,
    targets: Targets,
    seeds: Sequence[int],
    penalty: float,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    adam, x = stack.adam, features.train
    weights = list(stack.weights.values())
    groups: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
    for name, weight in stack.weights.items():
        if weight.requires_grad:
            rate = adam.rate * (_OUT_RATE if name == "out" else 1)
            groups[rate, 0 if name.endswith("_bias") else penalty].append(weight)
    optimisers = [FusedAdam(members, *options) for options, members in groups.items()]
    steps_per_epoch = -(-x.shape[1] // adam.batch)
    interval = max(1, round(adam.check_every * steps_per_epoch))

    best = [weight.detach().clone() for weight in weights]
    merit = torch.full(weights[0].shape[:2], -torch.inf, device=x.device)
    waited = torch.zeros_like(merit)
    every_row = x.flatten(0, 1)
    layer_starts = x.shape[1] * torch.arange(len(x), device=x.device)[:, None, None]
    for step, rows in zip(count(1), batch_orders(x.shape[1], seeds, adam)):
        rows = rows.to(x.device)
        batch = every_row.index_select(0, (layer_starts + rows).flatten())
        batch, gold = batch.view(len(x), *rows.shape, -1), targets.train[rows]
        if "out" in stack.weights and adam.activation == "relu":
            branch_gradients(stack, batch, gold, targets)
        else:
            targets.loss(stack(batch, learning=True), gold).mean(-1).sum().backward()
        for optimiser in optimisers:
            optimiser.step()
        if step % interval and step < steps_per_epoch * adam.max_epochs:
            continue
        with torch.no_grad():
            now = _dev_merit(stack, features.dev, targets)
            running = waited < adam.patience
            margin = _PROGRESS * now.abs() + 1e-4 if adam.stop_on == "loss" else 0
            waited = torch.where(running & (now > merit + margin), 0, waited + 1)
            _keep_where(running & (now > merit), [*best, merit], [*weights, now])
        if (waited >= adam.patience).all():
            break
    return merit, (waited >= adam.patience) & merit.isfinite(), best
