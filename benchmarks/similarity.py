"""13 layers of 5,000 × 768. Pair-by-pair baselines run four pairs, scaled to all 78."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import torch
from cca_zoo.linear import CCA
from ckatorch import cka_base
from numpy.typing import NDArray
from sklearn.decomposition import PCA

from benchmarks.measure import Row, race, require_same, timed
from benchmarks.usual.measures import MEASURES
from pipeline import api

LAYERS = 13
SAMPLED_PAIRS = ((2, 3), (1, 11), (8, 5), (12, 7))
_Measures = Mapping[str, Callable[[NDArray, NDArray], float]]
# By measure and the two layers.
_Cells = dict[tuple[str, int, int], float]


def rows() -> Iterator[Row]:
    """Compares layers that drift apart by a random walk, as a model's do."""
    random = np.random.default_rng(0)
    walk = random.normal(size=(LAYERS, 5000, 768)).cumsum(0) * np.arange(1, 769) ** -0.5 + 0.1
    layers = walk.astype(np.float32)
    yield _compare("Four measures", "the textbook forms", layers, MEASURES)
    yield _compare("CKA", "ckatorch", layers, {"cka": _ckatorch})
    yield _compare("SVCCA", "scikit-learn's PCA and cca-zoo", layers, {"svcca": _cca_zoo})


def _compare(work: str, against: str, layers: NDArray, measures: _Measures) -> Row:
    """Times Layerscope's whole grid against these measures, taken a pair at a time."""

    def grid() -> _Cells:
        table = api.similarity(layers, measures=list(measures))
        return dict(table.set_index(["measure", "layer_a", "layer_b"])["value"])

    (ours,) = race(grid)
    their_seconds = pair_by_pair(layers, measures, ours.answer, 1e-5)
    return Row(f"{work}, 13 × 13 layers", against, ours.seconds, their_seconds, 10)


def pair_by_pair(layers: NDArray, measures: _Measures, expected: _Cells, tolerance: float) -> float:
    """Estimates the seconds for all pairs from the sampled ones, which must match `expected`."""
    total = 0.0
    for name, measure in measures.items():
        for layer_a, layer_b in SAMPLED_PAIRS:
            value, seconds = timed(partial(measure, *layers[[layer_a, layer_b]].astype(float)))
            require_same(name, abs(value - expected[name, layer_a, layer_b]), tolerance)
            total += seconds
    return total / len(SAMPLED_PAIRS) * LAYERS * (LAYERS - 1) / 2


def _ckatorch(x: NDArray, y: NDArray) -> float:
    """Gives the unbiased linear CKA."""
    return float(cka_base(torch.from_numpy(x), torch.from_numpy(y), unbiased=True))


def _cca_zoo(x: NDArray, y: NDArray) -> float:
    """Gives SVCCA: the mean canonical correlation of the components with 99% of the variance."""
    views = [PCA(0.99).fit_transform(view) for view in (x, y)]
    a, b = CCA(min(view.shape[1] for view in views)).fit_transform(views)
    return float(np.mean((a * b).mean(0) / (a.std(0) * b.std(0))))
