"""A linear probe's outputs on held-out rows, from the strongest penalty to the weakest.

The held-out rows are dev's. With inner folds they are all of train and dev, each answered by a fit
to the other folds. Such a fit divides its summed loss by the number of all rows, so that λ stands
for the same prior in it as in the final fit.
"""

import torch
from torch import Tensor

from pipeline.analyses.probing.compute.data import Features, Targets
from pipeline.analyses.probing.compute.solvers.held_out import in_scale_of_final_fit
from pipeline.analyses.probing.compute.solvers.lbfgs import (
    EXACT_TOLERANCE,
    Iterate,
    minimise_logistic,
)

# An inner fold's fit only ranks penalties and layers, so it may stop a little sooner.
_FOLD_TOLERANCE = 1e-3


class _Path:
    """What ridge and logistic regression share: the rows that they are fitted to."""

    def __init__(self, features: Features, targets: Targets) -> None:
        assert features.variances is not None, "needs the principal basis"
        self.variances = features.variances
        self.dev = features.dev
        self.folds = targets.folds
        self.x = features.train
        if targets.folds is not None:
            self.x = torch.cat([features.train, features.dev], 1)
        self.labels = targets.fitted

    def feature_penalties(self, penalty: float | Tensor) -> Tensor:
        """Spread λ, or one λ a layer, to (layers, width). The last feature, the bias, gets none."""
        penalties = torch.ones_like(self.variances)
        penalties *= penalty[:, None] if isinstance(penalty, Tensor) else penalty
        penalties[:, -1] = 0
        return penalties


class RidgePath(_Path):
    """Ridge regression. Cross-validation has a closed form, so folds may be many and small."""

    def __init__(self, features: Features, targets: Targets) -> None:
        super().__init__(features, targets)
        self.gold = targets.as_columns(self.labels)
        # The rows of all folds of one size, as (folds, size), which are solved together.
        self.folds_by_size = []
        if self.folds is not None:
            order = self.folds.argsort(stable=True)
            sizes = torch.bincount(self.folds)[self.folds[order]]
            for size in sizes.unique().tolist():
                self.folds_by_size.append(order[sizes == size].view(-1, size))

    def held_out_outputs(self, penalty: float, searching: Tensor) -> Tensor:
        """Predict as (layers, held-out rows, outputs). All layers are computed, which is cheap."""
        weights, _ = self.final(penalty)
        if self.folds is None:
            return self.dev @ weights.mT
        gold = self.gold
        residuals = gold - self.x @ weights.mT
        shrinkage = 1 / (len(gold) * (self.variances + self.feature_penalties(penalty)))
        for rows in self.folds_by_size:
            residuals[:, rows] = _left_out_residuals(self.x[:, rows], shrinkage, residuals[:, rows])
        return gold - residuals

    def remember(self, layers: Tensor) -> None:
        """Do nothing, as `final` needs no starting point."""

    def final(self, penalty: float | Tensor) -> tuple[Tensor, Tensor]:
        """Return the weights (layers, outputs, width), and that each layer converged."""
        moments = self.gold.T @ self.x / len(self.gold)
        weights = moments / (self.variances + self.feature_penalties(penalty))[:, None]
        return weights, torch.ones(len(weights), dtype=torch.bool, device=weights.device)

    def solve_full(self, penalty: Tensor) -> Tensor:
        """Return the weights without assuming that the features are uncorrelated.

        They are not, where the principal axes come from more rows than are fitted here.
        """
        rows = len(self.labels)
        system = self.x.mT @ self.x / rows + torch.diag_embed(self.feature_penalties(penalty))
        weights: Tensor = torch.linalg.solve(system, self.x.mT @ self.gold / rows)
        return weights.mT


def _left_out_residuals(x: Tensor, shrinkage: Tensor, residuals: Tensor) -> Tensor:
    """Return the residuals that some rows would have, had ridge been fitted without them.

    They are (I − H)⁻¹ r, where H is those rows' block of the hat matrix.

    Args:
        x: The rows, as (layers, folds, rows, width).
        shrinkage: The diagonal of (XᵀX + nλI)⁻¹ over all rows, as (layers, width).
        residuals: Theirs in the fit to all rows, as (layers, folds, rows, outputs).
    """
    hat = (x * shrinkage[:, None, None]) @ x.mT
    identity = torch.eye(x.shape[2], device=x.device)
    # Rounding can make the system singular at a tiny penalty, whose loss is then never the least.
    left_out: Tensor = torch.linalg.solve_ex(identity - hat, residuals).result
    return left_out


class LogisticPath(_Path):
    """Logistic regression. Each solution starts the next, and inner folds are solved together."""

    def __init__(self, features: Features, targets: Targets) -> None:
        super().__init__(features, targets)
        layers, rows, width = self.x.shape
        self.all_rows = self.x.new_ones(1, rows)
        # For each fit, 1 for the rows that it sees.
        self.included = self.all_rows
        if self.folds is not None:
            self.included = (self.folds != self.folds.unique()[:, None]).to(self.x)

        # Each fit starts from its class prior, in the weight of the constant feature.
        self.weights = self.x.new_zeros(layers, len(self.included), targets.outputs, width)
        for fit, included in enumerate(self.included):
            self.weights[:, fit, :, -1] = targets.log_prior(included.bool())
        self.logits = self.weights[..., -1:].repeat(1, 1, 1, rows)
        self.converged = torch.ones(layers, dtype=torch.bool, device=self.x.device)
        self.best_weights = self.weights.clone()
        self.best_converged = self.converged.clone()

    def held_out_outputs(self, penalty: float | Tensor, searching: Tensor) -> Tensor:
        """Refit the layers still `searching`. Return logits (layers, held-out rows, classes)."""
        part = slice(None) if searching.all() else searching
        solution, self.converged[part] = minimise_logistic(
            self.x[part],
            self.labels,
            self.included,
            Iterate(self.weights[part], self.logits[part]),
            self.feature_penalties(penalty)[part],
            self.variances[part],
            EXACT_TOLERANCE if self.folds is None else _FOLD_TOLERANCE,
        )
        self.weights[part], self.logits[part] = solution
        if self.folds is None:
            return self.dev @ self.weights[:, 0].mT
        # Each row is left out of exactly one fit.
        return (self.logits * (1 - self.included)[:, None]).sum(1).mT

    def remember(self, layers: Tensor) -> None:
        """Remember the latest solution of the layers that this mask marks."""
        self.best_weights[layers] = self.weights[layers]
        self.best_converged[layers] = self.converged[layers]

    def final(self, penalty: Tensor) -> tuple[Tensor, Tensor]:
        """Return weights (layers, classes, width) at each layer's λ, and whether they converged."""
        if self.folds is None:
            return self.best_weights[:, 0], self.best_converged
        solution, converged = minimise_logistic(
            self.x,
            self.labels,
            self.all_rows,
            Iterate.of(self.best_weights.mean(1, keepdim=True), self.x),
            self.feature_penalties(penalty),
            self.variances,
        )
        return solution.weights[:, 0], converged

    def best_held_out_logits(self, final_weights: Tensor) -> Tensor:
        """Return the held-out logits of each layer's best λ, on the scale of its final weights."""
        if self.folds is None:
            return self.dev @ final_weights.mT
        fold_logits = Iterate.of(self.best_weights, self.x).logits.mT
        return in_scale_of_final_fit(fold_logits, self.x @ final_weights.mT, self.folds)
