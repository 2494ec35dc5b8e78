"""Temperature scaling (Guo et al. 2017), so that held-out loss judges a probe's answers.

Unscaled, the loss mostly judges the probe's confidence. It prefers a probe that says nothing to one
that has found a weak signal and overstates it.
"""

import torch
from torch import Tensor

from pipeline.analyses.probing.compute.data import Targets

# The logit scale, or inverse temperature, lies between 2⁻⁶ and 2⁴. Each step of the search halves
# the range of its exponent.
_MIDDLE_EXPONENT = -1.0
_STEPS = (2.5, 1.25, 0.625, 0.3125, 0.15625, 0.078125)


def _fixed_logits(targets: Targets) -> Tensor:
    """Return the origin of the scaling: the logits (classes,) that it leaves alone.

    Under accuracy they are zero, so that scaling changes no answer. Otherwise they are the prior:
    scaling a skewed prior costs more than a weak signal gains, so no scale would bring it out.
    """
    log_prior = targets.log_prior()
    if targets.metric == "accuracy":
        return torch.zeros_like(log_prior)
    return log_prior


def temper(logits: Tensor, logit_scales: Tensor, targets: Targets) -> Tensor:
    """Return origin + t (logits − origin), for logits (..., rows, classes) and t (...)."""
    origin = _fixed_logits(targets)
    return origin + logit_scales[..., None, None] * (logits - origin)


def fit_logit_scales(logits: Tensor, gold: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
    """Find the inverse temperature t whose scaled logits have the least held-out loss.

    The loss is convex in t, so the sign of its derivative tells on which side the best t lies.

    Args:
        logits: On held-out rows, as (..., rows, classes).
        gold: Those rows' classes.
        targets: They give the prior, the metric and the smoothing.

    Returns:
        The mean loss and t, each as (...).
    """
    origin = _fixed_logits(targets)[:, None]
    # With rows as the last axis, a softmax over few classes is fast.
    shift = logits.mT.contiguous() - origin
    gold_shift = shift.gather(-2, gold.expand(*shift.shape[:-2], 1, -1))[..., 0, :]
    # The derivative in t is the shift that the probe expects, less the one that the labels have.
    label_shift = torch.lerp(gold_shift, shift.mean(-2), targets.smoothing).sum(-1)
    exponent = torch.full_like(label_shift, _MIDDLE_EXPONENT)
    for step in _STEPS:
        probabilities = (origin + exponent.exp2()[..., None, None] * shift).softmax(-2)
        derivative = (probabilities * shift).sum((-2, -1)) - label_shift
        exponent -= step * derivative.sign()
    logit_scales = exponent.exp2()
    return targets.held_out_loss(temper(logits, logit_scales, targets), gold).mean(-1), logit_scales
