"""Gold distances and depths, and one sentence's scores against them.

A tree is given by each word's head. Heads count from 1, with 0 for the root.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class TreeScore(NamedTuple):
    """How well one sentence's tree was predicted. The fields are columns of the results."""

    length: int
    spearman: float
    found: int
    total: int
    """How many gold edges, or roots, were predicted, of how many. Punctuation does not count."""
    predicted: list[int]
    """The root, or the two ends of each edge in turn."""


def tree_distances(heads: NDArray) -> NDArray:
    """Return the number of links between each two words, as (words, words)."""
    ancestors = _ancestors(heads)
    counts = ancestors.sum(1)
    # The path between two words has a link for each ancestor that they do not share.
    distances: NDArray = counts[:, None] + counts[None, :] - 2 * ancestors @ ancestors.T
    return distances


def tree_depths(heads: NDArray) -> NDArray:
    """Return the number of links between each word and the root, as (words,)."""
    depths: NDArray = _ancestors(heads).sum(1) - 1
    return depths


def _ancestors(heads: NDArray) -> NDArray:
    """Return a matrix (words, words) whose row i marks word i and every word above it."""
    ancestors = np.zeros((len(heads), len(heads)), np.float32)
    # All words climb together. Each drops out when it has reached the root.
    words = np.arange(len(heads))
    reached = words
    while len(words):
        ancestors[words, reached] = 1
        parents = heads[reached] - 1
        has_parent = parents >= 0
        words = words[has_parent]
        reached = parents[has_parent]
    return ancestors


def chain(length: int, distances: bool) -> NDArray:
    """Return the distances, or else the depths, if each word hangs on the one before it."""
    positions = np.arange(length, dtype=np.float32)
    return np.abs(positions[:, None] - positions) if distances else positions


def spanning_tree(distances: NDArray, words: NDArray) -> list[tuple[int, int]]:
    """Return the edges of the minimum spanning tree over `words`, by Prim's algorithm.

    SciPy's function would read a distance of zero as no edge.
    """
    between = distances[np.ix_(words, words)]
    positions = np.arange(len(words))
    is_outside = positions > 0
    nearest_inside = np.zeros(len(words), int)
    edges = []
    while is_outside.any():
        costs = np.where(is_outside, between[nearest_inside, positions], np.inf)
        added = int(costs.argmin())
        first, second = sorted((int(words[nearest_inside[added]]), int(words[added])))
        edges.append((first, second))
        is_outside[added] = False
        nearest_inside[between[added] < costs] = added
    return edges


def _spearman(predicted: NDArray, gold: NDArray) -> float:
    """Return Spearman's correlation, as a mean over rows. A constant prediction scores 0."""
    # Imported here, since scipy.stats takes a second to import and most runs have no tree.
    from scipy.stats import rankdata

    ranks = rankdata([predicted, gold], axis=-1)
    x = ranks[0] - ranks[0].mean(-1, keepdims=True)
    y = ranks[1] - ranks[1].mean(-1, keepdims=True)
    spread = np.sqrt((x * x).sum(-1) * (y * y).sum(-1))
    return float(np.mean((x * y).sum(-1) / np.where(spread > 0, spread, 1)))


def score_sentence(predicted: NDArray, gold: NDArray, punctuation: NDArray) -> TreeScore:
    """Score depths by their root, or distances by their minimum spanning tree.

    Args:
        predicted: Depths (words,) or distances (words, words).
        gold: Likewise.
        punctuation: Marks the words that take part in Spearman's correlation alone, as (words,).
    """
    words = np.flatnonzero(~punctuation)
    spearman = _spearman(predicted, gold)
    if gold.ndim == 1:
        if not len(words):
            return TreeScore(len(gold), spearman, found=0, total=0, predicted=[-1])
        root = int(words[predicted[words].argmin()])
        return TreeScore(len(gold), spearman, found=int(gold[root] == 0), total=1, predicted=[root])

    right_edges = 0
    ends: list[int] = []
    for edge in spanning_tree(predicted, words):
        ends += edge
        if gold[edge] == 1:
            right_edges += 1
    gold_edges = int((gold[np.ix_(words, words)] == 1).sum()) // 2
    return TreeScore(len(gold), spearman, found=right_edges, total=gold_edges, predicted=ends)
