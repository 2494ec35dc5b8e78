"""Holding on to the few probes that will be saved, while a run goes through the layers."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from pipeline.analyses.probing.compute.fitted import Probe


class Keeper:
    """Holds the probes of the `wanted` layers, and that of the best layer so far.

    The probes of all a wide model's layers would take gigabytes.
    """

    def __init__(self, wanted: Sequence[int] = ()) -> None:
        self._wanted = set(wanted)
        self._probes: dict[int, Probe] = {}
        self._best_layer = 0
        self._best_score = -np.inf

    def offer(self, layer: int, dev_scores: ArrayLike, make_probe: Callable[[], Probe]) -> None:
        """Consider the next layer. The first layer wins a tie, as it does in scoring.

        Args:
            layer: Its number.
            dev_scores: By seed and fold. Their mean decides, and higher is better.
            make_probe: Called only if the layer is wanted, or is the best so far.
        """
        score = np.mean(np.asarray(dev_scores, float))
        if score > self._best_score or not self._probes:
            if self._best_layer not in self._wanted:
                self._probes.pop(self._best_layer, None)
            self._best_layer = layer
            self._best_score = score
        if layer == self._best_layer or layer in self._wanted:
            self._probes[layer] = make_probe()

    def probe(self) -> Probe:
        """Return one probe of all the layers that are held, with the best as its chosen layer."""
        joined = Probe.over_layers(list(self._probes.values()))
        return joined.with_header(chosen_layer=self._best_layer)
