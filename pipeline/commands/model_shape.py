"""What `layerscope plan` can know of a model from its config and its tokenizer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from tokenizers import Tokenizer

from pipeline.models.auto_pooling import Declaration, auto_pooling
from pipeline.models.card import resolve_layers
from pipeline.models.config_facts import text_config
from pipeline.models.given import open_array
from pipeline.models.loading import Checkpoint, copy_backend_tokenizer
from pipeline.models.settings import ModelSettings
from pipeline.models.site_kinds import NEURONS
from pipeline.models.tokenizing import encode
from pipeline.store.conversation import MARK
from pipeline.store.layout import expand_home
from pipeline.vectors.settings import EmbedSettings


class Stack(NamedTuple):
    """The size of what a dump holds of one site."""

    layers: int
    width: int


@dataclass
class ModelShape:
    """What can be known of a model without its weights.

    Attributes:
        tokenizer: None for vectors that were computed elsewhere.
        has_cls: Whether the tokenizer has a cls token.
        layers: Their number, with the embeddings as one.
        width: That of the residual stream.
        mlp_width: The number of neurons in a block.
        operations_per_token: In a pass through all the blocks.
        declaration: What the model's files say about its pooling.
        heads: The number of attention heads in a block.
        head_operations: Those of predicting one token from the last layer.
    """

    tokenizer: Tokenizer | None
    has_cls: bool
    layers: int
    width: int
    mlp_width: int
    operations_per_token: int
    declaration: Declaration
    heads: int = 0
    head_operations: int = 0

    @classmethod
    def from_settings(cls, settings: ModelSettings) -> Self:
        """Reads the shape of an entry under `models`, from its config or its array."""
        if settings.rows:
            return cls._from_array(open_array(expand_home(settings.source)).shape)
        checkpoint = Checkpoint.find(settings.source, settings.revision, settings.trust_remote_code)
        config = text_config(checkpoint.config())
        tokenizer = checkpoint.tokenizer
        blocks = config.num_hidden_layers
        width = config.hidden_size
        # A config may give each block's MLP a width of its own.
        mlp_width = int(np.mean(getattr(config, "intermediate_size", None) or 4 * width))
        # The attention has four square matrices, and the MLP two that go out and back.
        weights_per_block = width * (4 * width + 2 * mlp_width)
        return cls(
            has_cls=tokenizer.cls_token is not None,
            declaration=checkpoint.declaration(),
            tokenizer=copy_backend_tokenizer(tokenizer),
            layers=blocks + 1,
            width=width,
            mlp_width=mlp_width,
            operations_per_token=2 * blocks * weights_per_block,
            heads=int(np.max(getattr(config, "num_attention_heads", None) or 0)),
            head_operations=2 * width * tokenizer.vocab_size,
        )

    @classmethod
    def _from_array(cls, array_shape: tuple[int, ...]) -> Self:
        """Describes vectors that were computed elsewhere."""
        # Layers and rows may come in either order, and the layers are taken to be the fewer.
        layers = min(array_shape[:2]) if len(array_shape) == 3 else 1
        return cls(
            tokenizer=None,
            has_cls=False,
            layers=layers,
            width=array_shape[-1],
            mlp_width=0,
            operations_per_token=0,
            declaration=Declaration(),
        )

    def resolve_poolings(
        self, poolings: Sequence[str], template: str, targeted: bool, turns: str | None = None
    ) -> set[str]:
        """Returns the distinct poolings, with `auto` replaced by what it stands for."""
        if "auto" not in poolings:
            return set(poolings)
        # Only running a model shows whether it is causal, and most without a cls token are.
        auto = auto_pooling(
            self.declaration,
            has_cls=self.has_cls,
            causal=not self.has_cls,
            template=template,
            targeted=targeted,
            turns=turns,
        )
        return {auto.pooling if name == "auto" else name for name in poolings}

    def stacks(self, embed: EmbedSettings) -> list[Stack]:
        """Returns the size of each site in a dump with these settings."""
        if not self.tokenizer:
            return [Stack(self.layers, self.width)]
        layers_by_site = resolve_layers(self.layers - 1, embed.sites, embed.layers)
        stacks = []
        for site, layers in layers_by_site.items():
            width = self.mlp_width if site == NEURONS else self.width
            stacks.append(Stack(len(set(layers)), width))
        return stacks

    def share_of_blocks_run(self, embed: EmbedSettings) -> float:
        """Returns how much of the model a pass runs. It stops after the deepest layer asked for."""
        if not self.tokenizer:
            return 0
        blocks = self.layers - 1
        layers_by_site = resolve_layers(blocks, embed.sites, embed.layers)
        deepest_layer = max(max(layers) for layers in layers_by_site.values())
        return deepest_layer / blocks

    def count_tokens(self, texts: list[str]) -> int:
        """Counts tokens without any template, so a conversation counts as its messages."""
        if not self.tokenizer:
            return 0
        contents = (text.replace(MARK, "") for text in texts)
        return sum(len(ids) for ids, _ in encode(self.tokenizer, contents))
