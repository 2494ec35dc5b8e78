"""The three kinds of probe that read a text's tokens: `token_mean`, `token_max` and `attention`."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.analyses.probing.compute.data import Features, Solution, Targets, Weights
from pipeline.analyses.probing.compute.kind import Kind
from pipeline.analyses.probing.compute.tokens.adam import MAX_EPOCHS, PATIENCE, train_on_texts
from pipeline.analyses.probing.compute.tokens.calibration import Calibrated, calibrate
from pipeline.analyses.probing.compute.tokens.logistic import PathPoint, TokenPath
from pipeline.analyses.probing.compute.tokens.problem import Scale, TokenProblem
from pipeline.analyses.probing.compute.tokens.reading import TokenPooling
from pipeline.errors import InputError
from pipeline.vectors.token_vectors import NEEDS_TOKENS

# The search for a penalty ends after this many in a row that are no better than the best.
_WORSE_PENALTIES = 2
_STOPPING = (
    f"for at most {MAX_EPOCHS} epochs, until the loss on held-out texts had not fallen for "
    f"{PATIENCE}. The best epoch was kept, which may be the start."
)


class MeanProbe(NamedTuple):
    """The linear probe of the tokens' mean, at one layer."""

    weights: Weights
    """Those of every fit of the `TokenProblem`."""
    scale: Scale
    penalty: float
    losses: Tensor
    """As (held-out rows,)."""
    held_out_odds: Tensor
    """Likewise, or empty unless there are two classes."""


class TokenInputs(NamedTuple):
    """All that a token probe may learn from, at one layer. The kinds share it."""

    problem: TokenProblem
    path: TokenPath
    mean_probe: Callable[[], MeanProbe]


class TokenSolution(NamedTuple):
    """A fitted token probe of one layer."""

    weights: Weights
    """Each has a first axis of length 1."""
    scale: Scale
    penalty: float
    converged: bool
    losses: Tensor
    held_out_odds: Tensor
    """These two are as in `MeanProbe`."""


class TokenKind(Kind):
    """A probe that is fitted to tokens, and answers a text at a time."""

    regresses = False
    reads_tokens = True

    @abstractmethod
    def pooling(self, positive: int | None) -> TokenPooling:
        """Return how it weighs tokens. `positive` is that of `Targets`."""

    @abstractmethod
    def fit_tokens(self, inputs: TokenInputs) -> TokenSolution:
        """Fit the probe of one layer."""

    def fit(self, features: Features, targets: Targets) -> Solution:
        """Refuse pooled features."""
        raise InputError(f"The {self.name} probe {NEEDS_TOKENS}")

    def decided_by(self) -> object:
        """Return the penalties. The cache's key holds the pooling."""
        return self.settings.l2


class TokenMean(TokenKind):
    """Logistic regression on single tokens, whose logits are averaged over a text."""

    title = "token-mean probe"

    def describe(self) -> str:
        """Say how it was fitted, and how it scores a text."""
        return (
            "The token-mean probe (as in Goldowsky-Dill et al. 2025) is logistic regression on "
            "single tokens, each with the label of its text. A text's score is the mean of its "
            "tokens' logits. The loss on held-out texts chose its penalty, scale and bias."
        )

    def pooling(self, positive: int | None) -> TokenPooling:
        return TokenPooling("mean")

    def fit_tokens(self, inputs: TokenInputs) -> TokenSolution:
        """Solve the regression."""
        problem = inputs.problem
        best, point = _best_on_path(inputs, self.pooling(problem.targets.positive))
        return _solution(best, problem.token_scale, point.penalty, point.converged, problem.targets)


class TokenMax(TokenKind):
    """The same regression, of whose logits a text takes the greatest.

    Most tokens of a positive text may be like any others, and then the regression is mostly noise.
    So training goes on from it, on the texts' greatest logits.
    """

    title = "token-max probe"

    def describe(self) -> str:
        """Say how it was fitted, and how it scores a text."""
        window = self.settings.window
        logits = "logits" if window == 1 else f"logits, averaged over {window} in a row"
        return (
            f"The token-max probe scores a text by the greatest of its tokens' {logits}. It "
            "started as logistic regression on single tokens, each with the label of its text, and "
            f"was then trained on the texts' scores by Adam {_STOPPING}"
        )

    def pooling(self, positive: int | None) -> TokenPooling:
        return TokenPooling("max", self.settings.window, positive)

    def fit_tokens(self, inputs: TokenInputs) -> TokenSolution:
        """Solve the regression, which stays as it is unless held-out texts gain by training."""
        problem = inputs.problem
        pooling = self.pooling(problem.targets.positive)
        start, point = _best_on_path(inputs, pooling)
        scale = problem.token_scale
        trained, converged = train_on_texts(problem, pooling, start.weights, scale)
        return _solution(trained or start, scale, point.penalty, converged, problem.targets)


class Attention(TokenKind):
    """The linear probe of the mean, with a learned weight for each token in that mean."""

    title = "attention probe"

    def describe(self) -> str:
        """Give its equation, and say how it was trained."""
        return (
            "The attention probe (McKenzie et al. 2025) is a linear probe of a weighted mean of "
            "the tokens, whose weights are softmax(q · h / √d). It started as the linear probe of "
            f"the plain mean, and was trained by Adam {_STOPPING}"
        )

    def pooling(self, positive: int | None) -> TokenPooling:
        return TokenPooling("attention")

    def fit_tokens(self, inputs: TokenInputs) -> TokenSolution:
        """Train it from the linear probe, which stays as it is unless held-out texts gain."""
        linear = inputs.mean_probe()
        targets = inputs.problem.targets
        pooling = self.pooling(targets.positive)
        trained, converged = train_on_texts(inputs.problem, pooling, linear.weights, linear.scale)
        if trained:
            return _solution(trained, linear.scale, linear.penalty, converged, targets)
        weights = _last_fit(linear.weights)
        weights["query"] = torch.zeros_like(weights["head"][:, 0])
        return TokenSolution(
            weights, linear.scale, linear.penalty, True, linear.losses, linear.held_out_odds
        )


def _best_on_path(inputs: TokenInputs, pooling: TokenPooling) -> tuple[Calibrated, PathPoint]:
    """Go from the strongest penalty down, for as long as the held-out texts gain by it."""
    problem = inputs.problem

    def calibrated(weights: Weights) -> Calibrated:
        read = partial(pooling.read, weights, problem.token_scale)
        logits = problem.held_out_logits(lambda block: read(block).text_logits)
        return calibrate(weights, logits, problem.targets)

    candidates = []
    for point in inputs.path:
        candidates.append((calibrated(point.weights), point))
        losses = [candidate.loss for candidate, _ in candidates]
        best_index = losses.index(min(losses))
        if len(candidates) - 1 - best_index == _WORSE_PENALTIES:
            break
    return candidates[best_index]


def _last_fit(weights: Weights) -> Weights:
    return {name: weight[-1:] for name, weight in weights.items()}


def _solution(
    probe: Calibrated, scale: Scale, penalty: float, converged: bool, targets: Targets
) -> TokenSolution:
    logits = probe.held_out_logits
    losses = targets.held_out_loss(logits, targets.held_out)
    weights = _last_fit(probe.weights)
    return TokenSolution(weights, scale, penalty, converged, losses, targets.odds(logits))
