"""Checks the sites at which a user asks for an intervention."""

from numbers import Integral
from typing import TYPE_CHECKING, Any

from pipeline.errors import InputError, suggest
from pipeline.models.card import ModelCard
from pipeline.models.site_kinds import RESIDUAL, SITE_KINDS
from pipeline.models.sites import Site

if TYPE_CHECKING:
    from pipeline.models.language_model import LanguageModel


def parse_site(key: Any, card: ModelCard) -> Site:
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


def require_width(name: str, width: int, site: Site, model: "LanguageModel") -> None:
    """Refuse an eraser or a direction whose width is not that of the site."""
    site_width = model.site_shape(site).width
    if width != site_width:
        owner = "model" if site_width == model.card.width else "site"
        raise InputError(f"The {name} has width {width}, and this {owner} has width {site_width}.")
