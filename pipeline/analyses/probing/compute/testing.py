"""Fitting one kind of probe, and reading its answers on rows that it never saw."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.probing.compute.data import Features, Solution, Targets, Weights
from pipeline.analyses.probing.compute.kind import Kind
from pipeline.analyses.probing.compute.solvers.temperature import fit_logit_scales, temper
from pipeline.analyses.probing.compute.user_kinds import fit_and_check
from pipeline.registry import is_user_name

_ROWS_AT_ONCE = 1024


class Tested(NamedTuple):
    """The test answers of some probes, and the facts of their fits."""

    predicted: NDArray
    """Class numbers or values, as (layers, seeds, examples). A joint label adds its columns."""
    bits: NDArray
    """What each gold label costs, as (layers, seeds, examples)."""
    odds: NDArray
    """Log-odds, as (layers, seeds, examples, classes). The last axis is empty unless asked for."""
    dev_scores: NDArray
    """The mean held-out loss, negated so that the highest is best, as (layers, seeds, folds)."""
    l2: NDArray
    converged: NDArray
    """These two are (layers, seeds)."""

    @classmethod
    def over_layers(cls, parts: Sequence[Self]) -> Self:
        """Join the results of consecutive layers."""
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    @classmethod
    def over_folds(cls, folds: Sequence[Self]) -> Self:
        """Join the results of folds, whose test examples follow one another."""
        return cls(
            predicted=np.concatenate([fold.predicted for fold in folds], 2),
            bits=np.concatenate([fold.bits for fold in folds], 2),
            odds=np.concatenate([fold.odds for fold in folds], 2),
            dev_scores=np.concatenate([fold.dev_scores for fold in folds], 2),
            l2=np.median([fold.l2 for fold in folds], 0),
            converged=np.all([fold.converged for fold in folds], 0),
        )


class TestedFit(NamedTuple):
    """Fitted probes with their answers."""

    weights: Weights
    losses: Tensor
    """On held-out rows, as (layers, seeds, rows)."""
    held_out_odds: Tensor
    """As `Solution` has them."""
    tested: Tested


def fit_and_test(
    kind: Kind,
    features: Features,
    targets: Targets,
    test_features: Tensor,
    test_labels: Tensor,
    ranked: bool = False,
) -> TestedFit:
    """Fit a kind to each layer, and answer for the test rows.

    Args:
        kind: What to fit.
        features: Those of train and dev.
        targets: Their labels.
        test_features: As (layers, rows, width).
        test_labels: As (rows,).
        ranked: Whether to give the log-odds that AUROC needs.
    """
    solution: Solution
    if is_user_name(kind.key):
        solution = fit_and_check(kind, features, targets)
    else:
        solution = kind.fit(features, targets)

    with torch.no_grad():
        losses, odds = _held_out_results(kind, solution, features.dev, targets)
        outputs = (kind.outputs(solution.weights, x) for x in test_features.split(_ROWS_AT_ONCE, 1))
        blocks = zip(outputs, test_labels.split(_ROWS_AT_ONCE), strict=True)
        tested = answers_of(blocks, targets, losses, solution.l2, solution.converged, ranked)
    return TestedFit(solution.weights, losses, odds, tested)


def answers_of(
    blocks: Iterable[tuple[Tensor, Tensor]],
    targets: Targets,
    losses: Tensor,
    l2: Tensor | float,
    converged: Tensor | bool,
    ranked: bool,
) -> Tested:
    """Turn outputs on the test rows into answers.

    Args:
        blocks: Outputs (layers, seeds, rows, outputs) with their labels, some rows at a time.
        targets: Those that the probes were fitted to.
        losses: As in `Solution`, and so are `l2` and `converged`.
        ranked: Whether to give the log-odds that AUROC needs.
    """
    predicted = []
    bits = []
    odds = []
    for outputs, gold in blocks:
        block_predicted, block_bits = targets.answers(outputs, gold)
        predicted.append(block_predicted)
        bits.append(block_bits)
        # The empty slice is copied, so that it does not keep the outputs in memory.
        odds.append(log_odds(outputs) if ranked else outputs[..., :0].clone())

    dev_scores = -losses.mean(-1, keepdim=True)
    layers_and_seeds = dev_scores.shape[:2]
    return Tested(
        predicted=torch.cat(predicted, 2).cpu().numpy(),
        bits=torch.cat(bits, 2).cpu().numpy(),
        odds=torch.cat(odds, 2).cpu().numpy(),
        dev_scores=dev_scores.cpu().numpy(),
        l2=torch.as_tensor(l2).expand(layers_and_seeds).cpu().numpy(),
        converged=torch.as_tensor(converged).expand(layers_and_seeds).cpu().numpy(),
    )


def _held_out_results(
    kind: Kind, solution: Solution, dev: Tensor, targets: Targets
) -> tuple[Tensor, Tensor]:
    """Return a solution's `losses` and `held_out_odds`, or dev's if it does not cross-validate."""
    if solution.losses is not None:
        odds = solution.held_out_odds
        # Such a kind may have been fitted to dev, whose scores could then set no threshold.
        return solution.losses, solution.losses[..., :0] if odds is None else odds
    outputs = torch.cat([kind.outputs(solution.weights, x) for x in dev.split(_ROWS_AT_ONCE, 1)], 2)
    odds = targets.odds(outputs)
    if targets.classes:
        _, logit_scales = fit_logit_scales(outputs, targets.dev, targets)
        outputs = temper(outputs, logit_scales, targets)
    return targets.held_out_loss(outputs, targets.dev), odds


def log_odds(logits: Tensor) -> Tensor:
    """Return log(p / (1 − p)) for each class, from logits (..., classes).

    Log-odds rank examples as probabilities do, but probabilities round to 1 far sooner.
    """
    top_logit, top_class = logits.max(-1, keepdim=True)
    shifted = logits - top_logit
    # The rivals of the top class are summed without it, as subtracting it would lose their digits.
    log_top_rivals = shifted.scatter(-1, top_class, -torch.inf).logsumexp(-1, keepdim=True)
    # The rivals of any other class include the top one, whose shifted weight is 1.
    log_rivals = (1 + log_top_rivals.exp() - shifted.exp()).clamp_min(1).log()
    return (shifted - log_rivals).scatter(-1, top_class, -log_top_rivals)
