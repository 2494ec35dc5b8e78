"""Logistic regression in which every token is a row, with the label of its text.

The objective is the tokens' mean cross-entropy + λ/2 ‖W‖², on standardised features. Each step of
L-BFGS reads all the tokens once. The weights are kept on the tokens' principal axes, where the
curvature is nearly diagonal, so that there are few steps.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.analyses.probing.compute.data import Weights
from pipeline.analyses.probing.compute.solvers.lbfgs import History, fit_products
from pipeline.analyses.probing.compute.tokens.problem import TokenProblem
from pipeline.runtime.cores import unlocked_cached_property

_MAX_PASSES = 200
# A fit is done once its next step is this small a part of its weights, in squared Hessian norms.
_TOLERANCE = 1e-4
# A step is too long if the loss then rises this steeply, against how steeply it fell at the start.
_OVERSHOOT = 0.5
# The axes only speed the solver up, so this many tokens for each feature are enough to find them.
_TOKENS_PER_FEATURE = 16


class PathPoint(NamedTuple):
    """The solution of every fit at one penalty."""

    penalty: float
    weights: Weights
    converged: bool


class _Axes(NamedTuple):
    """The principal axes (width, axes) of the standardised tokens, and the variance along each."""

    directions: Tensor
    variances: Tensor


class TokenPath:
    """The solutions from the strongest penalty to the weakest. Each is computed once, if needed."""

    def __init__(self, problem: TokenProblem, penalties: Sequence[float]) -> None:
        self._problem = problem
        self._penalties = sorted(penalties, reverse=True)
        self._points: list[PathPoint] = []
        fits = problem.included.shape[1]
        # As (fits, classes, axes + 1). The last weight is the bias.
        shape = (fits, problem.targets.outputs, problem.source.width + 1)
        self._weights = torch.zeros(shape, device=problem.device)
        lengths = problem.source.lengths[problem.fitted_rows]
        self._token_count = int(lengths.sum())
        self._members = torch.nn.functional.one_hot(problem.labels, shape[1]).float()

        token_counts = problem.included * torch.from_numpy(lengths).to(problem.included)[:, None]
        class_counts = token_counts.T @ self._members[: len(lengths)] + 0.01
        self._weights[..., -1] = class_counts.log() - class_counts.log().mean(1, keepdim=True)
        self._gradient: Tensor | None = None
        shares = class_counts / class_counts.sum(1, keepdim=True)
        self._curvatures = (shares * (1 - shares)).clamp_min(1e-4)[..., None]

    def __iter__(self) -> Iterator[PathPoint]:
        for index, penalty in enumerate(self._penalties):
            if index == len(self._points):
                converged = self._solve(penalty)
                self._points.append(PathPoint(penalty, self._unrotated(self._weights), converged))
            yield self._points[index]

    @unlocked_cached_property
    def _axes(self) -> _Axes:
        """Find the axes from evenly spaced texts."""
        problem = self._problem
        scale = problem.token_scale
        width = problem.source.width
        every = max(1, self._token_count // (_TOKENS_PER_FEATURE * width))
        rows = problem.fitted_rows[:: min(every, max(1, len(problem.fitted_rows) // 64))]
        scatter = torch.zeros(width, width, device=problem.device)
        for block in problem.blocks(rows):
            x = (block.x[block.mask] - scale.mean) * scale.inverse_spread
            scatter.addmm_(x.T, x)
        covariance = scatter / int(np.sum(problem.source.lengths[rows]))
        # MPS has no eigh.
        variances, directions = torch.linalg.eigh(
            covariance.cpu() if scatter.is_mps else covariance
        )
        return _Axes(directions.to(scatter), variances.clamp_min(0).to(scatter))

    def _unrotated(self, weights: Tensor) -> Weights:
        """Convert weights on the axes to those of the standardised features."""
        head = weights[..., :-1] @ self._axes.directions.T
        return {"head": head, "head_bias": weights[..., -1:].clone()}

    def _loss_gradient(self, weights: Tensor) -> Tensor:
        """Read all tokens, and return the gradient of their loss, without the penalty."""
        problem = self._problem
        scale = problem.token_scale
        fits, classes, _ = weights.shape
        standard = self._unrotated(weights)
        head = standard["head"].flatten(0, 1) * scale.inverse_spread
        bias = standard["head_bias"].flatten() - head @ scale.mean
        head_gradient = torch.zeros_like(head)
        bias_gradient = torch.zeros_like(bias)
        for block in problem.blocks(problem.fitted_rows):
            x = block.x.flatten(0, 1)
            # With tokens as the last axis, a softmax over few classes is fast.
            logits = torch.addmm(bias[:, None], head, x.T).view(fits, classes, *block.mask.shape)
            residuals = logits.softmax(1) - self._members[block.texts].T[..., None]
            residuals *= problem.included[block.texts].T[:, None, :, None] * block.mask
            residuals = residuals.view(fits * classes, -1)
            head_gradient.addmm_(residuals, x)
            bias_gradient += residuals.sum(1)
        head_gradient = (head_gradient - bias_gradient[:, None] * scale.mean) * scale.inverse_spread
        gradient = torch.cat([head_gradient @ self._axes.directions, bias_gradient[:, None]], 1)
        return gradient.view_as(weights) / self._token_count

    def _solve(self, penalty: float) -> bool:
        """Move every fit to its optimum at this penalty, and say whether all got there.

        The line search goes by the slope, since a signal in one token of hundreds changes the loss
        by less than float32 can show. Each fit halves its own step, while the others go on.
        """
        weights = self._weights
        penalties = torch.full_like(weights[0, 0], penalty)
        penalties[-1] = 0
        variances = torch.nn.functional.pad(self._axes.variances, (0, 1), value=1)
        preconditioner = 1 / (self._curvatures * variances + penalties)
        if self._gradient is None:
            self._gradient = self._loss_gradient(weights)
        gradient = self._gradient + penalties * weights

        history = History(weights)
        step = torch.ones_like(weights[:, :1, :1])
        done = torch.zeros_like(step, dtype=torch.bool)
        for _ in range(_MAX_PASSES):
            direction = -history.inverse_hessian_times(gradient, preconditioner)
            decrement = -fit_products(gradient, direction)
            size = fit_products(weights[..., :-1], (weights / preconditioner)[..., :-1])
            done |= decrement <= _TOLERANCE * size + 1e-11
            if done.all():
                break
            trial = weights + step * direction
            trial_gradient = self._loss_gradient(trial) + penalties * trial
            moves = ~done & (fit_products(trial_gradient, direction) <= _OVERSHOOT * decrement)
            history.add(moves * (trial - weights), moves * (trial_gradient - gradient))
            weights = torch.where(moves, trial, weights)
            gradient = torch.where(moves, trial_gradient, gradient)
            step = torch.where(moves, 1, step / 2)
        self._weights = weights
        self._gradient = gradient - penalties * weights
        return bool(done.all())
