"""One probe at a time, with Layerscope's objective and stopping rules. Each gives test accuracy."""

from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from pipeline.analyses.probing.settings import AUTO_PENALTIES, AdamSettings
from pipeline.stats.splitting.folds import fitted_rows, inner_folds
from pipeline.stats.splitting.splits import Splits

_MULTIPLES = (2 ** np.arange(-6, 4.5, 0.5)).tolist()


def standardised(layer: NDArray, rows: Splits[NDArray]) -> NDArray:
    return np.asarray(StandardScaler().fit(layer[fitted_rows(rows)]).transform(layer))


def calibrated_logits(x: NDArray, labels: NDArray, rows: Splits[NDArray]) -> NDArray:
    """For every row; dev's are from fits without them. The path ends where Layerscope's does."""
    fitted = fitted_rows(rows)
    folds = inner_folds(rows, np.arange(len(labels)), labels)
    divisions = [(rows.train, rows.dev)]
    if folds is not None:
        divisions = [(fitted[folds != fold], fitted[folds == fold]) for fold in np.unique(folds)]
    models = [LogisticRegression(max_iter=1000, warm_start=True) for _ in divisions]
    held_out = np.concatenate([held for _, held in divisions])
    gold, smoothing = torch.from_numpy(labels[held_out]), 1 / (len(held_out) + 1)

    def logits_of(model: Any, penalty: float, train: NDArray) -> NDArray:
        # With two classes scikit-learn has one weight vector where softmax has two.
        strength = (2 if labels.max() == 1 else 1) / (penalty * len(fitted))
        logits = model.set_params(C=strength).fit(x[train], labels[train]).decision_function(x)
        return np.column_stack([-logits, logits]) / 2 if logits.ndim == 1 else logits

    least_unscaled, tried = np.inf, []
    for penalty in AUTO_PENALTIES:
        logits = np.zeros((len(x), labels.max() + 1))
        for model, (train, held) in zip(models, divisions, strict=True):
            logits[held] = logits_of(model, penalty, train)[held]
        outputs = torch.from_numpy(logits[held_out])
        loss, multiple = min(
            (cross_entropy(t * outputs, gold, label_smoothing=smoothing).item(), t)
            for t in _MULTIPLES
        )
        tried.append((loss, penalty, multiple, logits))
        unscaled = cross_entropy(outputs, gold).item()
        least_unscaled = min(least_unscaled, unscaled)
        if loss > min(tried)[0] and unscaled > 1.15 * least_unscaled + 0.01:
            break
    _, penalty, multiple, held_logits = min(tried)
    logits = logits_of(models[0], penalty, fitted)
    logits[rows.dev] = held_logits[rows.dev]
    return np.asarray(multiple * logits, x.dtype)


def scikit_learn(layer: NDArray, labels: NDArray, rows: Splits[NDArray]) -> float:
    logits = calibrated_logits(standardised(layer, rows), labels, rows)
    return accuracy(logits, labels, rows)


def accuracy(logits: NDArray, labels: NDArray, rows: Splits[NDArray]) -> float:
    return float(np.mean(logits[rows.test].argmax(1) == labels[rows.test]))


class _Probe(nn.Module):
    """With `linear`, a fixed probe's logits for every row, it is an MLP that adds to them."""

    def __init__(
        self, x: Tensor, classes: int, training: AdamSettings, mlp: bool, linear: Tensor | None
    ) -> None:
        super().__init__()
        width, self.x, self.linear, self.block = x.shape[1], x, linear, nn.Sequential()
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
        h = self.x[rows]
        if self.linear is not None:
            return self.linear[rows] + self.head(self.block(h))
        return self.head(self.block(h) + h if self.block else h)


def torch_loop(
    layer: NDArray,
    labels: NDArray,
    rows: Splits[NDArray],
    training: AdamSettings,
    mlp: bool,
    seed: int,
    linear: NDArray | None = None,
) -> float:
    y, (train, dev, test) = torch.from_numpy(labels), map(torch.from_numpy, rows)
    fixed = None if linear is None else torch.from_numpy(linear).float()
    make = partial(_Probe, torch.from_numpy(layer), labels.max() + 1, training, mlp, fixed)
    every, smoothing = int(training.check_every), 0 if linear is None else 1 / (len(dev) + 1)

    @torch.no_grad()
    def dev_loss(model: _Probe) -> float:
        return cross_entropy(model.eval()(dev), y[dev], label_smoothing=smoothing).item()

    model = make()
    best = (np.inf if linear is None else dev_loss(model), deepcopy(model.state_dict()))
    for penalty in training.l2:
        torch.manual_seed(seed)
        model = make()
        head = {
            "params": model.head.parameters(),
            "lr": training.rate * (1 if linear is None else 3),
        }
        groups: list[dict[str, Any]] = [head, {"params": model.block.parameters()}]
        optimiser = torch.optim.Adam(groups, training.rate, weight_decay=penalty)
        lowest, waited = np.inf, 0
        for _ in range(training.max_epochs // every):
            model.train()
            for _ in range(every):
                for batch in train[torch.randperm(len(train))].split(training.batch):
                    optimiser.zero_grad()
                    cross_entropy(model(batch), y[batch]).backward()
                    optimiser.step()
            if (loss := dev_loss(model)) < best[0]:
                best = (loss, deepcopy(model.state_dict()))
            waited = 0 if loss < lowest - 1e-3 * loss - 1e-4 else waited + 1
            lowest = min(lowest, loss)
            if waited == training.patience:
                break
    model.load_state_dict(best[1])
    with torch.no_grad():
        return float((model.eval()(test).argmax(1) == y[test]).float().mean())
