"""What a model's config says of its language model. This module imports no torch."""

from typing import Any


def text_config(config: Any) -> Any:
    """Return the config of the language model, which a multimodal model nests in its own."""
    return getattr(config, "text_config", None) or config


def count_heads(config: Any) -> int:
    """Return the number of heads in a block, or 0. Grouped keys do not change it."""
    return int(getattr(text_config(config), "num_attention_heads", None) or 0)
