"""Temperature scaling (Guo et al. 2017), so that dev loss judges a probe's answers.

Unscaled, it mostly judges the probe's confidence, and prefers one that says nothing to one that
has found a weak signal and overstates it.
"""

import torch
from torch import Tensor

from pipeline.probes.data import Targets

_MULTIPLES = 2 ** torch.arange(-6, 4.5, 0.5)
_FLOATS_AT_ONCE = 250_000


def best_multiple(logits: Tensor, origin: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
    """For each layer, the least dev loss of origin + t (logits − origin), and that t.

    `logits` are dev's, as (layers, rows, classes), and `origin` is (classes,).
    """
    multiples, shift = _MULTIPLES.to(logits), logits - origin
    parts = multiples.view(-1, 1, 1, 1).split(max(1, _FLOATS_AT_ONCE // logits.numel()))
    losses = [targets.dev_loss(origin + t * shift, targets.dev).mean(2) for t in parts]
    loss, at = torch.cat(losses).min(0)
    return loss, multiples[at]
