"""Temperature scaling (Guo et al. 2017), so that held-out loss judges a probe's answers.

Unscaled, the loss mostly judges the probe's confidence. It prefers a probe that says nothing to one
that has found a weak signal and overstates it.
"""

import torch
from torch import Tensor

from pipeline.analyses.probing.compute.data import Targets

# The multiple lies between 2⁻⁶ and 2⁴. Each step of the search halves the range of its exponent.
_MIDDLE_EXPONENT = -1.0
_STEPS = (2.5, 1.25, 0.625, 0.3125, 0.15625, 0.078125)


def _origin(targets: Targets) -> Tensor:
    """The logits that scaling leaves alone, as (classes,).

    Under accuracy they are zero, so that scaling changes no answer. Otherwise they are the prior:
    scaling a skewed prior costs more than a weak signal gains, so no multiple would bring it out.
    """
    return targets.log_prior() * (targets.metric != "accuracy")


def tempered(logits: Tensor, multiples: Tensor, targets: Targets) -> Tensor:
    """origin + t (logits − origin), for logits (..., rows, classes) and multiples t (...)."""
    origin = _origin(targets)
    return origin + multiples[..., None, None] * (logits - origin)


def best_multiple(logits: Tensor, gold: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
    """Find the multiple t whose tempered logits have the least held-out loss.

    The loss is convex in t, so the sign of its derivative tells on which side the best t lies.

    Args:
        logits: On held-out rows, as (..., rows, classes).
        gold: Those rows' classes.
        targets: The task's.

    Returns:
        The mean loss and t, each as (...).
    """
    origin = _origin(targets)[:, None]
    # With rows as the last axis, a softmax over few classes is fast.
    shift = logits.mT.contiguous() - origin
    of_gold = shift.gather(-2, gold.expand(*shift.shape[:-2], 1, -1))[..., 0, :]
    wanted = torch.lerp(of_gold, shift.mean(-2), targets.smoothing).sum(-1)
    exponent = torch.full_like(wanted, _MIDDLE_EXPONENT)
    for step in _STEPS:
        probabilities = (origin + exponent.exp2()[..., None, None] * shift).softmax(-2)
        derivative = (probabilities * shift).sum((-2, -1)) - wanted
        exponent -= step * derivative.sign()
    multiples = exponent.exp2()
    return targets.held_out_loss(tempered(logits, multiples, targets), gold).mean(-1), multiples
