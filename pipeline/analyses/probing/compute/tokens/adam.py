"""Training a token probe on whole texts, through its pooling.

It starts from a convex solution: the attention probe from the linear probe of the mean, with q = 0,
and the token-max probe from the regression on single tokens. Adam then lowers the texts' loss. The
held-out loss chooses when to stop, which may be before the first step.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from pipeline.analyses.probing.compute.data import Weights
from pipeline.analyses.probing.compute.tokens.calibration import Calibrated, calibrate
from pipeline.analyses.probing.compute.tokens.problem import Scale, TokenProblem
from pipeline.analyses.probing.compute.tokens.reading import TokenPooling

MAX_EPOCHS = 100
PATIENCE = 8
# A large corpus gets larger batches, and not more of them, so that its steps are less noisy.
_MIN_BATCH_TEXTS = 32
_MAX_STEPS_PER_EPOCH = 32
# Adam moves each weight by about its rate. The head's counts in the size of its first weights.
_RATE = 0.1
_BIAS_RATE = 0.05
# In a wider model the query's rate is lower, so that a step moves a token's score no further.
_WIDTH_AT_FULL_RATE = 576
# The weight of the query's mean square in the loss.
_QUERY_PENALTY = 0.01
# An epoch that lowers the held-out loss by less than this share does not put off the end.
_MIN_GAIN = 0.005


class Trained(NamedTuple):
    """The outcome of training."""

    probe: Calibrated | None
    """That of the best epoch, or None if none was better than the start."""
    converged: bool


class _Parameters:
    """What Adam trains, in units in which one rate suits any model and layer.

    The head has a separate logarithmic scale. A single token varies far more than a mean of many,
    so the head must shrink quickly as the attention sharpens.
    """

    def __init__(self, start: Weights, scale: Scale, token_scale: Scale) -> None:
        fits, _, width = start["head"].shape
        self._head_unit = start["head"].square().mean((1, 2), keepdim=True).sqrt().clamp_min(1e-8)
        self._query_unit = scale.spread * token_scale.inverse_spread
        self.head = (start["head"] / self._head_unit).requires_grad_()
        self.log_scale = torch.zeros_like(self._head_unit, requires_grad=True)
        self.bias = start["head_bias"].clone().requires_grad_()
        self.query = self.head.new_zeros(fits, width).requires_grad_()

    def optimiser(self) -> torch.optim.Optimizer:
        width = self.query.shape[1]
        query_rate = _RATE * min(1, (_WIDTH_AT_FULL_RATE / width) ** 0.5)
        groups = [
            {"params": [self.query], "lr": query_rate},
            {"params": [self.head], "lr": _RATE},
            {"params": [self.log_scale, self.bias], "lr": _BIAS_RATE},
        ]
        return torch.optim.Adam(groups)

    def weights(self) -> Weights:
        """Return weights in the units of the start. Only attention reads the query."""
        return {
            "head": self.head * self._head_unit * self.log_scale.exp(),
            "head_bias": self.bias,
            "query": self.query * self._query_unit,
        }


def train_on_texts(
    problem: TokenProblem, pooling: TokenPooling, start: Weights, scale: Scale
) -> Trained:
    """Train every fit, and keep the epoch whose held-out loss is least.

    Args:
        problem: The tokens and their labels.
        pooling: How a text's tokens are weighed.
        start: The `head` and `head_bias` of each fit.
        scale: What standardises the features that those read.
    """
    parameters = _Parameters(start, scale, problem.token_scale)
    optimiser = parameters.optimiser()
    # The order of the texts is fixed, so that the probe is the same in every run.
    random = np.random.default_rng(0)
    rows = problem.fitted_rows
    steps = min(_MAX_STEPS_PER_EPOCH, max(1, len(rows) // _MIN_BATCH_TEXTS))

    def evaluate() -> Calibrated:
        with torch.no_grad():
            weights = parameters.weights()
        if pooling.name != "attention":
            del weights["query"]
        logits = problem.held_out_logits(lambda x: pooling.read(weights, scale, x).text_logits)
        return calibrate(weights, logits, problem.targets)

    best = None
    least_loss = evaluate().loss
    loss_at_last_gain = least_loss
    epoch_of_last_gain = 0
    for epoch in range(1, MAX_EPOCHS + 1):
        for batch in np.array_split(random.permutation(rows), steps):
            optimiser.zero_grad()
            _accumulate_gradient(problem, pooling, parameters, scale, batch)
            optimiser.step()
        candidate = evaluate()
        if candidate.loss < least_loss:
            best = candidate
            least_loss = candidate.loss
        if candidate.loss < (1 - _MIN_GAIN) * loss_at_last_gain:
            loss_at_last_gain = candidate.loss
            epoch_of_last_gain = epoch
        if epoch - epoch_of_last_gain >= PATIENCE:
            return Trained(best, converged=True)
    return Trained(best, converged=False)


@torch.enable_grad()
def _accumulate_gradient(
    problem: TokenProblem,
    pooling: TokenPooling,
    parameters: _Parameters,
    scale: Scale,
    batch: NDArray,
) -> None:
    """Add the gradient of each fit's loss on a batch of texts, a block at a time."""
    penalty: Tensor = _QUERY_PENALTY * parameters.query.square().mean(1).sum()
    penalty.backward()
    for block in problem.blocks(batch):
        logits = pooling.read(parameters.weights(), scale, block).text_logits
        gold = functional.one_hot(problem.labels[block.texts], logits.shape[-1])
        losses = -(logits.log_softmax(-1) * gold[:, None]).sum(-1)
        loss = (losses * problem.included[block.texts]).sum() / len(batch)
        loss.backward()
