"""Clustering test vectors with and without the MLP (Zhou et al. 2024, Table 3).

k-means finds as many clusters as there are classes. Normalised mutual information (NMI) says how
well they match the labels. An untrained MLP shows what any change of that form would do.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.compute.network import ProbeStack, initial_weights
from pipeline.analyses.probing.stored import Nmi


class Views(NamedTuple):
    """The same vectors three ways, each as (examples, width).

    They are in the model's units, so an MLP of zeros gives the plain vectors.
    """

    without_mlp: NDArray
    with_mlp: NDArray
    untrained_mlp: NDArray

    @classmethod
    @torch.no_grad()
    def of(cls, probe: Probe, vectors: NDArray) -> Self:
        """Pass vectors (examples, width) through the first seed's MLP of a probe of one layer."""
        x = probe.standardise(vectors[None])
        settings = probe.header.settings
        shape = (1, x.shape[2], probe.tensors["head"].shape[2])
        untrained = initial_weights(shape, settings.seeds, settings.adam, True, x.device)
        views = [x]
        for weights in (probe.tensors, untrained):
            residual = ProbeStack(weights, settings.adam).residual(x[:, None])
            views.append(x + residual[:, 0])
        return cls(*((view * probe.spread + probe.mean)[0].numpy() for view in views))

    def save(self, path: Path) -> None:
        """Write one .npy file."""
        np.save(path, np.stack(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read what `save` wrote."""
        return cls(*np.load(path))

    def nmi(self, labels: NDArray, seeds: Sequence[int]) -> Nmi:
        """Cluster each view, and compare its clusters with the labels."""
        without_mlp, with_mlp, untrained_mlp = (_kmeans_nmi(view, labels, seeds) for view in self)
        return Nmi(
            without_mlp=without_mlp.normalised,
            with_mlp=with_mlp.normalised,
            untrained_mlp=untrained_mlp.normalised,
            adjusted_without_mlp=without_mlp.adjusted,
            adjusted_with_mlp=with_mlp.adjusted,
            adjusted_untrained_mlp=untrained_mlp.adjusted,
        )


def task_identity_nmi(tasks: Sequence[Views], seeds: Sequence[int]) -> Nmi:
    """Cluster several tasks' vectors together, against which task each came from.

    This is the second way to read the paper's table.
    """
    task_numbers = np.repeat(range(len(tasks)), [len(views.with_mlp) for views in tasks])
    pooled = Views(*(np.concatenate(arrays) for arrays in zip(*tasks, strict=True)))
    return pooled.nmi(task_numbers, seeds)


class _MutualInformation(NamedTuple):
    """Between labels and clusters, as means over seeds."""

    normalised: float
    adjusted: float


def _kmeans_nmi(vectors: NDArray, labels: NDArray, seeds: Sequence[int]) -> _MutualInformation:
    """Compare the labels with as many k-means clusters, once for each seed."""
    # Imported here, since scikit-learn takes a second to import and most runs cluster nothing.
    from sklearn.cluster import KMeans
    from sklearn.metrics import adjusted_mutual_info_score, normalized_mutual_info_score

    cluster_count = len(np.unique(labels))
    normalised = []
    adjusted = []
    for seed in seeds:
        clusters = KMeans(cluster_count, n_init=3, random_state=seed).fit_predict(vectors)
        normalised.append(normalized_mutual_info_score(labels, clusters))
        adjusted.append(adjusted_mutual_info_score(labels, clusters))
    return _MutualInformation(float(np.mean(normalised)), float(np.mean(adjusted)))
