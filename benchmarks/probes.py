"""A grid of 12 layers × 5 seeds on planted vectors of width 768."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler
from torch import nn

from benchmarks.measure import Row, require_same, timed
from pipeline.probes.adam import batch_orders
from pipeline.probes.data import Splits, Targets
from pipeline.probes.runner import LayerSource, _Stack, run_task
from pipeline.probes.settings import ProbeSettings

LAYERS, WIDTH, CLASSES, SEEDS = 12, 768, 6, 5
ROWS = Splits(np.arange(3200), np.arange(3200, 3600), np.arange(3600, 4600))
CPU = torch.device("cpu")


def planted() -> tuple[NDArray, NDArray]:
    """Features are correlated, with variances that fall off as in a language model's layers."""
    random = np.random.default_rng(0)
    labels = random.integers(CLASSES, size=4600)
    spread = np.arange(1, WIDTH + 1) ** -0.5
    mixing = np.linalg.qr(random.normal(size=(WIDTH, WIDTH)))[0] * spread[:, None] * 10
    signal = random.normal(size=(CLASSES, WIDTH))[labels]
    layers = [
        (0.01 * (4 + n) * signal + random.normal(size=signal.shape)) @ mixing for n in range(LAYERS)
    ]
    return np.stack(layers).astype(np.float32), labels


def rows() -> Iterator[Row]:
    features, labels = planted()
    source = LayerSource(lambda layer, chosen: features[layer, chosen], LAYERS, WIDTH)

    def ours(settings: ProbeSettings, mlp: bool) -> NDArray:
        targets = Targets(Splits(*(torch.from_numpy(labels[part]) for part in ROWS)), CLASSES)
        fit = _Stack(source, range(LAYERS), ROWS, settings, CPU).fit(targets, mlp)
        return np.asarray((fit.predicted == labels[ROWS.test]).mean((1, 2)))

    def paper(**training: object) -> ProbeSettings:
        chosen = {"max_epochs": 2, "check_every": 2, "rate": 1e-3} | training
        return ProbeSettings.parse({"protocol": "paper", "seeds": SEEDS, "training": chosen})

    ours(paper(max_epochs=1), False)
    for name, mlp, target in (("Linear", False, 10), ("MLP", True, 1.5)):
        epochs = 1 if mlp else 4
        settings = paper(max_epochs=epochs, check_every=epochs)
        expected, theirs = timed(partial(_torch_loop, features, labels, settings, mlp))
        for shared in (False, True):
            settings = paper(max_epochs=epochs, check_every=epochs, shared_batches=shared)
            found, seconds = timed(partial(ours, settings, mlp))
            require_same(name, np.abs(found - expected).max(), 0.03)
            work = f"{name} probes, {50 * epochs} steps of 64{', `shared_batches`' * shared}"
            yield Row(work, "a torch loop a probe", seconds, theirs, target)

    result, seconds = timed(
        lambda: run_task(source, {"task": labels}, CLASSES, [ROWS], ProbeSettings(), CPU)
    )
    found = (result.fits["linear", "task"].predicted == labels[ROWS.test]).mean((1, 2))
    expected, theirs = timed(lambda: np.array([_scikit_learn(layer, labels) for layer in features]))
    require_same("scikit-learn", np.abs(found - expected).max(), 0.01)
    yield Row(
        "Linear probes to convergence, 6 penalties",
        "scikit-learn, warm-started",
        seconds,
        theirs,
        3,
    )


def _torch_loop(features: NDArray, labels: NDArray, settings: ProbeSettings, mlp: bool) -> NDArray:
    training, y = settings.adam, torch.from_numpy(labels)
    accuracy = np.zeros((LAYERS, SEEDS))
    for layer, seed in product(range(LAYERS), range(SEEDS)):
        torch.manual_seed(seed)
        x, model = torch.from_numpy(features[layer]), _Probe(mlp)
        optimiser = torch.optim.Adam(model.parameters(), lr=training.rate)
        for (batch,) in batch_orders(len(ROWS.train), [seed], training):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
            optimiser.step()
        with torch.no_grad():
            model.eval()(x[ROWS.dev])
            accuracy[layer, seed] = (model(x[ROWS.test]).argmax(1) == y[ROWS.test]).float().mean()
    return np.asarray(accuracy.mean(1))


class _Probe(nn.Module):
    def __init__(self, mlp: bool) -> None:
        super().__init__()
        self.head = nn.Linear(WIDTH, CLASSES)
        self.block = (
            nn.Sequential(nn.Linear(WIDTH, 768), nn.ReLU(), nn.Dropout(0.5), nn.Linear(768, WIDTH))
            if mlp
            else None
        )

    def forward(self, h: torch.Tensor) -> torch.Tensor:
        return self.head(h if self.block is None else self.block(h) + h)


def _scikit_learn(layer: NDArray, labels: NDArray) -> float:
    """Once a layer, as seeds do not matter, and leaving the path as early as Layerscope does."""
    x = StandardScaler().fit(layer[ROWS.train]).transform(layer)
    model, best = LogisticRegression(max_iter=1000, warm_start=True), (np.inf, 0.0)
    for penalty in ProbeSettings().l2:
        model.set_params(C=1 / (penalty * len(ROWS.train))).fit(x[ROWS.train], labels[ROWS.train])
        loss = log_loss(labels[ROWS.dev], model.predict_proba(x[ROWS.dev]))
        best = min(best, (loss, model.score(x[ROWS.test], labels[ROWS.test])))
        if loss > 1.15 * best[0] + 0.01:
            break
    return best[1]
