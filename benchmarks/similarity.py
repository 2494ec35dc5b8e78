"""13 layers of 5,000 × 768. Pair-by-pair baselines run two pairs, scaled to all 78."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from cca_zoo.linear import CCA
from ckatorch import cka_base
from numpy.typing import NDArray
from sklearn.decomposition import PCA

from benchmarks.measure import Row, require_same, timed
from pipeline.similarity.grid import MEASURES, similarity_grid
from tests import oracles

LAYERS = 13
SAMPLED = ((2, 3), (1, 11))
_Measure = Callable[[NDArray, NDArray], float]


def rows() -> Iterator[Row]:
    random = np.random.default_rng(0)
    walk = random.normal(size=(LAYERS, 5000, 768)).cumsum(0) * np.arange(1, 769) ** -0.5 + 0.1
    layers = list(walk.astype(np.float32))
    textbook = {name: getattr(oracles, name) for name in MEASURES}
    yield _compare("Four measures", "the textbook forms", layers, textbook, 10)
    yield _compare("CKA", "ckatorch", layers, {"cka": _ckatorch}, 10)
    yield _compare("SVCCA", "scikit-learn's PCA and cca-zoo", layers, {"svcca": _cca_zoo}, 10)


def _compare(
    work: str, against: str, layers: Sequence[NDArray], measures: dict[str, _Measure], target: float
) -> Row:
    grid = similarity_grid([layer.copy for layer in layers], list(measures), torch.device("cpu"))
    cells, ours = timed(lambda: {(c.measure, c.a, c.b): c.value for pair in grid for c in pair})
    theirs = 0.0
    for name, measure in measures.items():
        for a, b in [*SAMPLED, *(pair[::-1] for pair in SAMPLED if name == "pwcca")]:
            value, seconds = timed(
                partial(measure, layers[a].astype(float), layers[b].astype(float))
            )
            require_same(name, abs(value - (cells[name, a, b] or 0)), 1e-5)
            theirs += seconds / len(SAMPLED) * LAYERS * (LAYERS - 1) / 2
    return Row(f"{work}, 13 × 13 layers", against, ours, theirs, target)


def _ckatorch(x: NDArray, y: NDArray) -> float:
    return float(cka_base(torch.from_numpy(x), torch.from_numpy(y), unbiased=True))


def _cca_zoo(x: NDArray, y: NDArray) -> float:
    views = [PCA(0.99).fit_transform(view) for view in (x, y)]
    a, b = CCA(min(view.shape[1] for view in views)).fit_transform(views)
    return float(np.mean((a * b).mean(0) / (a.std(0) * b.std(0))))
