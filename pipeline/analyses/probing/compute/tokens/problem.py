"""What a token probe is given: one layer's tokens, read in blocks, and the fits to make of them.

Several fits share each block, since reading it costs more than multiplying it. Where dev is small,
there is a fit for each inner fold, and a last one to all of train and dev. Otherwise there is one
fit, to train. Either way the last fit is the probe, and the weights' first axis runs over the fits.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.probing.compute.data import Targets
from pipeline.analyses.probing.compute.solvers.held_out import in_scale_of_final_fit
from pipeline.runtime.cores import unlocked_cached_property
from pipeline.runtime.device import is_gpu
from pipeline.vectors.source import BLOCK_FLOATS, TokenSource

_GPU_BLOCK_FLOATS = 1 << 25
# A feature whose spread is this small a part of its mean is a constant with rounding error.
_CONSTANT_SPREAD = 1e-6


class Block(NamedTuple):
    """A `TokenBlock` on the device."""

    texts: Tensor
    x: Tensor
    """In float32 and in the model's own units, as (texts, tokens, width)."""
    mask: Tensor


def read_blocks(
    source: TokenSource, layer: int, rows: NDArray, device: torch.device
) -> Iterator[Block]:
    """Yield the tokens of these rows, a few texts at a time."""
    floats = _GPU_BLOCK_FLOATS if is_gpu(device) else BLOCK_FLOATS
    for block in source.blocks(layer, rows, floats):
        texts, x, mask = (torch.from_numpy(array).to(device) for array in block)
        yield Block(texts, x.float(), mask)


class Scale(NamedTuple):
    """What standardises features. A constant feature has a spread of zero."""

    mean: Tensor
    spread: Tensor
    """Both as (width,)."""

    @property
    def inverse_spread(self) -> Tensor:
        """One over the spread, or zero for a constant."""
        return torch.where(self.spread > 0, 1 / self.spread, 0)


@dataclass
class TokenProblem:
    """The tokens of train and dev at one layer, with their texts' labels."""

    source: TokenSource
    """Its rows are those of train and then those of dev."""
    layer: int
    targets: Targets

    @property
    def device(self) -> torch.device:
        return self.targets.train.device

    @unlocked_cached_property
    def labels(self) -> Tensor:
        """Each row's class, as (rows,)."""
        return torch.cat([self.targets.train, self.targets.dev])

    @property
    def fitted_rows(self) -> NDArray:
        """The rows that the last fit learns from, which are the first ones."""
        return np.arange(len(self.targets.fitted))

    @unlocked_cached_property
    def included(self) -> Tensor:
        """1 where a fit learns from a row and else 0, as (fitted rows, fits)."""
        folds = self.targets.folds
        everything = torch.ones(len(self.fitted_rows), 1, device=self.device)
        if folds is None:
            return everything
        return torch.cat([(folds[:, None] != folds.unique()).float(), everything], 1)

    def blocks(self, rows: NDArray) -> Iterator[Block]:
        """Yield blocks of these rows, whose `texts` are the rows' own numbers."""
        numbers = torch.from_numpy(rows).to(self.device)
        for block in read_blocks(self.source, self.layer, rows, self.device):
            yield block._replace(texts=numbers[block.texts])

    @unlocked_cached_property
    def token_scale(self) -> Scale:
        """The mean and spread over all tokens of the fitted rows."""
        count = 0
        mean = torch.zeros(self.source.width, device=self.device)
        variance = torch.zeros_like(mean)
        for block in self.blocks(self.fitted_rows):
            tokens = block.x[block.mask]
            block_mean = tokens.mean(0)
            block_variance = (tokens - block_mean).square_().mean(0)
            count += len(tokens)
            share = len(tokens) / count
            shift = block_mean - mean
            # The variance of a mixture of the tokens so far and the new ones.
            variance = variance.lerp(block_variance, share) + share * (1 - share) * shift.square()
            mean += share * shift
        spread = variance.sqrt()
        return Scale(mean, torch.where(spread > _CONSTANT_SPREAD * mean.abs(), spread, 0))

    @torch.no_grad()
    def held_out_logits(self, text_logits: Callable[[Block], Tensor]) -> Tensor:
        """Answer each held-out row by a fit that did not see it, in the scale of the last fit.

        Args:
            text_logits: Gives a block's logits under every fit, as (texts, fits, classes).

        Returns:
            As (rows of `Targets.held_out`, classes).
        """
        row_count = len(self.labels)
        first_row = row_count - len(self.targets.held_out)
        logits = torch.empty(
            row_count, self.included.shape[1], self.targets.outputs, device=self.device
        )
        for block in self.blocks(np.arange(first_row, row_count)):
            logits[block.texts] = text_logits(block)
        if self.targets.folds is None:
            return logits[first_row:, 0]
        by_fit = logits.transpose(0, 1)
        return in_scale_of_final_fit(by_fit[:-1], by_fit[-1], self.targets.folds)
