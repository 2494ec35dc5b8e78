"""Turns the `interventions` of an API call into hooks, checked against the model.

Any call that runs a model takes them, so this file knows erasers and directions by protocols.
"""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any, Protocol, runtime_checkable

import torch
from tokenizers import Tokenizer
from torch import Tensor

from pipeline.errors import InputError
from pipeline.models.hooks import AnswerHook, AnyHook, SentenceHook
from pipeline.models.language_model import LanguageModel
from pipeline.models.site_checks import parse_site, require_width
from pipeline.models.sites import Hook, Site
from pipeline.models.tokenizing import unknown_id
from pipeline.schema import as_list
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


@runtime_checkable
class PlacedIntervention(Protocol):
    """An intervention that knows where it belongs, as a direction's addition and ablation do."""

    def hooks(self, model: LanguageModel, site: Site | None = None) -> dict[Site, AnyHook]:
        """Check the model, and return the hooks at one site, or else at its own sites."""


def intervening(
    model: LanguageModel, tokenizer: Tokenizer, interventions: Any, generates: bool = False
) -> AbstractContextManager[None]:
    """Return a context inside which the model runs under a user's interventions.

    Args:
        model: The model to alter.
        tokenizer: Its tokenizer, which knows the special tokens that an eraser spares.
        interventions: None, a `PlacedIntervention`, a mapping, or a list of those. A mapping's key
            is a layer, or a pair such as ("mlp", 3). Its value is a `PlacedIntervention`, an
            eraser, a function of one sentence's states, or a vector to add.
        generates: Whether the model will generate, so that there are generated tokens to alter.
    """
    hook_sets = []
    for part in as_list({} if interventions is None else interventions):
        if isinstance(part, PlacedIntervention):
            hook_sets.append(part.hooks(model))
        elif isinstance(part, Mapping):
            hook_sets.append(_mapped_hooks(part, model, tokenizer))
        else:
            raise InputError(
                "interventions must map layers to functions, such as {6: eraser}, or be a "
                "direction's `add(strength)` or `ablate()`."
            )
        if not generates and any(isinstance(hook, AnswerHook) for hook in hook_sets[-1].values()):
            raise InputError("tokens='generated' is for `generate`. This call generates nothing.")
    return _altered_in_turn(model, hook_sets)


@contextmanager
def _altered_in_turn(model: LanguageModel, hook_sets: list[dict[Site, AnyHook]]) -> Iterator[None]:
    with ExitStack() as stack:
        for hooks in hook_sets:
            stack.enter_context(model.altered(hooks))
        yield


def _mapped_hooks(
    interventions: Mapping[Any, Any], model: LanguageModel, tokenizer: Tokenizer
) -> dict[Site, AnyHook]:
    """Make a hook for each site that a key names."""
    hooks: dict[Site, AnyHook] = {}
    for key, value in interventions.items():
        try:
            site = parse_site(key, model.card)
            if site in hooks:
                raise InputError(f"Layer {site.layer} is named twice.")
            model.require_alterable(site)
            if isinstance(value, PlacedIntervention):
                hooks |= value.hooks(model, site)
            elif isinstance(value, FittedIntervention):
                hooks[site] = _eraser_hook(value, site, model, tokenizer)
            elif callable(value):
                # No test could show that a function treats each token alone on every input.
                hooks[site] = SentenceHook(value)
            else:
                hooks[site] = _steering_hook(value, site, model)
        except InputError as error:
            raise InputError(f"interventions[{key!r}]: {error}") from None
    return hooks


def _eraser_hook(
    eraser: FittedIntervention, site: Site, model: LanguageModel, tokenizer: Tokenizer
) -> AnyHook:
    """Check that an eraser fits the site, and make it spare the tokens that it should."""
    origin = eraser.origin
    eraser.require_same_model(
        Origin.from_card(model.card, "word", View(site.kind, "mean"), added_bos=False)
    )
    require_width("eraser", eraser.width, site, model)
    if origin and (origin.site, eraser.layer) != site:
        warnings.warn(
            f"The eraser was fitted at {origin.site} layer {eraser.layer}, and is applied "
            f"at {site.kind} layer {site.layer}, where it may erase nothing.",
            stacklevel=5,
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
    if hasattr(value, "ablate"):
        raise InputError("Say what to do with the direction: `add(strength)` or `ablate()`.")
    direction = finite_array(value, "What is not a function is a direction, and", (1,))
    require_width("direction", len(direction), site, model)
    return partial(_add_direction, torch.tensor(direction, dtype=torch.float32))


def _add_direction(direction: Tensor, states: Tensor) -> Tensor:
    """Add a `direction` (width,) to every one of the `states` (..., width)."""
    return states + direction.to(states.device)
