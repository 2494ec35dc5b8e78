"""What a model's config says of the ways in which one text could affect another in its batch."""

from typing import Any

from pipeline.models.config_facts import text_config

# Each of these limits counts tokens by their place in the row, and not in their own text.
_ROW_LIMITS = (
    "sliding_window",
    "window_size",
    "attention_chunk_size",
    "floor_scale",
    "max_position_embeddings",
)
_ORIGINAL_LENGTH = "original_max_position_embeddings"


def length_threshold(config: Any) -> int | None:
    """Return the length past which LongRoPE gives other frequencies to all the tokens of a pass.

    A model without LongRoPE has none.
    """
    config = text_config(config)
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    # A model with several kinds of layer has settings for each.
    settings_by_kind = [value for value in rope.values() if isinstance(value, dict)]
    for settings in (rope, *settings_by_kind):
        if "long_factor" in settings or "long_mscale" in settings:
            return int(settings.get(_ORIGINAL_LENGTH) or getattr(config, _ORIGINAL_LENGTH))
    return None


def longest_plain_row(config: Any, most: int) -> int:
    """Return how many tokens, up to `most`, a row of packed texts may have and meet no limit."""
    row_limits = [getattr(text_config(config), key, None) for key in _ROW_LIMITS]
    limits = [most, length_threshold(config), *row_limits]
    return min(limit for limit in limits if limit)


def shares_experts(config: Any) -> bool:
    """Tell whether a batch's tokens compete for room in the experts, as they may in NLLB-MoE."""
    return bool(getattr(config, "moe_eval_capacity_token_fraction", 1) < 1)
