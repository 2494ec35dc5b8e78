"""Turns the `interventions` of an API call into hooks, checked against the model.

Any call that runs a model takes them, so this file knows an eraser only as a `FittedIntervention`.
"""

import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from numbers import Integral
from typing import Any, Protocol, runtime_checkable

import torch
from tokenizers import Tokenizer
from torch import Tensor

from pipeline.errors import InputError, suggest
from pipeline.models.card import ModelCard
from pipeline.models.hooks import AnyHook, SentenceHook
from pipeline.models.language_model import LanguageModel
from pipeline.models.site_kinds import RESIDUAL, SITE_KINDS
from pipeline.models.sites import Hook, Site
from pipeline.models.tokenizing import unknown_id
from pipeline.vectors.arrays import finite_array
from pipeline.vectors.stored import Origin, View


@runtime_checkable
class FittedIntervention(Protocol):
    """A function that alters each token alone and was fitted on a model's vectors, as erasers are.

    It knows where those vectors came from, so it can be checked against the model that runs it.
    """

    @property
    def origin(self) -> Origin | None:
        """Where the vectors came from, if that is known."""

    @property
    def layer(self) -> int | None:
        """Their layer, if that is known."""

    @property
    def width(self) -> int:
        """The width of the states that it takes."""

    @property
    def spares_special_tokens(self) -> bool:
        """Whether special tokens are to be left as they are."""

    def require_same_model(self, origin: Origin | None) -> None:
        """Refuse states that are known to come from another model."""

    def __call__(self, states: Tensor) -> Tensor:
        """Alter states of shape (..., width)."""


def intervening(
    model: LanguageModel, tokenizer: Tokenizer, interventions: Any
) -> AbstractContextManager[None]:
    """Return a context inside which the model runs under a user's interventions.

    Args:
        model: The model to alter.
        tokenizer: Its tokenizer, which knows the special tokens that an eraser spares.
        interventions: None, or a mapping. A key is a layer, or a pair such as ("mlp", 3). A value
            is an eraser, a function of one sentence's states, or a direction to add.
    """
    if not isinstance(interventions, Mapping | None):
        raise InputError("interventions must map layers to functions, such as {6: eraser}.")
    hooks: dict[Site, AnyHook] = {}
    for key, value in (interventions or {}).items():
        try:
            site = _parse_site(key, model.card)
            if site in hooks:
                raise InputError(f"Layer {site.layer} is named twice.")
            model.require_alterable(site)
            if isinstance(value, FittedIntervention):
                hooks[site] = _eraser_hook(value, site, model, tokenizer)
            elif callable(value):
                # No test could show that a function treats each token alone on every input.
                hooks[site] = SentenceHook(value)
            else:
                hooks[site] = _steering_hook(value, site, model)
        except InputError as error:
            raise InputError(f"interventions[{key!r}]: {error}") from None
    return model.altered(hooks)


def _parse_site(key: Any, card: ModelCard) -> Site:
    """Return the site that a key names. Negative layers count from the end."""
    is_pair = isinstance(key, tuple) and len(key) == 2
    kind = key[0] if is_pair else RESIDUAL
    layer = key[1] if is_pair else key
    if not isinstance(layer, Integral) or isinstance(layer, bool):
        raise InputError("A key is a layer's number, or a pair such as ('mlp', 3).")
    if kind not in SITE_KINDS:
        raise InputError(f"There is no site {kind!r}. {suggest(str(kind), list(SITE_KINDS))}")
    number = int(layer)
    layer_count = card.layers + 1
    if -layer_count <= number < 0:
        number += layer_count
    return Site(kind, number)


def _eraser_hook(
    eraser: FittedIntervention, site: Site, model: LanguageModel, tokenizer: Tokenizer
) -> AnyHook:
    """Check that an eraser fits the site, and make it spare the tokens that it should."""
    origin = eraser.origin
    eraser.require_same_model(
        Origin.from_card(model.card, "word", View(site.kind, "mean"), added_bos=False)
    )
    _require_width("eraser", eraser.width, site, model)
    if origin and (origin.site, eraser.layer) != site:
        warnings.warn(
            f"The eraser was fitted at {origin.site} layer {eraser.layer}, and is applied "
            f"at {site.kind} layer {site.layer}, where it may erase nothing.",
            stacklevel=4,
        )
    if not eraser.spares_special_tokens:
        return eraser
    if origin is not None and origin.pooling == "end":
        # The last token of a prompt may be a marker, and such an eraser is meant for it.
        return model.sparing(eraser)
    return model.sparing(eraser, _marker_ids(tokenizer))


def _marker_ids(tokenizer: Tokenizer) -> list[int]:
    """Return the special tokens of templates. The unknown token and the mask stand for text."""
    unknown = unknown_id(tokenizer)
    marker_ids = []
    for token_id, token in tokenizer.get_added_tokens_decoder().items():
        stands_for_text = token_id == unknown or "mask" in token.content.lower()
        if token.special and not stands_for_text:
            marker_ids.append(token_id)
    return marker_ids


def _steering_hook(value: Any, site: Site, model: LanguageModel) -> Hook:
    """Check that a value is a direction of the site's width, and return the hook that adds it."""
    direction = finite_array(value, "What is not a function is a direction, and", (1,))
    _require_width("direction", len(direction), site, model)
    return partial(_add_direction, torch.tensor(direction, dtype=torch.float32))


def _add_direction(direction: Tensor, states: Tensor) -> Tensor:
    """Add a `direction` (width,) to every one of the `states` (..., width)."""
    return states + direction.to(states.device)


def _require_width(name: str, width: int, site: Site, model: LanguageModel) -> None:
    """Refuse an eraser or a direction whose width is not that of the site."""
    site_width = model.site_shape(site).width
    if width != site_width:
        owner = "model" if site_width == model.card.width else "site"
        raise InputError(f"The {name} has width {width}, and this {owner} has width {site_width}.")
