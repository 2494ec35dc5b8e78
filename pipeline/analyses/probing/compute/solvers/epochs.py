"""The batches that Adam sees, and when each of a stack's probes stops."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from pipeline.analyses.probing.settings import AdamSettings

EVALUATION_ROWS = 1024
# A smaller gain than this share does not renew a probe's patience.
_PROGRESS = 1e-3


def batch_orders(rows: int, seeds: Sequence[int], adam: AdamSettings) -> Iterator[Tensor]:
    """Row numbers of shape (seeds, batch), or (1, batch) when the seeds share an order."""
    ordering = seeds[:1] if adam.shared_batches else seeds
    generators = [torch.Generator().manual_seed(seed) for seed in ordering]
    for _ in range(adam.max_epochs):
        yield from torch.stack([torch.randperm(rows, generator=g) for g in generators]).split(
            adam.batch, 1
        )


def steps(
    train: Tensor, seeds: Sequence[int], adam: AdamSettings
) -> Iterator[tuple[Tensor, Tensor, bool]]:
    """Each step's row numbers, those rows of every layer, and whether dev is checked after it.

    `train` is (layers, rows, width), and a batch (layers, seeds or 1, batch, width).
    """
    layers, count, width = train.shape
    per_epoch = -(-count // adam.batch)
    interval = max(1, round(adam.check_every * per_epoch))
    every_row = train.flatten(0, 1)
    layer_starts = count * torch.arange(layers, device=train.device)[:, None, None]
    for step, order in enumerate(batch_orders(count, seeds, adam), 1):
        rows = order.to(train.device)
        batch = every_row.index_select(0, (layer_starts + rows).flatten())
        is_checked = not step % interval or step == per_epoch * adam.max_epochs
        yield rows, batch.view(layers, *rows.shape, width), is_checked


def keep_where(better: Tensor, kept: Sequence[Tensor], found: Sequence[Tensor]) -> None:
    """Overwrites `kept`, whose tensors begin with the axes of `better`."""
    for old, new in zip(kept, found, strict=True):
        where = better.view(better.shape + (1,) * (old.dim() - better.dim()))
        torch.where(where, new.detach(), old, out=old)


class EarlyStopping:
    """Each probe's best dev merit, and its weights then. Their last two axes are a matrix's."""

    def __init__(self, weights: Sequence[Tensor], adam: AdamSettings) -> None:
        self.best, self._adam = [weight.detach().clone() for weight in weights], adam
        self.merit = weights[0].new_full(weights[0].shape[:-2], -torch.inf)
        self._waited = torch.zeros_like(self.merit)

    @property
    def stopped(self) -> Tensor:
        return self._waited >= self._adam.patience

    @property
    def converged(self) -> Tensor:
        return self.stopped & self.merit.isfinite()

    def check(self, merit: Tensor, weights: Sequence[Tensor], part: slice = slice(None)) -> None:
        """`merit` is higher for better weights. `part` is where they lie on the third axis."""
        at = (slice(None), slice(None), part)[: merit.dim()]
        running, so_far = ~self.stopped[at], self.merit[at]
        margin = _PROGRESS * merit.abs() + 1e-4 if self._adam.stop_on == "loss" else 0
        self._waited[at] = torch.where(running & (merit > so_far + margin), 0, self._waited[at] + 1)
        if (better := running & (merit > so_far)).any():
            keep_where(better, [*(own[at] for own in self.best), so_far], [*weights, merit])
