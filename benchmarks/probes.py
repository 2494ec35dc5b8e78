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

LAYERS = 12
WIDTH = 768
CLASSES = 6
SEEDS = 5
ROWS = Splits(np.arange(3200), np.arange(3200, 3600), np.arange(3600, 4600))
CPU = torch.device("cpu")


def planted() -> tuple[NDArray, NDArray]:
    """Draws vectors, as (layers, examples, width), and the labels that they hold.

    The features are correlated, with variances that fall off as in a language model's layers.
    """
    random = np.random.default_rng(0)
    labels = random.integers(CLASSES, size=4600)
    spread = np.arange(1, WIDTH + 1) ** -0.5
    mixing = np.linalg.qr(random.normal(size=(WIDTH, WIDTH)))[0] * spread[:, None] * 10
    signal = random.normal(size=(CLASSES, WIDTH))[labels]
    layers = []
    for layer in range(LAYERS):
        strength = 0.01 * (4 + layer)
        layers.append((strength * signal + random.normal(size=signal.shape)) @ mixing)
    return np.stack(layers).astype(np.float32), labels


def rows() -> Iterator[Row]:
    """Compares probes that Adam trains with a torch loop, and converged ones with scikit-learn."""
    features, labels = planted()
    layerscope = partial(_layerscope, Vectors.from_array(features), labels)

    # With `mlp`, Layerscope's time includes the linear probes that it trains as well.
    for name, mlp, epochs, target in (("Linear", False, 10, 10), ("MLP", True, 1, 1.5)):
        separate = _paper_settings(mlp, epochs, shared_batches=False)
        shared = _paper_settings(mlp, epochs, shared_batches=True)
        theirs, *our_sides = race(
            partial(_one_at_a_time, features, labels, separate),
            partial(layerscope, separate),
            partial(layerscope, shared),
        )
        for option, ours in zip(("", ", `shared_batches`"), our_sides, strict=True):
            # The sides draw their own starts and batches, so single layers differ by chance.
            require_same(name, np.abs(ours.answer - theirs.answer).mean(), 0.02)
            work = f"{name} probes, {50 * epochs} steps of 64{option}"
            yield Row(work, "a torch loop a probe", ours.seconds, theirs.seconds, target)

    ours, theirs = race(
        partial(layerscope, ProbeSettings()),
        lambda: [scikit_learn(layer, labels, ROWS) for layer in features],
    )
    require_same("scikit-learn", np.abs(ours.answer - theirs.answer).max(), 0.01)
    against = "scikit-learn, warm-started"
    yield Row("Linear probes to convergence", against, ours.seconds, theirs.seconds, 3)


def _layerscope(vectors: Vectors, labels: NDArray, settings: ProbeSettings) -> NDArray:
    """Gives each layer's test accuracy, as a mean over the seeds."""
    # The exact probe, which a study adds under the paper's protocol, has a row of its own.
    kinds = [kind for kind in chosen_kinds(settings) if kind.key != EXACT]
    classes = [str(label) for label in range(CLASSES)]
    runner = TaskRunner(vectors, {"task": labels}, classes, settings, CPU, kinds=kinds)
    fit = runner.run([ROWS]).tested["mlp" if settings.mlp else "linear", "task"]
    return np.asarray((fit.predicted == labels[ROWS.test]).mean((1, 2)))


def _one_at_a_time(features: NDArray, labels: NDArray, settings: ProbeSettings) -> NDArray:
    """Gives the same accuracies from a torch loop for each layer and seed."""
    means = []
    for layer in features:
        train = partial(torch_loop, layer, labels, ROWS, settings.adam, settings.mlp)
        means.append(np.mean([train(seed) for seed in settings.seeds]))
    return np.array(means)


def _paper_settings(mlp: bool, epochs: int, shared_batches: bool) -> ProbeSettings:
    """Looks at dev only once, at the end, so that every probe takes the same steps."""
    training = {
        "max_epochs": epochs,
        "check_every": epochs,
        "rate": 1e-3,
        "shared_batches": shared_batches,
    }
    return ProbeSettings.parse(
        {"protocol": "paper", "seeds": SEEDS, "mlp": mlp, "training": training}
    )
