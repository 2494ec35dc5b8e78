"""One probe at a time, with Layerscope's objective and stopping rules.

A layer is (examples, width), and logits are (examples, classes).
"""

from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from pipeline.analyses.probing.settings import AUTO_PENALTIES, AdamSettings
from pipeline.stats.splitting.folds import fitted_rows, inner_folds
from pipeline.stats.splitting.splits import Splits

# The factors by which logits may be multiplied to calibrate them.
_SCALES = (2 ** np.arange(-6, 4.5, 0.5)).tolist()


class _Trial(NamedTuple):
    """How one penalty did on the held-out rows, with its logits at their best scale."""

    loss: float
    penalty: float
    scale: float
    logits: NDArray


def standardised(layer: NDArray, rows: Splits[NDArray]) -> NDArray:
    """Scales each feature by its mean and deviation over the rows that a probe is fitted to."""
    return np.asarray(StandardScaler().fit(layer[fitted_rows(rows)]).transform(layer))


def _inner_splits(
    labels: NDArray, rows: Splits[NDArray], groups: NDArray | None
) -> list[tuple[NDArray, NDArray]]:
    """Gives the training and held-out rows on which Layerscope would choose the penalty."""
    if groups is None:
        groups = np.arange(len(labels))
    folds = inner_folds(rows, groups, labels)
    if folds is None:
        return [(rows.train, rows.dev)]
    fitted = fitted_rows(rows)
    return [(fitted[folds != fold], fitted[folds == fold]) for fold in np.unique(folds)]


# On two cores, these small fits take over twice as long when BLAS has two threads.
@threadpool_limits.wrap(limits=1, user_api="blas")
def calibrated_logits(
    x: NDArray, labels: NDArray, rows: Splits[NDArray], groups: NDArray | None = None
) -> NDArray:
    """Fits logistic regression along a path of penalties, and gives the best one's logits.

    The path ends where Layerscope's does. The logits of dev's rows are from fits without them.
    `groups` numbers each row's group, which no fold divides. By default each row is its own.
    """
    fitted = fitted_rows(rows)
    splits = _inner_splits(labels, rows, groups)
    models = [LogisticRegression(max_iter=1000, warm_start=True) for _ in splits]
    held_out = np.concatenate([test for _, test in splits])
    gold = torch.from_numpy(labels[held_out])
    smoothing = 1 / (len(held_out) + 1)

    def fit_logits(model: Any, penalty: float, train: NDArray) -> NDArray:
        # With two classes scikit-learn has one weight vector where softmax has two.
        strength = (2 if labels.max() == 1 else 1) / (penalty * len(fitted))
        logits = model.set_params(C=strength).fit(x[train], labels[train]).decision_function(x)
        return np.column_stack([-logits, logits]) / 2 if logits.ndim == 1 else logits

    least_unscaled_loss = np.inf
    trials = []
    for penalty in AUTO_PENALTIES:
        logits = np.zeros((len(x), labels.max() + 1))
        for model, (train, test) in zip(models, splits, strict=True):
            logits[test] = fit_logits(model, penalty, train)[test]
        outputs = torch.from_numpy(logits[held_out])
        loss, scale = min(
            (cross_entropy(scale * outputs, gold, label_smoothing=smoothing).item(), scale)
            for scale in _SCALES
        )
        trials.append(_Trial(loss, penalty, scale, logits))
        unscaled_loss = cross_entropy(outputs, gold).item()
        least_unscaled_loss = min(least_unscaled_loss, unscaled_loss)
        if loss > min(trials).loss and unscaled_loss > 1.15 * least_unscaled_loss + 0.01:
            break
    best = min(trials)
    logits = fit_logits(models[0], best.penalty, fitted)
    logits[rows.dev] = best.logits[rows.dev]
    return np.asarray(best.scale * logits, x.dtype)


def scikit_learn(
    layer: NDArray, labels: NDArray, rows: Splits[NDArray], groups: NDArray | None = None
) -> float:
    """Gives the test accuracy of a linear probe that is fitted to convergence."""
    logits = calibrated_logits(standardised(layer, rows), labels, rows, groups)
    return accuracy(logits, labels, rows)


def accuracy(logits: NDArray, labels: NDArray, rows: Splits[NDArray]) -> float:
    """Gives the accuracy on the test rows."""
    return float(np.mean(logits[rows.test].argmax(1) == labels[rows.test]))


class _Probe(nn.Module):
    """A probe that holds its features, and is called with the numbers of rows.

    Without `linear` it is the paper's: a linear head, which with `mlp` has a residual block before
    it. With `linear`, a fixed probe's logits for every row, it is an MLP that adds to those.
    """

    def __init__(
        self, x: Tensor, classes: int, training: AdamSettings, mlp: bool, linear: Tensor | None
    ) -> None:
        super().__init__()
        width = x.shape[1]
        self.x = x
        self.linear = linear
        self.block = nn.Sequential()
        self.head = nn.Linear(width if linear is None else training.width, classes)
        if mlp:
            self.block += nn.Sequential(
                nn.Linear(width, training.width), nn.ReLU(), nn.Dropout(training.dropout)
            )
        if linear is not None:
            nn.init.zeros_(self.head.weight)
            nn.init.zeros_(self.head.bias)
        elif mlp:
            self.block.append(nn.Linear(training.width, width))

    def forward(self, rows: Tensor) -> Tensor:
        """Gives the logits of these rows."""
        features = self.x[rows]
        if self.linear is not None:
            return self.linear[rows] + self.head(self.block(features))
        if self.block:
            features = self.block(features) + features
        return self.head(features)


def _adam(model: _Probe, rate: float, penalty: float) -> torch.optim.Adam:
    """Makes the optimiser. As in Layerscope, a head that starts at zero learns faster."""
    head_rate = rate if model.linear is None else 3 * rate
    groups: list[dict[str, Any]] = [
        {"params": model.head.parameters(), "lr": head_rate},
        {"params": model.block.parameters()},
    ]
    return torch.optim.Adam(groups, rate, weight_decay=penalty)


def torch_loop(
    layer: NDArray,
    labels: NDArray,
    rows: Splits[NDArray],
    training: AdamSettings,
    mlp: bool,
    seed: int,
    linear: NDArray | None = None,
) -> float:
    """Trains a `_Probe` by Adam at each penalty, and gives the test accuracy of the best on dev."""
    y = torch.from_numpy(labels)
    train, dev, test = map(torch.from_numpy, rows)
    fixed = None if linear is None else torch.from_numpy(linear).float()
    new_probe = partial(_Probe, torch.from_numpy(layer), labels.max() + 1, training, mlp, fixed)
    epochs_a_check = int(training.check_every)
    smoothing = 0 if linear is None else 1 / (len(dev) + 1)

    @torch.no_grad()
    def dev_loss(model: _Probe) -> float:
        return cross_entropy(model.eval()(dev), y[dev], label_smoothing=smoothing).item()

    model = new_probe()
    # An MLP that adds to the linear probe must beat that probe, which it equals at its start.
    best_loss = np.inf if linear is None else dev_loss(model)
    best_weights = deepcopy(model.state_dict())
    for penalty in training.l2:
        torch.manual_seed(seed)
        model = new_probe()
        optimiser = _adam(model, training.rate, penalty)
        lowest = np.inf
        checks_without_gain = 0
        for _ in range(training.max_epochs // epochs_a_check):
            model.train()
            for _ in range(epochs_a_check):
                for batch in train[torch.randperm(len(train))].split(training.batch):
                    optimiser.zero_grad()
                    cross_entropy(model(batch), y[batch]).backward()
                    optimiser.step()
            loss = dev_loss(model)
            if loss < best_loss:
                best_loss = loss
                best_weights = deepcopy(model.state_dict())
            has_gained = loss < lowest - 1e-3 * loss - 1e-4
            checks_without_gain = 0 if has_gained else checks_without_gain + 1
            lowest = min(lowest, loss)
            if checks_without_gain == training.patience:
                break
    model.load_state_dict(best_weights)
    with torch.no_grad():
        return float((model.eval()(test).argmax(1) == y[test]).float().mean())
