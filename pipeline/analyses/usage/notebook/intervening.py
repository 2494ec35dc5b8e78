"""The `interventions` of a call, checked against its model."""

import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from numbers import Integral
from typing import Any

import torch
from tokenizers import Tokenizer

from pipeline.analyses.usage.compute.eraser import Eraser
from pipeline.analyses.usage.compute.steering import steered
from pipeline.errors import InputError, suggest
from pipeline.models.card import ModelCard
from pipeline.models.language_model import LanguageModel
from pipeline.models.sites import Hook, Site
from pipeline.models.tokenizing import unknown_id
from pipeline.vectors.arrays import finite_array
from pipeline.vectors.stored import RESIDUAL, Origin, View

_SITES = (RESIDUAL, "attention", "mlp")


def intervening(
    model: LanguageModel, tokenizer: Tokenizer, given: Any
) -> AbstractContextManager[None]:
    """Inside, the model runs under `given`, which maps layers to functions or directions."""
    if not isinstance(given, Mapping | None):
        raise InputError("interventions must map layers to functions, such as {6: eraser}.")
    functions: dict[Site, Hook] = {}
    by_sentence = []
    for key, value in (given or {}).items():
        try:
            site = _site(key, model.card)
            if site in functions:
                raise InputError(f"Layer {site.layer} is named twice.")
            model.require_alterable(site)
            if isinstance(value, Eraser):
                functions[site] = _erasing(value, site, model, tokenizer)
            elif callable(value):
                # No test could show that a function treats each token alone on every input.
                functions[site] = value
                by_sentence.append(site)
            else:
                functions[site] = _steering(value, model.card)
        except InputError as error:
            raise InputError(f"interventions[{key!r}]: {error}") from None
    return model.altered(functions, by_sentence)


def _site(key: Any, card: ModelCard) -> Site:
    kind, layer = key if isinstance(key, tuple) and len(key) == 2 else (RESIDUAL, key)
    if not isinstance(layer, Integral) or isinstance(layer, bool):
        raise InputError("A key is a layer's number, or a pair such as ('mlp', 3).")
    if kind not in _SITES:
        raise InputError(f"There is no site {kind!r}. {suggest(str(kind), _SITES)}")
    number, count = int(layer), card.layers + 1
    return Site(kind, number + count if -count <= number < 0 else number)


def _erasing(eraser: Eraser, site: Site, model: LanguageModel, tokenizer: Tokenizer) -> Hook:
    origin = eraser.origin
    eraser.require(Origin.of(model.card, "word", View(site.kind, "mean"), added_bos=False))
    _require_width("eraser", eraser.width, model.card)
    if origin and (origin.site, eraser.layer) != site:
        warnings.warn(
            f"The eraser was fitted at {origin.site} layer {eraser.layer}, and is applied "
            f"at {site.kind} layer {site.layer}, where it may erase nothing.",
            stacklevel=4,
        )
    if not eraser.spares:
        return eraser
    # The last token of a prompt may be a marker, and an eraser of `end` vectors is meant for it.
    is_for_markers = origin is not None and origin.pooling == "end"
    return model.sparing(eraser, [] if is_for_markers else _markers(tokenizer))


def _markers(tokenizer: Tokenizer) -> list[int]:
    """The special tokens of templates. The unknown token and the mask stand for text."""
    unknown = unknown_id(tokenizer)
    return [
        token_id
        for token_id, token in tokenizer.get_added_tokens_decoder().items()
        if token.special and token_id != unknown and "mask" not in token.content.lower()
    ]


def _steering(value: Any, card: ModelCard) -> Hook:
    direction = finite_array(value, "What is not a function is a direction, and", (1,))
    _require_width("direction", len(direction), card)
    return partial(steered, torch.tensor(direction, dtype=torch.float32))


def _require_width(name: str, width: int, card: ModelCard) -> None:
    if width != card.width:
        raise InputError(f"The {name} has width {width}, and this model has width {card.width}.")
