"""The negatives that were held out from a probe's fit, whose scores set its threshold."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.stats.thresholds import HELD_OUT


class Negatives(NamedTuple):
    """Those of one probe in one round. They are dev's, or those of every inner fold."""

    layers: Sequence[int]
    groups: NDArray
    """As (negatives,)."""
    scores: NDArray
    """The log-odds of the positive class, as (layers, negatives)."""


def with_threshold(probe: Probe, negatives: Negatives) -> Probe:
    """Set a probe's threshold, for the rate in its settings."""
    scores = negatives.scores[[negatives.layers.index(layer) for layer in probe.layers]]
    return probe.with_threshold(scores, probe.header.settings.fpr, HELD_OUT)


def negatives_as_table(by_probe: Mapping[str, Sequence[Negatives]]) -> pd.DataFrame:
    """Make the table that `negatives_table` names, from each probe's negatives in each fold."""
    parts = []
    for probe, folds in by_probe.items():
        for fold, negatives in enumerate(folds):
            columns = {
                "probe": probe,
                "layer": np.repeat(negatives.layers, len(negatives.groups)),
                "fold": fold,
                "group": np.tile(negatives.groups, len(negatives.layers)),
                "score": negatives.scores.ravel(),
            }
            parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True).astype({"probe": "category"})
