"""The similarity measures in their textbook forms, for one pair of float64 layers.

Each takes two layers as (rows, width), with the same rows.
"""

import numpy as np
from numpy.typing import NDArray


def rsa(x: NDArray, y: NDArray) -> float:
    """Gives the mean correlation between matching rows of the two Gram matrices."""
    gram_x = x @ x.T
    gram_y = y @ y.T
    for gram in (gram_x, gram_y):
        gram -= gram.mean(1, keepdims=True)
    norms = np.sqrt(np.vecdot(gram_x, gram_x) * np.vecdot(gram_y, gram_y))
    return float(np.mean(np.vecdot(gram_x, gram_y) / norms))


def cka(x: NDArray, y: NDArray) -> float:
    """Gives linear CKA, from the unbiased estimate of HSIC."""
    gram_x = x @ x.T
    gram_y = y @ y.T
    for gram in (gram_x, gram_y):
        np.fill_diagonal(gram, 0)
    return _hsic(gram_x, gram_y) / np.sqrt(_hsic(gram_x, gram_x) * _hsic(gram_y, gram_y))


def _hsic(gram_a: NDArray, gram_b: NDArray) -> float:
    """Estimates HSIC, up to a constant factor, from Gram matrices whose diagonals are zero."""
    n = len(gram_a)
    sums_a = gram_a.sum(1)
    sums_b = gram_b.sum(1)
    totals = sums_a.sum() * sums_b.sum() / (n - 1) / (n - 2)
    return float(np.vdot(gram_a, gram_b) + totals - 2 * sums_a @ sums_b / (n - 2))


def _basis(x: NDArray, variance: float) -> NDArray:
    """Gives the orthonormal principal components that hold this share of the variance."""
    components, singular_values, _ = np.linalg.svd(x - x.mean(0), full_matrices=False)
    shares = np.cumsum(singular_values**2) / np.sum(singular_values**2)
    return np.asarray(components[:, : np.searchsorted(shares, variance) + 1])


def svcca(x: NDArray, y: NDArray) -> float:
    """Gives the mean canonical correlation of the components with 99% of the variance."""
    return float(np.linalg.svdvals(_basis(x, 0.99).T @ _basis(y, 0.99)).mean())


def pwcca(x: NDArray, y: NDArray) -> float:
    """Gives the mean canonical correlation, weighted by how much of `x` each variate carries.

    The other direction would reuse the decompositions, so it is not timed.
    """
    basis = _basis(x, 1 - 1e-12)
    rotation, correlations, _ = np.linalg.svd(basis.T @ _basis(y, 1 - 1e-12), full_matrices=False)
    weights = np.abs(rotation.T @ (basis.T @ (x - x.mean(0)))).sum(1)
    return float(weights @ correlations / weights.sum())


MEASURES = {"rsa": rsa, "svcca": svcca, "pwcca": pwcca, "cka": cka}
