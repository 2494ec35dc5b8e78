"""A grid of 12 layers × 5 seeds on planted vectors of width 768."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.measure import Row, race, require_same
from benchmarks.usual.probes import scikit_learn, torch_loop
from pipeline.analyses.probing.compute.kind import chosen_kinds
from pipeline.analyses.probing.compute.runner import TaskRunner
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.probing.stored import EXACT
from pipeline.stats.splitting.splits import Splits
from pipeline.vectors.source import Vectors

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
    vectors, classes = Vectors.of(features), list(map(str, range(CLASSES)))

    def ours(settings: ProbeSettings) -> NDArray:
        # Not the exact probe that a study adds under the paper's protocol, which has its own row.
        kinds = [kind for kind in chosen_kinds(settings) if kind.key != EXACT]
        runner = TaskRunner(vectors, {"task": labels}, classes, settings, CPU, kinds=kinds)
        result = runner.run([ROWS])
        fit = result.tested["mlp" if settings.mlp else "linear", "task"]
        return np.asarray((fit.predicted == labels[ROWS.test]).mean((1, 2)))

    def loop(settings: ProbeSettings) -> NDArray:
        scores = [
            [torch_loop(x, labels, ROWS, settings.adam, settings.mlp, s) for s in settings.seeds]
            for x in features
        ]
        return np.asarray(np.mean(scores, 1))

    # With `mlp`, Layerscope's time includes the linear probes that it trains as well.
    for name, mlp, epochs, target in (("Linear", False, 10, 10), ("MLP", True, 1, 1.5)):
        apart, shared = (_paper(mlp, epochs, shared) for shared in (False, True))
        (expected, theirs), *sides = race(
            partial(loop, apart), partial(ours, apart), partial(ours, shared)
        )
        for option, (found, seconds) in zip(("", ", `shared_batches`"), sides, strict=True):
            # The sides draw their own starts and batches, so single layers differ by chance.
            require_same(name, np.abs(found - expected).mean(), 0.02)
            work = f"{name} probes, {50 * epochs} steps of 64{option}"
            yield Row(work, "a torch loop a probe", seconds, theirs, target)

    (found, seconds), (expected, theirs) = race(
        partial(ours, ProbeSettings()), lambda: [scikit_learn(x, labels, ROWS) for x in features]
    )
    require_same("scikit-learn", np.abs(found - expected).max(), 0.01)
    yield Row("Linear probes to convergence", "scikit-learn, warm-started", seconds, theirs, 3)


def _paper(mlp: bool, epochs: int, shared: bool) -> ProbeSettings:
    """One look at dev, at the end, so that every probe takes the same steps."""
    training = {"max_epochs": epochs, "check_every": epochs, "rate": 1e-3, "shared_batches": shared}
    return ProbeSettings.parse(
        {"protocol": "paper", "seeds": SEEDS, "mlp": mlp, "training": training}
    )
