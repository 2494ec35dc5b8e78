"""Online code length (Voita and Titov 2020): the bits that it takes to send train's labels.

The labels are sent in blocks of growing size. The first block is sent with a uniform code, and each
later one with a probe that was fitted to all the blocks before it. The sooner a layer lets the
probe learn, the shorter the code.
"""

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

# Where the blocks end, in per cent of train.
PERCENTAGES = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.25, 12.5, 25, 50, 100)


def online_code_length(
    kind: Kind, prepared: Prepared, labels: Splits[Tensor], classes: int
) -> NDArray:
    """Return the code length in bits, as (layers,). It is the mean over the kind's seeds."""
    train = prepared.features.train
    layer_count, row_count, _ = train.shape
    generator = torch.Generator().manual_seed(kind.settings.seeds[0])
    order = torch.randperm(row_count, generator=generator).to(labels.train.device)
    block_ends = sorted({max(2, round(row_count * share / 100)) for share in PERCENTAGES})

    bits = np.full(layer_count, block_ends[0] * math.log2(classes))
    for start, end in pairwise(block_ends):
        sent = order[:start]
        block = order[start:end]
        features = Features(train[:, sent], prepared.features.dev, prepared.variances)
        targets = Targets(labels.train[sent], labels.dev, classes, "loss")
        run_length = kind.layers_at_once(features, targets)
        for first in range(0, layer_count, run_length):
            layers = slice(first, first + run_length)
            result = fit_and_test(
                kind, features.of_layers(layers), targets, train[layers, block], labels.train[block]
            )
            bits[layers] += result.tested.bits.sum(-1, dtype=np.float64).mean(1)
    return bits


def prior_code_length(train: NDArray) -> float:
    """Return the bits that these labels take for one who knows only the classes' shares."""
    _, counts = np.unique(train, return_counts=True)
    return float(-counts @ np.log2(counts / len(train)))
