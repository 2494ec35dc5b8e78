"""The batches that Adam sees, and when each probe of a stack stops.

Many probes train in step: one for each layer and seed, and perhaps each penalty. Those are the
leading axes of every weight, and each probe stops by its own results on dev.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.analyses.probing.settings import AdamSettings

EVALUATION_ROWS = 1024
# A gain of less than this share of the loss does not renew a probe's patience.
_MIN_RELATIVE_GAIN = 1e-3
_MIN_ABSOLUTE_GAIN = 1e-4


def batch_orders(rows: int, seeds: Sequence[int], adam: AdamSettings) -> Iterator[Tensor]:
    """Yield each batch's row numbers, as (seeds, batch), or (1, batch) if seeds share an order."""
    ordering_seeds = seeds[:1] if adam.shared_batches else seeds
    generators = [torch.Generator().manual_seed(seed) for seed in ordering_seeds]
    for _ in range(adam.max_epochs):
        orders = [torch.randperm(rows, generator=generator) for generator in generators]
        yield from torch.stack(orders).split(adam.batch, 1)


def training_steps(
    train: Tensor, seeds: Sequence[int], adam: AdamSettings
) -> Iterator[tuple[Tensor, Tensor, bool]]:
    """Go through the batches of every epoch, for features of shape (layers, rows, width).

    Yields:
        The row numbers (seeds or 1, batch), their features (layers, seeds or 1, batch, width),
        and whether dev is checked after this step.
    """
    layers, row_count, width = train.shape
    steps_per_epoch = math.ceil(row_count / adam.batch)
    last_step = steps_per_epoch * adam.max_epochs
    check_interval = max(1, round(adam.check_every * steps_per_epoch))
    all_rows = train.flatten(0, 1)
    layer_starts = row_count * torch.arange(layers, device=train.device)[:, None, None]
    for step, order in enumerate(batch_orders(row_count, seeds, adam), 1):
        rows = order.to(train.device)
        batch = all_rows.index_select(0, (layer_starts + rows).flatten())
        is_checked = step % check_interval == 0 or step == last_step
        yield rows, batch.view(layers, *rows.shape, width), is_checked


def _overwrite_where(mask: Tensor, targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    """Copy each source into its target where `mask` holds. All begin with the axes of `mask`."""
    for target, source in zip(targets, sources, strict=True):
        trailing_axes = (1,) * (target.dim() - mask.dim())
        torch.where(mask.view(mask.shape + trailing_axes), source.detach(), target, out=target)


class Candidate(NamedTuple):
    """Probes that dev may choose. Every tensor begins with the axes (layers, seeds)."""

    dev_score: Tensor
    converged: Tensor
    penalty: Tensor
    weights: list[Tensor]

    def take_better(self, other: "Candidate") -> None:
        """Overwrite each probe that scores lower on dev than its counterpart in `other`."""
        _overwrite_where(
            other.dev_score > self.dev_score,
            [self.dev_score, self.converged, self.penalty, *self.weights],
            [other.dev_score, other.converged, other.penalty, *other.weights],
        )


class EarlyStopping:
    """Each probe's best dev score so far, and the weights that reached it.

    Args:
        weights: Their last two axes are a matrix's, and the axes before those tell probes apart.
        adam: Gives the patience, and what dev is judged by.
    """

    def __init__(self, weights: Sequence[Tensor], adam: AdamSettings) -> None:
        self.best_weights = [weight.detach().clone() for weight in weights]
        self.best_score = weights[0].new_full(weights[0].shape[:-2], -torch.inf)
        self._adam = adam
        self._checks_without_gain = torch.zeros_like(self.best_score)

    @property
    def stopped(self) -> Tensor:
        """Whether each probe's patience has run out."""
        return self._checks_without_gain >= self._adam.patience

    @property
    def converged(self) -> Tensor:
        """Whether each probe has stopped with a finite score."""
        return self.stopped & self.best_score.isfinite()

    def check(
        self, dev_score: Tensor, weights: Sequence[Tensor], penalties: slice = slice(None)
    ) -> None:
        """Record one evaluation on dev.

        Args:
            dev_score: Higher is better.
            weights: Those that were evaluated.
            penalties: Where these probes lie on the third axis, if there is one for penalties.
        """
        index = (slice(None), slice(None), penalties)[: dev_score.dim()]
        running = ~self.stopped[index]
        best_score = self.best_score[index]
        margin: Tensor | int = 0
        if self._adam.stop_on == "loss":
            margin = _MIN_RELATIVE_GAIN * dev_score.abs() + _MIN_ABSOLUTE_GAIN
        has_gained = running & (dev_score > best_score + margin)
        checks = self._checks_without_gain
        checks[index] = torch.where(has_gained, 0, checks[index] + 1)

        is_best = running & (dev_score > best_score)
        if is_best.any():
            best_weights = [weight[index] for weight in self.best_weights]
            _overwrite_where(is_best, [*best_weights, best_score], [*weights, dev_score])
