"""The table of the kinds of site at which a model can be read or altered.

To add a kind, add an entry to `SITE_KINDS`. Its width is measured when the model runs. This
module imports no torch, so that settings and reports can read the table.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pipeline.models.config_facts import count_heads

if TYPE_CHECKING:
    from pipeline.models.sites import Place
    from pipeline.models.survey import Survey

RESIDUAL = "residual"
HEADS = "heads"
NEURONS = "neurons"


@dataclass(frozen=True)
class SiteKind:
    """One kind of site, which a model has at most once in each layer."""

    name: str
    """What params, API calls and the names of files call it."""
    title: str
    """What a report calls it."""
    find: Callable[["Survey"], Mapping[int, "Place"]]
    """Gives its place in each layer that has it, from the record of a sample pass."""
    first_layer: int = 1
    """Its layers run from this one to the last block. Layer 0 is the embeddings."""
    count_units: Callable[[Any], int] | None = None
    """Gives the number of its units, such as heads, from the model's config. None means one."""
    usual_width: int = 1
    """In widths of the stream, for estimates that are made before the model runs."""

    def layers(self, blocks: int) -> range:
        """Return the layers at which a model with this many blocks may have the site."""
        return range(self.first_layer, blocks + 1)


SITE_KINDS = {
    kind.name: kind
    for kind in (
        # The embeddings, and then the stream after each block.
        SiteKind(RESIDUAL, "residual stream", lambda survey: survey.stream, first_layer=0),
        # What each of a block's two parts gives, before it is added to the stream.
        SiteKind("attention", "attention output", lambda survey: survey.parts.attention),
        SiteKind("mlp", "MLP output", lambda survey: survey.parts.mlp),
        # The input of each part's last projection.
        SiteKind(HEADS, "attention heads", lambda survey: survey.heads, count_units=count_heads),
        SiteKind(NEURONS, "MLP neurons", lambda survey: survey.neurons, usual_width=4),
    )
}
