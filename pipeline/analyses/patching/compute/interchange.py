"""Interchange along a unit direction a: h ← h + ((h_source − h) · a) a (Arora et al. 2024).

Its effect is the change in the log-odds of the source's answer against the base's.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from pipeline.analyses.patching.compute.runs import LogProbabilities, PairRunner
from pipeline.analyses.patching.compute.swaps import Swap
from pipeline.models.site_kinds import RESIDUAL
from pipeline.models.sites import Site


class SwapBatch:
    """The plain passes of some swaps, from which any interchange can be run.

    Args:
        runner: The model's.
        swaps: The batch.
        layers: Those of the residual stream at which states may be swapped.
    """

    def __init__(self, runner: PairRunner, swaps: Sequence[Swap], layers: Sequence[int]) -> None:
        first = min(min(swap.source_positions + swap.base_positions) for swap in swaps)
        sites = [Site(RESIDUAL, layer) for layer in layers]
        self._source, self.base = runner.run([swap.pair for swap in swaps], sites, first)
        # Both are (places, rows).
        self._source_positions = (
            torch.tensor([s.source_positions for s in swaps]).T - self.base.start
        )
        self._base_positions = torch.tensor([s.base_positions for s in swaps]).T - self.base.start
        self._rows = torch.arange(len(swaps))

    def source_states(self, layer: int) -> Tensor:
        """Return the sources' states at each place, as (places, rows, width)."""
        states = self._source.states[Site(RESIDUAL, layer)]
        return states[self._rows, self._source_positions].float()

    def differences(self, layer: int) -> Tensor:
        """Return h_source − h at each place, as (places, rows, width)."""
        states = self.base.states[Site(RESIDUAL, layer)]
        return self.source_states(layer) - states[self._rows, self._base_positions]

    def with_steps(self, layer: int, places: Sequence[int], steps: Tensor) -> LogProbabilities:
        """Run a copy of the bases for each of `steps` (copies, rows, width), added at its place."""
        positions = self._base_positions[list(places)]
        is_at_place = torch.nn.functional.one_hot(positions, self.base.ids.shape[1])
        add = partial(_add_steps, is_at_place, steps)
        return self.base.under({Site(RESIDUAL, layer): add}, len(steps))


def along(directions: Tensor, differences: Tensor) -> Tensor:
    """Project `differences` (..., width) on `directions` of any length. Zero gives zero."""
    units = torch.nn.functional.normalize(directions.to(differences), dim=-1)
    return (differences * units).sum(-1, keepdim=True) * units


def _add_steps(is_at_place: Tensor, steps: Tensor, states: Tensor) -> Tensor:
    return states + is_at_place[..., None].to(states) * steps[:, :, None].to(states.device)


@torch.no_grad()
def interchange_effects(
    runner: PairRunner, swaps: Sequence[Swap], layers: Sequence[int], directions: Tensor | None
) -> Tensor:
    """Measure interchange along each direction, on each swap.

    Args:
        runner: The model's.
        swaps: The examples.
        layers: Where to swap, one at a time.
        directions: As (layers, places, directions, width). None swaps the whole state.

    Returns:
        The change in log-odds, as (layers, places, directions, swaps).
    """
    place_count = len(swaps[0].base_positions)
    count = 1 if directions is None else directions.shape[2]
    places = [place for place in range(place_count) for _ in range(count)]

    def measure(batch: SwapBatch, layer: int, steps: Tensor, part: slice) -> Tensor:
        return batch.with_steps(layer, places[part], steps[part]).measure - batch.base.plain

    def measure_batch(indices: list[int]) -> Tensor:
        batch = SwapBatch(runner, [swaps[index] for index in indices], layers)
        by_layer = []
        for index, layer in enumerate(layers):
            steps = batch.differences(layer)[:, None]
            if directions is not None:
                steps = along(directions[index, :, :, None], steps)
            run_copies = partial(measure, batch, layer, steps.flatten(0, 1))
            costs = [batch.base.cost] * len(places)
            parts = runner.model.budget.map(run_copies, costs, share=1 / len(layers))
            by_layer.append(torch.cat(list(parts)))
        return torch.stack(by_layer).cpu()

    effects = torch.empty(len(layers), len(places), len(swaps))
    for indices, part in runner.in_batches([swap.pair for swap in swaps], measure_batch):
        effects[..., indices] = part
    return effects.unflatten(1, (place_count, count))


@torch.no_grad()
def source_states(runner: PairRunner, swaps: Sequence[Swap], layers: Sequence[int]) -> Tensor:
    """Return the state of each swap's source, as (layers, places, swaps, width)."""

    def read_batch(indices: list[int]) -> Tensor:
        batch = SwapBatch(runner, [swaps[index] for index in indices], layers)
        return torch.stack([batch.source_states(layer).cpu() for layer in layers])

    shape = (len(layers), len(swaps[0].base_positions), len(swaps), runner.model.card.width)
    states = torch.empty(shape)
    for indices, part in runner.in_batches([swap.pair for swap in swaps], read_batch):
        states[:, :, indices] = part
    return states
