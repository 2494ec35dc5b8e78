"""Sparse probes: the usual linear probe on the k best neurons, and what those neurons are."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.components.compute.ranking import Ranking, rank_neurons, resampling_weights
from pipeline.analyses.components.settings import ComponentSettings
from pipeline.analyses.components.stored import RESAMPLES, FiringText, RankedNeuron
from pipeline.analyses.probing.compute.labelled import LabelledTask
from pipeline.analyses.probing.compute.narrow import NarrowProbes
from pipeline.stats.splitting.splits import Splits
from pipeline.stats.stored import Predictions
from pipeline.vectors.source import Vectors

_TEXTS_A_NEURON = 5


class SparseProbes(NamedTuple):
    """The answers of every round's probes, and a description of the first round's neurons."""

    predictions: Predictions
    neurons: pd.DataFrame
    texts: pd.DataFrame
    overlaps: dict[int, float]


def probe_sparsely(
    vectors: Vectors,
    task: LabelledTask,
    settings: ComponentSettings,
    fit: Callable[[Callable[[Splits[NDArray]], Vectors]], NarrowProbes],
) -> SparseProbes:
    """Fit a probe for each k. Every round ranks the neurons on its own training rows.

    Args:
        vectors: The task's examples, at the site `neurons`.
        task: Their labels and rounds.
        settings: Those of the entry.
        fit: `probe_narrow` for this task, given only the features.
    """
    table = task.table
    labels, classes = pd.factorize(table["label"], sort=True)
    if task.kind == "regression":
        labels = table["label"].to_numpy().astype(float)
    total = len(vectors.layers) * vectors.width
    sizes = sorted({min(k, total) for k in settings.k})
    count = min(max(*sizes, settings.top), total)

    def features(rows: Splits[NDArray]) -> Vectors:
        weights = np.ones((1, len(rows.train)))
        (ranking,) = rank_neurons(vectors, rows.train, labels[rows.train], weights, count)
        activations = _activations(vectors, ranking.neurons, len(table))
        # A probe ignores a feature that is always zero, so all can have one width.
        return Vectors(lambda k, part: activations[part] * (np.arange(count) < k), sizes, count)

    predictions, _ = fit(features)
    train = task.rounds[0].train
    weights = resampling_weights(table["group"].to_numpy()[train], RESAMPLES)
    ranking, *resampled = rank_neurons(vectors, train, labels[train], weights, count)
    names = [] if task.kind == "regression" else [str(name) for name in classes]
    listed = ranking.neurons[: settings.top]
    return SparseProbes(
        predictions,
        neurons=pd.DataFrame(_describe(vectors, ranking, resampled, names, sizes)),
        texts=pd.DataFrame(_firing_texts(table, _activations(vectors, listed, len(table)))),
        overlaps={k: float(_chosen_again(ranking.neurons[:k], resampled, k).mean()) for k in sizes},
    )


def _activations(vectors: Vectors, neurons: NDArray, examples: int) -> NDArray[np.float32]:
    """Read these neurons for every example, as (examples, neurons)."""
    layer_indices, columns = np.divmod(neurons, vectors.width)
    activations = np.empty((examples, len(neurons)), np.float32)
    for index in np.unique(layer_indices):
        is_in_layer = layer_indices == index
        for rows in np.array_split(np.arange(examples), 1 + examples // 4096):
            states = vectors.read(vectors.layers[index], rows)
            activations[np.ix_(rows, is_in_layer)] = states[:, columns[is_in_layer]]
    return activations


def _chosen_again(neurons: NDArray, resampled: Sequence[Ranking], k: int) -> NDArray:
    """Return for each neuron the share of resamples that have it among their first k."""
    return np.asarray(np.mean([np.isin(neurons, other.neurons[:k]) for other in resampled], 0))


def _describe(
    vectors: Vectors,
    ranking: Ranking,
    resampled: Sequence[Ranking],
    classes: Sequence[str],
    sizes: Sequence[int],
) -> Iterator[RankedNeuron]:
    for rank, (number, contrast, difference) in enumerate(zip(*ranking, strict=True), start=1):
        layer_index, neuron = divmod(int(number), vectors.width)
        marks = classes[contrast] if classes else ""
        if len(classes) == 2:
            # It is named after the class in which it is higher.
            marks = classes[int(difference > 0)]
            difference = abs(difference)
        among = next((k for k in sizes if k >= rank), rank)
        stability = float(_chosen_again(number, resampled, among))
        layer = vectors.layers[layer_index]
        yield RankedNeuron(rank, layer, neuron, marks, float(difference), stability, among)


def _firing_texts(table: pd.DataFrame, activations: NDArray) -> Iterator[FiringText]:
    """Yield the examples with the highest activation of each neuron. A word is given alone."""
    texts = table["form" if "form" in table else "text"]
    for rank, column in enumerate(activations.T, start=1):
        highest = pd.Series(column).sort_values(ascending=False, kind="stable")
        highest = highest[~texts[highest.index].duplicated()]
        for row, activation in highest[:_TEXTS_A_NEURON].items():
            yield FiringText(rank, activation, str(table["label"][row]), texts[row])
