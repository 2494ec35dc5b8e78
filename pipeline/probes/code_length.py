"""Online code length (Voita and Titov 2020): the bits to send train's labels."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.probes.data import Fit, Splits, Targets

PERCENTAGES = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.25, 12.5, 25, 50, 100)


def online_code_length(
    features: Splits[Tensor],
    targets: Targets,
    fit: Callable[[Splits[Tensor], Targets], Fit],
    seed: int,
) -> NDArray:
    """Bits by layer. The first block is sent uniformly, the rest by a probe of all before."""
    labels = targets.values.train
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(seed)).to(
        labels.device
    )
    ends = sorted({max(2, round(len(labels) * share / 100)) for share in PERCENTAGES})
    bits = np.full(len(features.train), ends[0] * math.log2(targets.outputs))
    for known, end in pairwise(ends):
        sent, block = order[:known], order[known:end]
        step = fit(
            Splits(features.train[:, sent], features.dev, features.train[:, block]),
            Targets(Splits(labels[sent], targets.values.dev, labels[block]), targets.classes),
        )
        bits += step.bits.sum(-1, dtype=np.float64).mean(1)
    return bits
