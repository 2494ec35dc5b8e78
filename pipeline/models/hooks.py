"""Ways to apply a function to a pass's states: checked, sentence by sentence, or to some tokens."""

from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor

from pipeline.errors import InputError, is_out_of_memory
from pipeline.models.sites import Hook, Site


def keeping_shape(site: Site, function: Hook, states: Tensor) -> Tensor:
    """`function(states)`, with an error that names the site if it fails or changes the shape."""
    try:
        altered = function(states)
    except (RuntimeError, IndexError, InputError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"The function at {site.kind} layer {site.layer} failed on states of width "
            f"{states.shape[-1]}, in the shape {tuple(states.shape)}: {error}"
        ) from error
    if not isinstance(altered, Tensor) or altered.shape != states.shape:
        raise InputError(
            f"The function at {site.kind} layer {site.layer} must return a tensor of the shape "
            f"that it was given, and returned {_described(altered)}."
        )
    return altered.to(states)


def keeping_finite(site: Site, function: Hook, states: Tensor) -> Tensor:
    """In a pack, one sentence's NaN would spread to the others."""
    altered = function(states)
    if not altered.isfinite().all() and states.isfinite().all():
        raise InputError(
            f"The function at {site.kind} layer {site.layer} gave values that are not finite, "
            f"for a sentence of {states.shape[1]} tokens."
        )
    return altered


def _described(value: object) -> str:
    if isinstance(value, Tensor):
        return f"one of the shape {tuple(value.shape)}"
    return f"a value of the type {type(value).__name__}"


def sentence_by_sentence(function: Hook, states: Tensor, inputs: Mapping[str, Any]) -> Tensor:
    """Calls `function` on each sentence of a pass in turn, as (1, tokens, width).

    Args:
        function: May do anything with its sentence, such as alter one position.
        states: Those of the whole pass, as (..., width).
        inputs: The pass's arguments. With `position_ids` it is one row of packed sentences, and
            otherwise it has a sentence in each row.
    """
    by_row = states.reshape(len(inputs["input_ids"]), -1, states.shape[-1])
    if "position_ids" in inputs:
        (positions,) = inputs["position_ids"].cpu()
        starts = torch.nonzero(positions == positions[0]).flatten()
        sentences = by_row.tensor_split(starts[1:], dim=1)
    else:
        sentences = by_row.split(1)
    altered = [function(sentence) for sentence in sentences]
    return torch.cat(altered, dim=1).reshape(states.shape)


def sparing_tokens(
    function: Hook, spared_ids: Collection[int], states: Tensor, ids: Tensor
) -> Tensor:
    """`function(states)`, but for the tokens in `spared_ids`. `ids` is (rows, tokens)."""
    spared = torch.isin(ids, ids.new_tensor(list(spared_ids)))
    # A model with sparse attention pads to whole blocks.
    padding = states[..., 0].numel() // len(spared) - spared.shape[1]
    mask = torch.nn.functional.pad(spared, (0, padding)).reshape(*states.shape[:-1], 1)
    return torch.where(mask.to(states.device), states, function(states).to(states))
