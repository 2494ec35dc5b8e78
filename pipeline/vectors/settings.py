"""The params under `embed`."""

from typing import Literal, Self

from pipeline.errors import InputError, layer_ranges
from pipeline.models.card import resolve_layers
from pipeline.models.settings import Layers, Poolings, Precision, PromptSettings, Sites, TokenLayers

# Unless layers are named, tokens are dumped at these shares of the model's depth.
_TOKEN_DEPTHS = (0.25, 0.5, 0.75)


class EmbedSettings(PromptSettings):
    """Which vectors a dump holds, and how they are computed and stored.

    Attributes:
        pooling: The ways in which a text's tokens become one vector, for probes.
        sites: Where in each block the vectors are read.
        layers: None stands for all of them.
        token_layers: Those whose tokens are dumped too. It is set only if a probe reads tokens.
        dtype: The type that is stored. An array that would overflow float16 gets float32.
        precision: The type that the model runs in.
        tf32: Whether a float32 model's products on CUDA may run in TF32.
        parquet: Whether the vectors are also written as tables.
    """

    pooling: Poolings = ("auto", "mean")
    sites: Sites = ("residual",)
    layers: Layers = None
    token_layers: TokenLayers = "auto"
    dtype: Literal["float16", "float32"] = "float16"
    precision: Precision = "float32"
    tf32: bool = True
    parquet: bool = False

    @property
    def dumps_tokens(self) -> bool:
        """Whether the unpooled vectors are wanted too."""
        return "token_layers" in self.model_fields_set

    @property
    def probed_poolings(self) -> tuple[str, ...]:
        """The poolings to probe. Token probes are compared with the linear probe of the mean."""
        return (*self.pooling, "mean") if self.dumps_tokens else self.pooling

    def for_tokens(self, last_layer: int) -> Self:
        """Returns the settings of the token dump, for a model whose last layer has this number.

        Raises:
            InputError: If one of its layers is not among those that are pooled.
        """
        layers = self.layers if self.token_layers in ("auto", None) else self.token_layers
        if layers is None and self.token_layers == "auto":
            layers = tuple({max(1, round(share * last_layer)) for share in _TOKEN_DEPTHS})
        assert not isinstance(layers, str)
        pooled = resolve_layers(last_layer, self.sites, self.layers)
        try:
            by_site = resolve_layers(last_layer, self.sites, layers)
        except InputError as error:
            raise InputError(f"token_{error}") from None
        for site, site_layers in by_site.items():
            if not set(site_layers) <= set(pooled[site]):
                raise InputError(
                    f"token_layers: each must be among `layers`, which are "
                    f"{layer_ranges(sorted(set(pooled[site])))}."
                )
        return self.model_copy(update={"layers": layers, "parquet": False})
