"""The similarity measures in their textbook forms, for one pair of float64 layers."""

import numpy as np
from numpy.typing import NDArray


def rsa(x: NDArray, y: NDArray) -> float:
    a, b = x @ x.T, y @ y.T
    for gram in (a, b):
        gram -= gram.mean(1, keepdims=True)
    return float(np.mean(np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))))


def cka(x: NDArray, y: NDArray) -> float:
    a, b, n = x @ x.T, y @ y.T, len(x)
    for gram in (a, b):
        np.fill_diagonal(gram, 0)

    def hsic(k: NDArray, m: NDArray) -> float:
        p, q = k.sum(1), m.sum(1)
        return float(np.vdot(k, m) + p.sum() * q.sum() / (n - 1) / (n - 2) - 2 * p @ q / (n - 2))

    return hsic(a, b) / np.sqrt(hsic(a, a) * hsic(b, b))


def _basis(x: NDArray, variance: float) -> NDArray:
    u, s, _ = np.linalg.svd(x - x.mean(0), full_matrices=False)
    return np.asarray(u[:, : np.searchsorted(np.cumsum(s**2) / np.sum(s**2), variance) + 1])


def svcca(x: NDArray, y: NDArray) -> float:
    return float(np.linalg.svdvals(_basis(x, 0.99).T @ _basis(y, 0.99)).mean())


def pwcca(x: NDArray, y: NDArray) -> float:
    """Weighted by `x`. The other direction would reuse the decompositions, so it is not timed."""
    basis = _basis(x, 1 - 1e-12)
    u, correlations, _ = np.linalg.svd(basis.T @ _basis(y, 1 - 1e-12), full_matrices=False)
    weights = np.abs(u.T @ (basis.T @ (x - x.mean(0)))).sum(1)
    return float(weights @ correlations / weights.sum())


MEASURES = {"rsa": rsa, "svcca": svcca, "pwcca": pwcca, "cka": cka}
