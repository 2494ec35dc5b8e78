"""Training a stack of probes with Adam. Each stops, and is restored, by its own dev results."""

from collections.abc import Iterator, Sequence
from itertools import count

import torch
from torch import Tensor

from pipeline.probes.data import Fit, Splits, Targets
from pipeline.probes.network import ProbeStack
from pipeline.probes.settings import Training

_EVALUATION_ROWS = 1024
# A smaller gain than this share does not renew a probe's patience.
_PROGRESS = 1e-3


def fit_adam(
    features: Splits[Tensor], targets: Targets, seeds: Sequence[int], training: Training, mlp: bool
) -> tuple[Fit, ProbeStack]:
    """Trains once for each penalty, and keeps for each probe the one that dev prefers."""
    layers, _, width = features.train.shape
    kept: list[Tensor] = []
    for penalty in training.l2:
        stack = ProbeStack(
            (layers, width, targets.outputs), seeds, training, mlp, features.train.device
        )
        merit, converged, weights = _train(stack, features, targets, seeds, penalty)
        found = [merit, converged, torch.full_like(merit, penalty), *weights]
        if kept:
            _keep_where(merit > kept[0], kept, found)
        kept = kept or found
    _, converged, penalties, *weights = kept
    stack.weights = dict(zip(stack.weights, weights, strict=True))
    with torch.no_grad():
        score = _dev_mean(stack, features, targets, "score")
        parts = [
            Targets(targets.values._replace(test=gold), targets.classes).read_test(
                stack(x[:, None])
            )
            for x, gold in _blocks(features.test, targets.values.test)
        ]
    predicted, bits = (torch.cat(part, -1) for part in zip(*parts, strict=True))
    return Fit.of(predicted, bits, score, penalties, converged), stack


def _keep_where(better: Tensor, kept: list[Tensor], found: list[Tensor]) -> None:
    for old, new in zip(kept, found, strict=True):
        old[better] = new.detach()[better]


def _blocks(x: Tensor, values: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    return zip(x.split(_EVALUATION_ROWS, 1), values.split(_EVALUATION_ROWS), strict=True)


def _dev_mean(stack: ProbeStack, features: Splits[Tensor], targets: Targets, kind: str) -> Tensor:
    """The mean score, or the negated mean loss: higher is better either way."""
    measure, sign = (targets.score, 1) if kind == "score" else (targets.loss, -1)
    sums = [
        measure(stack(x[:, None]), y).sum(-1) for x, y in _blocks(features.dev, targets.values.dev)
    ]
    return sign * torch.stack(sums).sum(0) / len(targets.values.dev)


def batch_orders(rows: int, seeds: Sequence[int], training: Training) -> Iterator[Tensor]:
    """Row numbers of shape (seeds, batch), or (1, batch) when the seeds share an order."""
    generators = [
        torch.Generator().manual_seed(s) for s in seeds[: 1 if training.shared_batches else None]
    ]
    for _ in range(training.max_epochs):
        yield from torch.stack([torch.randperm(rows, generator=g) for g in generators]).split(
            training.batch, 1
        )


def _train(
    stack: ProbeStack,
    features: Splits[Tensor],
    targets: Targets,
    seeds: Sequence[int],
    penalty: float,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    training, x = stack.training, features.train
    weights = list(stack.weights.values())
    groups = [
        {"params": [weight], "weight_decay": 0 if name.endswith("_bias") else penalty}
        for name, weight in stack.weights.items()
    ]
    optimiser = torch.optim.Adam(groups, lr=training.rate, fused=True)
    steps_per_epoch = -(-x.shape[1] // training.batch)
    interval = max(1, round(training.check_every * steps_per_epoch))

    best = [weight.detach().clone() for weight in weights]
    merit = torch.full(weights[0].shape[:2], -torch.inf, device=x.device)
    waited = torch.zeros_like(merit)
    every_row = x.flatten(0, 1)
    layer_starts = x.shape[1] * torch.arange(len(x), device=x.device)[:, None, None]
    for step, rows in zip(count(1), batch_orders(x.shape[1], seeds, training)):
        rows = rows.to(x.device)
        batch = every_row.index_select(0, (layer_starts + rows).flatten())
        outputs = stack(batch.view(len(x), *rows.shape, -1), learning=True)
        optimiser.zero_grad()
        targets.loss(outputs, targets.values.train[rows]).mean(-1).sum().backward()
        optimiser.step()
        if step % interval and step < steps_per_epoch * training.max_epochs:
            continue
        with torch.no_grad():
            now = _dev_mean(stack, features, targets, training.stop_on)
            running = waited < training.patience
            margin = _PROGRESS * now.abs() + 1e-4 if training.stop_on == "loss" else 0
            waited = torch.where(running & (now > merit + margin), 0, waited + 1)
            _keep_where(running & (now > merit), [*best, merit], [*weights, now])
        if (waited >= training.patience).all():
            break
    return merit, (waited >= training.patience) & merit.isfinite(), best
