"""A sample of each task's examples on two principal components, layer by layer."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import blas, eigh

from pipeline.analyses.probing.projection.stored import MAX_POINTS
from pipeline.tasks.stored import LABELS
from pipeline.vectors.dump import Dump

_FEWEST_POINTS = 3


def two_components(vectors: NDArray) -> tuple[NDArray, NDArray]:
    """From (rows, width): the scores (rows, 2), and each component's share of the variance.

    Neurons are z-scored, or a few loud ones would be the components.
    """
    x = vectors.compress(np.ptp(vectors, axis=0) > 0, axis=1)
    if not x.size:
        return np.zeros((len(x), 2)), np.zeros(2)
    x = x - x.mean(0, dtype=float)
    x = (x / np.sqrt(np.square(x).mean(0))).astype(np.float32)
    # By scipy's BLAS, as the solver is: the threads of numpy's would compete with it.
    gram = blas.ssyrk(1, x.T, trans=True, lower=True)
    values, directions = eigh(gram, subset_by_index=[len(x) - 2, len(x) - 1])
    values = np.maximum(values[::-1], 0)
    return directions[:, ::-1] * np.sqrt(values), values / x.size


def project(dump: Dump, labels: Path) -> Iterator[pd.DataFrame]:
    """A table a task and layer, under the model's first pooling and site."""
    view = dump.manifest.views(dump.manifest.probe_poolings)[0]
    for task in LABELS.read(labels).tasks:
        if task.kind not in ("classification", "regression"):
            continue
        table, vectors = dump.examples(labels, task, view)
        if len(table) < _FEWEST_POINTS:
            continue
        # Nothing is fitted to the labels, so every split may be shown.
        sample = table.sample(min(len(table), MAX_POINTS), random_state=0)
        before = np.ones((len(sample), 2)) * np.arange(len(sample))[:, None]
        for layer in vectors.layers:
            points, shares = two_components(vectors.read(layer, sample.index.to_numpy()))
            # A component's sign is arbitrary, and a flip would look like a change.
            before = points = points * np.where((points * before).sum(0) < 0, -1, 1)
            yield pd.DataFrame(
                {
                    "task": task.name,
                    "layer": layer,
                    "example": sample.index,
                    "label": sample["label"].to_numpy(),
                    "first": points[:, 0].astype(np.float32),
                    "second": points[:, 1].astype(np.float32),
                    "first_share": shares[0],
                    "second_share": shares[1],
                }
            )
