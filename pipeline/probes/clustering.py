"""Clustering test vectors with and without the MLP (Zhou et al. 2024, Table 3)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score


def kmeans_nmi(vectors: NDArray, labels: NDArray, seeds: Sequence[int]) -> float:
    """NMI between the labels and as many k-means clusters, averaged over seeds."""
    clusters = len(np.unique(labels))
    found = (KMeans(clusters, n_init=3, random_state=seed).fit_predict(vectors) for seed in seeds)
    return float(np.mean([normalized_mutual_info_score(labels, assigned) for assigned in found]))
