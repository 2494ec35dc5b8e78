"""Finds a direction by each method on one half of the pairs, and tries it on the other half."""

from collections.abc import Iterator, Sequence
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pipeline.analyses.patching.compute.das import learn_directions
from pipeline.analyses.patching.compute.interchange import interchange_effects, source_states
from pipeline.analyses.patching.compute.runs import PairRunner
from pipeline.analyses.patching.compute.swaps import Swap
from pipeline.analyses.patching.stored import (
    DAS,
    DAS_CONTROL,
    MAX_FITTED_PAIRS,
    MEANS,
    PROBE,
    PROBE_ACCURACY,
    RANDOM,
    RANDOM_DIRECTIONS,
    WHOLE,
)
from pipeline.analyses.probing.compute.labelled import LabelledTask
from pipeline.analyses.probing.compute.narrow import probe_narrow
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.runtime.progress import share_of_work
from pipeline.stats.splitting.splits import Splits
from pipeline.vectors.source import Vectors

# Rough shares of the time, for the progress bar. Trying the directions takes the rest.
_SHARE_OF_READING = 0.02
_SHARE_OF_LEARNING = 0.6


class Comparison(NamedTuple):
    """All that one job needs. Each swap stands for its pair, and is tried in both directions."""

    fitted: Sequence[Swap]
    groups: Sequence[int]
    """Those of the fitted pairs."""
    held_out: Sequence[Swap]
    layers: Sequence[int]
    seed: int


class MethodRow(NamedTuple):
    """One direction at one layer and place."""

    place: int
    layer: int
    method: str
    cosine: float
    """With the probe's direction, and without its sign."""
    effects: list[float]
    """On each held-out pair, the mean of its two directions."""


def compare_directions(runner: PairRunner, job: Comparison) -> Iterator[MethodRow]:
    """Yield a row for each method, layer and place."""
    sample = np.random.default_rng(job.seed).permutation(len(job.fitted))[:MAX_FITTED_PAIRS]
    fitted = _both_ways([job.fitted[index] for index in sample])
    held_out = _both_ways(job.held_out)
    layers = job.layers
    with share_of_work(_SHARE_OF_READING):
        states = source_states(runner, fitted, layers)
    labels = torch.tensor([swap.label for swap in fitted])
    groups = [job.groups[index] for index in sample.repeat(2).tolist()]

    probes, biases = _fit_probes(states, labels, groups, runner.model.device)
    with share_of_work(_SHARE_OF_READING):
        is_right = _test_probes(runner, held_out, layers, probes, biases)
    means = states[:, :, labels == 1].mean(2) - states[:, :, labels == 0].mean(2)
    with share_of_work(_SHARE_OF_LEARNING):
        learned, control = learn_directions(runner, fitted, layers, job.seed).unbind(2)
    generator = torch.Generator().manual_seed(job.seed + 1)
    random = torch.randn(RANDOM_DIRECTIONS, *means.shape, generator=generator)

    directions = torch.stack([probes, means, learned, *random], 2)
    control_swaps = [swap.control() for swap in held_out]
    trials = [(held_out, None), (control_swaps, control[:, :, None]), (held_out, directions)]
    counts = [1, 1, directions.shape[2]]
    share_of_trying = 1 - 2 * _SHARE_OF_READING - _SHARE_OF_LEARNING
    effects = [is_right[:, :, None]]
    for (swaps, tried), count in zip(trials, counts, strict=True):
        with share_of_work(share_of_trying * count, sum(counts)):
            effects.append(interchange_effects(runner, swaps, layers, tried))
    methods = [PROBE_ACCURACY, WHOLE, DAS_CONTROL, PROBE, MEANS, DAS, *[RANDOM] * len(random)]
    by_pair = torch.cat(effects, 2).unflatten(-1, (-1, 2)).mean(-1)
    cosines = torch.cosine_similarity(directions, probes[:, :, None], -1).abs()
    cosines = torch.nn.functional.pad(cosines, (len(methods) - directions.shape[2], 0), value=nan)
    for index, place, method in np.ndindex(by_pair.shape[:3]):
        cell = (index, place, method)
        yield MethodRow(
            place, layers[index], methods[method], cosines[cell].item(), by_pair[cell].tolist()
        )


def _both_ways(swaps: Sequence[Swap]) -> list[Swap]:
    return [each for swap in swaps for each in (swap, swap.reversed())]


def _fit_probes(
    states: Tensor, labels: Tensor, groups: Sequence[int], device: torch.device
) -> tuple[Tensor, Tensor]:
    """Fit the usual linear probe to `states` (layers, places, examples, width).

    Returns:
        The weights (layers, places, width) and biases (layers, places) of the second class's
        log-odds, in the model's own units.
    """
    table = pd.DataFrame({"label": labels.numpy(), "group": groups})
    # So small a dev split is pooled with train, and cross-validation chooses the penalty. The test
    # rows are a formality, since the held-out pairs are read later and a part at a time.
    train, dev = np.split(np.arange(len(table)), [-2])
    task = LabelledTask(table, "classification", [Splits(train, dev, test=dev)])
    vectors = Vectors.from_array(states.flatten(0, 1).numpy())
    _, probe = probe_narrow(lambda _: vectors, task, ProbeSettings(keep="all"), device)
    weights, biases = (
        torch.from_numpy(by_class[:, 1] - by_class[:, 0]).float().unflatten(0, states.shape[:2])
        for by_class in (probe.weights, probe.bias)
    )
    return weights, biases


def _test_probes(
    runner: PairRunner,
    swaps: Sequence[Swap],
    layers: Sequence[int],
    weights: Tensor,
    biases: Tensor,
) -> Tensor:
    """Return 1 for each source that a probe classes rightly, as (layers, places, swaps)."""
    parts = []
    for start in range(0, len(swaps), MAX_FITTED_PAIRS):
        part = swaps[start : start + MAX_FITTED_PAIRS]
        states = source_states(runner, part, layers)
        log_odds = (states @ weights[..., None])[..., 0] + biases[..., None]
        parts.append((log_odds > 0) == torch.tensor([swap.label == 1 for swap in part]))
    return torch.cat(parts, -1).float()
