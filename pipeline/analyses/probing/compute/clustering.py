"""Clustering test vectors with and without the MLP (Zhou et al. 2024, Table 3)."""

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
    """Each (examples, width) in the model's units, so an MLP of zeros gives the plain vectors."""

    without_mlp: NDArray
    with_mlp: NDArray
    untrained_mlp: NDArray

    @classmethod
    @torch.no_grad()
    def of(cls, probe: Probe, vectors: NDArray) -> Self:
        """Through the first seed's MLP, for a probe of one layer."""
        x, settings = probe.standardised(vectors[None]), probe.header.settings
        shape = (1, x.shape[2], probe.tensors["head"].shape[2])
        untrained = initial_weights(shape, settings.seeds, settings.adam, True, x.device)
        changed = [
            x + ProbeStack(weights, settings.adam).residual(x[:, None])[:, 0]
            for weights in (probe.tensors, untrained)
        ]
        return cls(*((view * probe.spread + probe.mean)[0].numpy() for view in (x, *changed)))

    def save(self, path: Path) -> None:
        np.save(path, np.stack(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(*np.load(path))

    def nmi(self, labels: NDArray, seeds: Sequence[int]) -> Nmi:
        plain, adjusted = zip(*(kmeans_nmi(view, labels, seeds) for view in self), strict=True)
        return Nmi(*plain, *adjusted)


def task_identity_nmi(tasks: Sequence[Views], seeds: Sequence[int]) -> Nmi:
    """The table's second reading: several tasks' vectors, against which task each came from."""
    identity = np.repeat(range(len(tasks)), [len(views.with_mlp) for views in tasks])
    return Views(*map(np.concatenate, zip(*tasks, strict=True))).nmi(identity, seeds)


def kmeans_nmi(vectors: NDArray, labels: NDArray, seeds: Sequence[int]) -> list[float]:
    """NMI and its adjusted form, between the labels and as many k-means clusters, over seeds."""
    # Here, since scikit-learn takes a second to import and most runs cluster nothing.
    from sklearn.cluster import KMeans
    from sklearn.metrics import adjusted_mutual_info_score, normalized_mutual_info_score

    clusters = len(np.unique(labels))
    found = [KMeans(clusters, n_init=3, random_state=seed).fit_predict(vectors) for seed in seeds]
    return [
        float(np.mean([score(labels, assigned) for assigned in found]))
        for score in (normalized_mutual_info_score, adjusted_mutual_info_score)
    ]
