"""Projecting a sample of each task's examples on two principal components, layer by layer."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy.linalg import blas, eigh

from pipeline.analyses.probing.stored import MAX_POINTS, POINT_COLUMNS
from pipeline.store.folder import write_table
from pipeline.tasks.stored import LABELS
from pipeline.vectors.dump import Dump

_MIN_POINTS = 3


def two_components(vectors: NDArray) -> tuple[NDArray, NDArray]:
    """Projects vectors on their first two principal components.

    Each neuron is standardised first, or else a few with large values would be the components.
    The components come from the Gram matrix, as there are few rows and may be many neurons.

    Args:
        vectors: (rows, width).

    Returns:
        The coordinates, (rows, 2), and each component's share of the variance, (2,). Both are zero
        if all the rows are alike.
    """
    rows = len(vectors)
    varying = vectors.compress(np.ptp(vectors, axis=0) > 0, axis=1)
    if not varying.size:
        return np.zeros((rows, 2)), np.zeros(2)
    centred = varying - varying.mean(axis=0, dtype=float)
    standardised = (centred / np.sqrt(np.square(centred).mean(axis=0))).astype(np.float32)
    # `eigh` runs on scipy's BLAS. A product by numpy's would start threads that compete with it.
    gram = blas.ssyrk(1, standardised.T, trans=True, lower=True)
    eigenvalues, eigenvectors = eigh(gram, subset_by_index=[rows - 2, rows - 1])
    # They come in rising order, and rounding can make one slightly negative.
    eigenvalues = np.maximum(eigenvalues[::-1], 0)
    coordinates = eigenvectors[:, ::-1] * np.sqrt(eigenvalues)
    # Each neuron has a variance of 1, so all the eigenvalues sum to rows × neurons.
    return coordinates, eigenvalues / standardised.size


def project(dump: Dump, labels: Path) -> Iterator[pd.DataFrame]:
    """Gives a table of points for each task and layer, in the model's first site and pooling.

    Args:
        dump: One model's vectors of a corpus.
        labels: The folder of that corpus's tasks. Those on whole trees are left out.
    """
    view = dump.manifest.views(dump.manifest.probe_poolings)[0]
    for task in LABELS.read(labels).tasks:
        if task.kind not in ("classification", "regression"):
            continue
        examples, vectors = dump.examples(labels, task, view)
        if len(examples) < _MIN_POINTS:
            continue
        # Nothing is fitted to the labels, so every split may be shown.
        sample = examples.sample(min(len(examples), MAX_POINTS), random_state=0)
        # The first layer has none before it, so its signs are fixed by the order of the sample.
        previous = np.ones((len(sample), 2)) * np.arange(len(sample))[:, None]
        for layer in vectors.layers:
            points, shares = two_components(vectors.read(layer, sample.index.to_numpy()))
            points = _align_signs(points, previous)
            previous = points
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


def _align_signs(points: NDArray, previous: NDArray) -> NDArray:
    """Flips each component that runs against the previous layer's. Both are (rows, 2).

    A component's sign is arbitrary, and a flip between two layers would look like a change.
    """
    agreement = (points * previous).sum(axis=0)
    return points * np.where(agreement < 0, -1, 1)


def write_points(path: Path, dump: Dump, labels: Path) -> None:
    """Writes the points of every task and layer of a dump to one Parquet file."""
    parts = list(project(dump, labels))
    points = pd.concat(parts) if parts else pd.DataFrame(columns=POINT_COLUMNS)
    write_table(path, pa.Table.from_pandas(points, preserve_index=False))
