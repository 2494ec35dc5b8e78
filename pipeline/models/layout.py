"""The place and the shape of each of a model's sites, found by watching the model run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pipeline.models.site_kinds import RESIDUAL, SITE_KINDS
from pipeline.models.sites import Place, Site, SiteShape, hooked
from pipeline.models.survey import Survey

_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Layout:
    """The sites that can be told apart in one model."""

    places: dict[Site, Place]
    shapes: dict[Site, SiteShape]
    is_regular: bool
    """Whether `hidden_states` are the layers, as they are in most models."""
    final_norm: bool
    """Whether the last layer comes from a norm that follows the last block."""


@torch.no_grad()
def find_layout(
    network: Any, run: Callable[[], Sequence[Tensor]], width: int, parts: bool = True
) -> Layout:
    """Find every kind of site, at each layer that has it.

    Args:
        network: The model to watch.
        run: Passes two short sequences of one length through it, and gives `hidden_states`.
        width: That of the residual stream.
        parts: Whether to look for the sites inside the blocks too, which takes a second pass.
    """
    survey = Survey(network, run, width)
    kinds = list(SITE_KINDS.values()) if parts else [SITE_KINDS[RESIDUAL]]
    places = {}
    shapes = {}
    for kind in kinds:
        for layer, place in kind.find(survey).items():
            site = Site(kind.name, layer)
            units = kind.count_units(network.config) if kind.count_units else 1
            places[site] = place
            shapes[site] = SiteShape(survey.trace.width_at(place), units)
    return Layout(places, shapes, survey.is_regular, survey.final_norm)


@torch.no_grad()
def carries_whole_stream(place: Place, run: Callable[[], Sequence[Tensor]]) -> bool:
    """Tell whether all that reaches the last layer goes through a place.

    If it does, swapping the two sample sequences there swaps them in the last layer too.
    """

    def swap(states: Tensor) -> Tensor:
        return states.reshape(2, -1).flip(0).reshape(states.shape)

    last_layer = run()[-1]
    expected = swap(last_layer)
    with hooked([(place, swap)]):
        error = run()[-1] - expected
    tolerance = max(_TOLERANCE, 8 * torch.finfo(last_layer.dtype).eps)
    return bool(error.float().norm() <= tolerance * (last_layer - expected).float().norm())
