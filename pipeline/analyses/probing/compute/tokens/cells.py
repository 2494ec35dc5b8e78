"""Fitting and testing the token probes of one stack of layers, through the cache."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.analyses.probing.compute.cells import Cells, Fit
from pipeline.analyses.probing.compute.data import Basis, Targets
from pipeline.analyses.probing.compute.solvers.convex import fit_to_folds
from pipeline.analyses.probing.compute.testing import answers_of
from pipeline.analyses.probing.compute.tokens.applying import AppliedProbe
from pipeline.analyses.probing.compute.tokens.kinds import MeanProbe, TokenInputs, TokenKind
from pipeline.analyses.probing.compute.tokens.logistic import TokenPath
from pipeline.analyses.probing.compute.tokens.problem import Scale, TokenProblem
from pipeline.stats.splitting.splits import Splits
from pipeline.store.cache import Arrays
from pipeline.vectors.source import TokenSource


class TokenCells:
    """A cell is one kind of token probe at one layer, under one condition.

    Args:
        cells: Those of the same layers' means.
        layers: The numbers of the stack's layers. Not all need have tokens.
        source: The tokens of all the task's examples.
        rows: The round's division of them.
    """

    def __init__(
        self, cells: Cells, layers: Sequence[int], source: TokenSource, rows: Splits[NDArray]
    ) -> None:
        self._cells = cells
        self._layers = layers
        self._source = source.select_rows(np.concatenate([rows.train, rows.dev]))
        self._test_source = source.select_rows(rows.test)
        self._inputs: dict[tuple[str, int], TokenInputs] = {}

    def fits(self, kind: TokenKind, condition: str, plain: Fit) -> Iterator[tuple[slice, Fit]]:
        """Yield what `Cells.fits` does, for each layer that has tokens."""
        targets = self._cells.targets(condition)
        tokens = [(part.starts, part.lengths) for part in (self._source, self._test_source)]
        cache = self._cells.cache_of(kind, condition).under(
            self._source.digest, *tokens[0], *tokens[1], kind.pooling(targets.positive)
        )
        for index, layer in enumerate(self._layers):
            if layer in self._source.layers:
                fit = partial(self._fit, kind, condition, targets, index, plain)
                entry = cache.under(targets.metric, self._cells.ranked, layer)
                yield slice(index, index + 1), Fit.over_seeds([entry.get(fit, "probes")])

    def _fit(
        self, kind: TokenKind, condition: str, targets: Targets, index: int, plain: Fit
    ) -> Arrays:
        """Compute one cell, of the layer that has this place in the stack."""
        layer = self._layers[index]
        if (condition, layer) not in self._inputs:
            problem = TokenProblem(self._source, layer, targets)
            path = TokenPath(problem, kind.settings.penalties(targets.classes))
            mean_probe = partial(self._mean_probe, targets, index, plain)
            self._inputs[condition, layer] = TokenInputs(problem, path, mean_probe)
        solution = kind.fit_tokens(self._inputs[condition, layer])

        pooling = kind.pooling(targets.positive)
        probe = AppliedProbe(pooling, solution.weights, solution.scale, self._test_source, layer)
        # The new axes are those of layers and seeds.
        losses = solution.losses[None, None]
        blocks = [(probe.text_logits()[None, None], self._cells.labels[condition].test)]
        tested = answers_of(
            blocks, targets, losses, solution.penalty, solution.converged, self._cells.ranked
        )
        fit = Fit(
            weights={name: weight[None] for name, weight in solution.weights.items()},
            mean=solution.scale.mean[None, None],
            spread=solution.scale.spread[None, None],
            losses=losses,
            held_out_odds=solution.held_out_odds[None, None],
            tested=tested,
        )
        return fit.to_arrays()

    def _mean_probe(self, targets: Targets, index: int, plain: Fit) -> MeanProbe:
        """Take one layer of the plain probe, and fit it again to each inner fold."""
        device = targets.train.device
        layer = slice(index, index + 1)
        penalty = float(plain.tested.l2[index, 0])
        weights = {name: weight[index].to(device) for name, weight in plain.weights.items()}
        if targets.folds is not None:
            features = self._cells.train_and_dev(Basis.PRINCIPAL).of_layers(layer)
            by_fold = fit_to_folds(features, targets, penalty)
            by_fold = self._cells.stack.on_basis(Basis.PRINCIPAL).unrotate(by_fold, layer)
            weights = {name: torch.cat([by_fold[name][0], weights[name]]) for name in weights}
        return MeanProbe(
            weights=weights,
            scale=Scale(plain.mean[index, 0].to(device), plain.spread[index, 0].to(device)),
            penalty=penalty,
            losses=plain.losses[index, 0].to(device),
            held_out_odds=plain.held_out_odds[index, 0].to(device),
        )
