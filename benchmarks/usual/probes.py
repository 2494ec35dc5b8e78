"""One probe at a time, with Layerscope's objective and stopping rules. Each gives test accuracy."""

from copy import deepcopy

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.nn.functional import cross_entropy

from pipeline.evaluation.splits import Splits
from pipeline.probes.settings import AdamSettings, ProbeSettings


def standardised(layer: NDArray, rows: Splits[NDArray]) -> NDArray:
    return np.asarray(StandardScaler().fit(layer[rows.train]).transform(layer))


def scikit_learn(layer: NDArray, labels: NDArray, rows: Splits[NDArray]) -> float:
    """Once a layer, as seeds do not matter, and leaving the path as early as Layerscope does."""
    x = standardised(layer, rows)
    model, best = LogisticRegression(max_iter=1000, warm_start=True), (np.inf, 0.0)
    for penalty in ProbeSettings().l2:
        model.set_params(C=1 / (penalty * len(rows.train))).fit(x[rows.train], labels[rows.train])
        loss = log_loss(labels[rows.dev], model.predict_proba(x[rows.dev]), labels=model.classes_)
        best = min(best, (loss, model.score(x[rows.test], labels[rows.test])))
        if loss > 1.15 * best[0] + 0.01:
            break
    return best[1]


class _Probe(nn.Module):
    def __init__(self, width: int, classes: int, training: AdamSettings, mlp: bool) -> None:
        super().__init__()
        self.head, self.block = nn.Linear(width, classes), None
        if mlp:
            up, down = nn.Linear(width, training.width), nn.Linear(training.width, width)
            self.block = nn.Sequential(up, nn.ReLU(), nn.Dropout(training.dropout), down)

    def forward(self, h: torch.Tensor) -> torch.Tensor:
        return self.head(h if self.block is None else self.block(h) + h)


def torch_loop(
    layer: NDArray,
    labels: NDArray,
    rows: Splits[NDArray],
    training: AdamSettings,
    mlp: bool,
    seed: int,
) -> float:
    x, y = torch.from_numpy(layer), torch.from_numpy(labels)
    train, every = torch.from_numpy(rows.train), int(training.check_every)
    best = (np.inf, _Probe(x.shape[1], labels.max() + 1, training, mlp))
    for penalty in training.l2:
        torch.manual_seed(seed)
        model = _Probe(x.shape[1], labels.max() + 1, training, mlp)
        optimiser = torch.optim.Adam(model.parameters(), training.rate, weight_decay=penalty)
        lowest, waited = np.inf, 0
        for _ in range(training.max_epochs // every):
            model.train()
            for _ in range(every):
                for batch in train[torch.randperm(len(train))].split(training.batch):
                    optimiser.zero_grad()
                    cross_entropy(model(x[batch]), y[batch]).backward()
                    optimiser.step()
            with torch.no_grad():
                loss = cross_entropy(model.eval()(x[rows.dev]), y[rows.dev]).item()
            if loss < best[0]:
                best = (loss, deepcopy(model))
            waited = 0 if loss < lowest - 1e-3 * loss - 1e-4 else waited + 1
            lowest = min(lowest, loss)
            if waited == training.patience:
                break
    with torch.no_grad():
        return float((best[1](x[rows.test]).argmax(1) == y[rows.test]).float().mean())
