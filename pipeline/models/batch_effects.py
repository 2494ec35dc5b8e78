"""What a model's config says of the ways in which one text could affect another in its batch."""

from typing import Any

from pipeline.models.loading import text_config

# Each counts tokens by their place in the row, and not by their position in their text.
_ROW_LIMITS = (
    "sliding_window",
    "window_size",
    "attention_chunk_size",
    "floor_scale",
    "max_position_embeddings",
)


def length_threshold(config: Any) -> int | None:
    """The length past which LongRoPE gives other frequencies to all the tokens of a pass."""
    text = text_config(config)
    rope = getattr(text, "rope_parameters", None) or getattr(text, "rope_scaling", None) or {}
    # A model with several kinds of layer has settings for each.
    for settings in (rope, *(value for value in rope.values() if isinstance(value, dict))):
        if "long_factor" in settings or "long_mscale" in settings:
            key = "original_max_position_embeddings"
            return int(settings.get(key) or getattr(text, key))
    return None


def longest_plain_row(config: Any, most: int) -> int:
    """How many tokens, up to `most`, a row of packed texts may have and still meet no limit."""
    limits = [getattr(text_config(config), key, None) for key in _ROW_LIMITS]
    return min(limit for limit in (most, length_threshold(config), *limits) if limit)


def shares_experts(config: Any) -> bool:
    """Whether a batch's tokens compete for room in the experts, as they may in NLLB-MoE."""
    return bool(getattr(config, "moe_eval_capacity_token_fraction", 1) < 1)
