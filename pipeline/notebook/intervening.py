"""The `interventions` of a call, checked against its model."""

import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from numbers import Integral
from typing import Any

import torch

from pipeline.errors import InputError, suggest
from pipeline.interventions.eraser import Eraser
from pipeline.interventions.steering import steered
from pipeline.models.card import ModelCard
from pipeline.models.language_model import LanguageModel
from pipeline.models.sites import Alteration, Site
from pipeline.vectors.arrays import finite_array
from pipeline.vectors.stored import RESIDUAL, Origin, View

_SITES = (RESIDUAL, "attention", "mlp")


def intervening(model: LanguageModel, given: Any) -> AbstractContextManager[None]:
    if not isinstance(given, Mapping | None):
        raise InputError("interventions must map layers to functions, such as {6: eraser}.")
    functions: dict[Site, Alteration] = {}
    for key, value in (given or {}).items():
        try:
            if (site := _site(key, model.card)) in functions:
                raise InputError(f"Layer {site.layer} is named twice.")
            model.require_alterable(site)
            functions[site] = _function(value, site, model)
        except InputError as error:
            raise InputError(f"interventions[{key!r}]: {error}") from None
    return model.altered(functions)


def _site(key: Any, card: ModelCard) -> Site:
    kind, layer = key if isinstance(key, tuple) and len(key) == 2 else (RESIDUAL, key)
    if not isinstance(layer, Integral) or isinstance(layer, bool):
        raise InputError("A key is a layer's number, or a pair such as ('mlp', 3).")
    if kind not in _SITES:
        raise InputError(f"There is no site {kind!r}. {suggest(str(kind), _SITES)}")
    number, count = int(layer), card.layers + 1
    return Site(kind, number + count if -count <= number < 0 else number)


def _function(value: Any, site: Site, model: LanguageModel) -> Alteration:
    card = model.card
    if isinstance(value, Eraser):
        value.require(Origin.of(card, "word", View(site.kind, "mean"), added_bos=False))
        _require_width("eraser", value.width, card)
        if value.origin and (value.origin.site, value.layer) != site:
            warnings.warn(
                f"The eraser was fitted at {value.origin.site} layer {value.layer}, and is applied "
                f"at {site.kind} layer {site.layer}, where it may erase nothing.",
                stacklevel=4,
            )
        if value.spares:
            return model.sparing(value)
        if card.causal and card.opening(bos=True):
            warnings.warn(
                "The eraser also alters the BOS token, whose outsized states it was not fitted on, "
                "and that alone can harm the model. Pass `eraser.text_only()` to spare it.",
                stacklevel=4,
            )
    if callable(value):
        return value
    direction = finite_array(value, "What is not a function is a direction, and", (1,))
    _require_width("direction", len(direction), card)
    return partial(steered, torch.tensor(direction, dtype=torch.float32))


def _require_width(name: str, width: int, card: ModelCard) -> None:
    if width != card.width:
        raise InputError(f"The {name} has width {width}, and this model has width {card.width}.")
