"""Turning a token probe's scores of whole texts into log-probabilities (after Platt 1999).

The greatest of 200 logits is high even in a negative text, so a scale and a bias are fitted to
held-out texts. They are folded into the head, and the ranking of texts stays as it was.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import optimize, special
from torch import Tensor

from pipeline.analyses.probing.compute.data import Targets, Weights

# The bounds of the calibrated logits' standard deviation.
_SPREADS = (0.01, 100)


class Calibrated(NamedTuple):
    """The fits, with their answers to the held-out texts."""

    weights: Weights
    held_out_logits: Tensor
    """As (rows, classes)."""
    loss: float
    """Their mean `Targets.held_out_loss`."""


def calibrate(weights: Weights, logits: Tensor, targets: Targets) -> Calibrated:
    """Scale and shift all fits alike, so that the held-out loss is least.

    Args:
        weights: Those of all fits.
        logits: The held-out texts', in the scale of the last fit, as (rows, classes).
        targets: Their labels.
    """
    values = logits.cpu().double().numpy()
    centre = values.mean(0)
    centred = values - centre
    spread = float((centred - centred.mean(1, keepdims=True)).std()) or 1.0
    standard = centred / spread
    one_hot = np.eye(targets.outputs)[targets.held_out.cpu().numpy()]
    gold = one_hot * (1 - targets.smoothing) + targets.smoothing / targets.outputs

    def loss_and_gradient(parameters: NDArray) -> tuple[float, NDArray]:
        """The first parameter is the scale, and the others are the biases."""
        log_p = special.log_softmax(parameters[0] * standard + parameters[1:], axis=1)
        residuals = (np.exp(log_p) - gold) / len(gold)
        gradient = np.concatenate([[(residuals * standard).sum()], residuals.sum(0)])
        return -(gold * log_p).sum() / len(gold), gradient

    start = np.concatenate([[1.0], np.log(gold.mean(0))])
    bounds = [_SPREADS, *[(None, None)] * targets.outputs]
    best = optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds)
    scale = best.x[0] / spread
    bias = torch.from_numpy(best.x[1:] - scale * centre).float().to(logits.device)

    scaled = {name: weight.detach().clone() for name, weight in weights.items()}
    scaled["head"] = scale * scaled["head"]
    scaled["head_bias"] = scale * scaled["head_bias"] + bias[:, None]
    return Calibrated(scaled, scale * logits + bias, float(best.fun))
