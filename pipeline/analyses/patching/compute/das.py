"""Distributed alignment search (Geiger et al. 2024) in one dimension, as in Arora et al. 2024.

It learns the direction along which interchange best gives the source's answer. It can also learn
answers that the model would never give, so its control learns two unrelated words in the same way.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pipeline.analyses.patching.compute.interchange import SwapBatch, along
from pipeline.analyses.patching.compute.runs import PairRunner
from pipeline.analyses.patching.compute.swaps import Swap
from pipeline.analyses.patching.stored import DAS_BATCH, DAS_RATE, DAS_STEPS
from pipeline.runtime.progress import advance_work

_WARM_UP_STEPS = DAS_STEPS // 10


def learn_directions(
    runner: PairRunner, swaps: Sequence[Swap], layers: Sequence[int], seed: int
) -> Tensor:
    """Minimise the cross-entropy of the source's answer by Adam, at each layer and place alone.

    Returns:
        As (layers, places, 2, width): the direction for the real answers, and that of the control.
    """
    places = range(len(swaps[0].base_positions))
    shape = (len(layers), len(places), 2, runner.model.card.width)
    start = torch.randn(shape, generator=torch.Generator().manual_seed(seed))
    directions = torch.nn.functional.normalize(start, dim=-1).to(runner.model.device)
    directions.requires_grad_()
    optimiser = torch.optim.Adam([directions], DAS_RATE)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, _share_of_rate)
    random = np.random.default_rng(seed)
    epochs = -(-DAS_STEPS * DAS_BATCH // len(swaps))
    order = np.concatenate([random.permutation(len(swaps)) for _ in range(epochs)])

    for indices in order[: DAS_STEPS * DAS_BATCH].reshape(DAS_STEPS, DAS_BATCH):
        # One pass serves both tasks: the first rows are the real ones, and the others the control.
        real = [swaps[index] for index in indices]
        batch = SwapBatch(runner, real + [swap.control() for swap in real], layers)
        optimiser.zero_grad()
        for index, layer in enumerate(layers):
            by_row = directions[index].repeat_interleave(DAS_BATCH, 1)
            steps = along(by_row, batch.differences(layer))
            loss = -batch.with_steps(layer, places, steps).right.sum() / DAS_BATCH
            loss.backward(inputs=[directions])
        optimiser.step()
        schedule.step()
        advance_work(1, DAS_STEPS)
    return directions.detach().cpu()


def _share_of_rate(step: int) -> float:
    """Rise to the full rate over the first steps, and then fall linearly to zero."""
    return min((step + 1) / _WARM_UP_STEPS, (DAS_STEPS - step) / (DAS_STEPS - _WARM_UP_STEPS))
