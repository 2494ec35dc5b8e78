"""Gold distances and depths, and one sentence's scores against them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class TreeScore(NamedTuple):
    length: int
    spearman: float
    found: int
    total: int
    """Edges, or roots, among the words that are not punctuation."""
    predicted: list[int]
    """The root, or the two ends of each edge in turn."""


def tree_distances(heads: NDArray) -> NDArray:
    """Links between each two words. Heads count from 1, with 0 for the root."""
    above = _ancestors(heads)
    sizes = above.sum(1)
    distances: NDArray = sizes[:, None] + sizes[None, :] - 2 * above @ above.T
    return distances


def tree_depths(heads: NDArray) -> NDArray:
    depths: NDArray = _ancestors(heads).sum(1) - 1
    return depths


def _ancestors(heads: NDArray) -> NDArray:
    """Row i marks word i and every word above it."""
    above = np.zeros((len(heads), len(heads)), np.float32)
    words = current = np.arange(len(heads))
    while len(words):
        above[words, current] = 1
        parents = heads[current] - 1
        words, current = words[parents >= 0], parents[parents >= 0]
    return above


def chain(length: int, distances: bool) -> NDArray:
    """The baseline that hangs each word on the one before it."""
    positions = np.arange(length, dtype=np.float32)
    return np.abs(positions[:, None] - positions) if distances else positions


def spanning_tree(distances: NDArray, words: NDArray) -> list[tuple[int, int]]:
    """The minimum spanning tree over `words`, by Prim. scipy's would read a zero as no edge."""
    between = distances[np.ix_(words, words)]
    outside = np.arange(len(words)) > 0
    nearest = np.zeros(len(words), int)
    edges = []
    while outside.any():
        costs = np.where(outside, between[nearest, np.arange(len(words))], np.inf)
        new = int(costs.argmin())
        first, second = sorted((int(words[nearest[new]]), int(words[new])))
        edges.append((first, second))
        outside[new] = False
        nearest[between[new] < costs] = new
    return edges


def _spearman(predicted: NDArray, gold: NDArray) -> float:
    """The mean over rows. A constant prediction scores 0."""
    # Here, since scipy.stats takes a second to import and most runs have no tree.
    from scipy.stats import rankdata

    a, b = (ranks - ranks.mean(-1, keepdims=True) for ranks in rankdata([predicted, gold], axis=-1))
    spread = np.sqrt((a * a).sum(-1) * (b * b).sum(-1))
    return float(np.mean((a * b).sum(-1) / np.where(spread > 0, spread, 1)))


def score_sentence(predicted: NDArray, gold: NDArray, punctuation: NDArray) -> TreeScore:
    words, spearman = np.flatnonzero(~punctuation), _spearman(predicted, gold)
    if gold.ndim == 1:
        root = int(words[predicted[words].argmin()]) if len(words) else -1
        found = int(root >= 0 and gold[root] == 0)
        return TreeScore(len(gold), spearman, found, int(root >= 0), [root])
    edges = spanning_tree(predicted, words)
    found = sum(int(gold[edge] == 1) for edge in edges)
    total = int((gold[np.ix_(words, words)] == 1).sum()) // 2
    return TreeScore(len(gold), spearman, found, total, [word for edge in edges for word in edge])
