"""Online code length (Voita and Titov 2020): the bits to send train's labels."""

import math
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.probing.compute.data import Features, Targets
from pipeline.analyses.probing.compute.kind import Kind
from pipeline.analyses.probing.compute.stack import Prepared
from pipeline.analyses.probing.compute.testing import fit_and_test
from pipeline.stats.splitting.splits import Splits

PERCENTAGES = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.25, 12.5, 25, 50, 100)


def online_code_length(
    kind: Kind, prepared: Prepared, labels: Splits[Tensor], classes: int
) -> NDArray:
    """Bits by layer. The first block is sent uniformly, the rest by a probe of all before."""
    x, rows = prepared.features, len(labels.train)
    generator = torch.Generator().manual_seed(kind.settings.seeds[0])
    order = torch.randperm(rows, generator=generator).to(labels.train.device)
    ends = sorted({max(2, round(rows * share / 100)) for share in PERCENTAGES})
    bits = np.full(len(x.train), ends[0] * math.log2(classes))
    for known, end in pairwise(ends):
        sent, block = order[:known], order[known:end]
        features = Features(x.train[:, sent], x.dev, prepared.variances)
        targets = Targets(labels.train[sent], labels.dev, classes, "loss")
        together = kind.layers_at_once(features, targets)
        for layers in (slice(first, first + together) for first in range(0, len(bits), together)):
            test = x.train[layers, block], labels.train[block]
            *_, tested = fit_and_test(kind, features.of_layers(layers), targets, test)
            bits[layers] += tested.bits.sum(-1, dtype=np.float64).mean(1)
    return bits


def prior_code_length(train: NDArray) -> float:
    """The bits that knowing only the classes' shares would leave."""
    counts = np.unique(train, return_counts=True)[1]
    return float(-counts @ np.log2(counts / len(train)))
