"""Every layer's vectors from padded batches."""

from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray

BATCH = 32


def hidden_states(model: Any, tokenizer: Any, batch: list[str]) -> Any:
    """Gives each layer's states of one padded batch, as (sentences, tokens, width)."""
    encoded = tokenizer(batch, padding=True, return_tensors="pt")
    return model(**encoded, output_hidden_states=True, use_cache=False).hidden_states


@torch.inference_mode()
def first_and_mean(states: Callable[[list[str]], Any], tokenizer: Any, texts: list[str]) -> NDArray:
    """Pools each text by its first token, and by its mean without the special tokens.

    Args:
        states: Gives the `hidden_states` of a batch.
        tokenizer: The one that `states` uses.
        texts: They are batched in this order.

    Returns:
        Both poolings, as (2, layers, sentences, width).
    """
    parts = []
    for start in range(0, len(texts), BATCH):
        batch = texts[start : start + BATCH]
        encoded = tokenizer(
            batch, padding=True, return_tensors="pt", return_special_tokens_mask=True
        )
        mask = (encoded["attention_mask"] * (1 - encoded["special_tokens_mask"])).float()
        weights = (mask / mask.sum(1, keepdim=True))[:, None]
        pooled = [torch.stack([layer[:, 0], (weights @ layer)[:, 0]]) for layer in states(batch)]
        parts.append(torch.stack(pooled, 1))
    return torch.cat(parts, 2).numpy()
