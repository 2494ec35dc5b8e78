"""The forms that a hook can take, and what each is told about the forward pass.

A pass holds many texts, in rows or packed end to end, and a hook must not need to know which.

- A plain function gets all of the pass's states, and must treat each token alone.
- A `SparingHook` is a plain function that leaves the tokens with certain ids as they are.
- An `AnswerHook` is a plain function that is applied only to the tokens that the model generated.
- A `TokenHook` also gets each token's example, position and id.
- A `SentenceHook` gets one text at a time, and may do anything with it.

The last two may treat texts differently, so under them no texts share a prefix's states.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.errors import InputError, is_out_of_memory
from pipeline.models.sites import Hook, Site

PADDING = -1
"""The example and the position of a token that only fills a row."""


class SequenceSource(NamedTuple):
    """Where the tokens of one sequence come from. Whoever forms a batch gives one a sequence."""

    example: int
    positions: Sequence[int]
    """Each token's position in the example's whole prompt, from 0 and with any BOS.

    For a window of a long text, they are those that the tokens would have without windows.
    """


class PassTokens(NamedTuple):
    """What each token of a pass is. A hook gets each tensor in the shape `states.shape[:-1]`."""

    example: Tensor
    position: Tensor
    ids: Tensor


@dataclass(frozen=True)
class TokenHook:
    """A function of the states (..., width) and of what their tokens are.

    This one silences position 2 of example 5:

        def silence(states, tokens):
            is_target = (tokens.example == 5) & (tokens.position == 2)
            return states.masked_fill(is_target[..., None], 0)
    """

    function: Callable[[Tensor, PassTokens], Tensor]


@dataclass(frozen=True)
class SentenceHook:
    """A function that gets each sequence in turn, as (1, tokens, width)."""

    function: Hook


@dataclass(frozen=True)
class SparingHook:
    """A function that treats each token alone, and is not applied to those in `spared_ids`."""

    function: Hook
    spared_ids: Collection[int]


@dataclass(frozen=True)
class AnswerHook:
    """A function that treats each token alone, and is not applied to those of a prompt."""

    function: Hook


AnyHook = Hook | TokenHook | SentenceHook | SparingHook | AnswerHook


@dataclass(frozen=True, eq=False)
class ForwardPass:
    """What hooks may learn about the pass that is running."""

    ids: Tensor
    """Of the shape (rows, tokens)."""
    position_ids: Tensor | None
    """Given where sequences are packed. Without it, each row is one sequence."""
    sources: Sequence[SequenceSource] | None
    """One for each row, or one for each sequence that is packed into the only row."""
    generated: int = 0
    """How many tokens the model has generated so far. They are the last of each row."""

    @cached_property
    def tokens(self) -> PassTokens:
        """What each token is, in the shape (rows, tokens). Only a `TokenHook` pays for this."""
        if self.sources is None:
            raise ValueError("A TokenHook needs the `sources` of the sequences in each pass.")
        rows, row_length = self.ids.shape
        examples = torch.full((rows * row_length,), PADDING)
        positions = torch.full((rows * row_length,), PADDING)
        start = 0
        for source in self.sources:
            end = start + len(source.positions)
            examples[start:end] = source.example
            positions[start:end] = torch.as_tensor(source.positions)
            start = end if rows == 1 else start + row_length
        return PassTokens(examples.view_as(self.ids), positions.view_as(self.ids), self.ids)


def tells_texts_apart(hook: AnyHook) -> bool:
    """Tell whether a hook may treat one token differently in two texts that begin alike."""
    return isinstance(hook, TokenHook | SentenceHook)


def apply_hook(site: Site, hook: AnyHook, forward_pass: ForwardPass, states: Tensor) -> Tensor:
    """Apply a hook of any form to the states (..., width) of a whole pass.

    Raises:
        InputError: If the hook fails or changes the shape. The message names the site.
    """
    if isinstance(hook, SentenceHook):
        return _apply_by_sentence(site, hook.function, forward_pass, states)
    if isinstance(hook, SparingHook):
        return _apply_checked(site, partial(_apply_sparing, hook, forward_pass.ids), states)
    if isinstance(hook, AnswerHook):
        return _apply_checked(site, partial(_apply_to_answer, hook, forward_pass), states)
    if isinstance(hook, TokenHook):
        tokens = PassTokens(*(_align(values, states) for values in forward_pass.tokens))
        return _apply_checked(site, lambda states: hook.function(states, tokens), states)
    return _apply_checked(site, hook, states)


def _align(values: Tensor, states: Tensor) -> Tensor:
    """Bring one value a token from (rows, tokens) to the states' device and leading shape."""
    rows, row_length = values.shape
    # A model with sparse attention pads its rows to whole blocks.
    padding = states.shape[:-1].numel() // rows - row_length
    padded = torch.nn.functional.pad(values, (0, padding), value=PADDING)
    return padded.reshape(states.shape[:-1]).to(states.device)


def _apply_sparing(hook: SparingHook, ids: Tensor, states: Tensor) -> Tensor:
    ids = _align(ids, states)
    is_spared = torch.isin(ids, ids.new_tensor(list(hook.spared_ids)))
    return torch.where(is_spared[..., None], states, hook.function(states).to(states))


def _apply_to_answer(hook: AnswerHook, forward_pass: ForwardPass, states: Tensor) -> Tensor:
    rows, row_length = forward_pass.ids.shape
    if not forward_pass.generated:
        return states
    if forward_pass.generated >= row_length:
        return hook.function(states)
    # A model without a cache reads its prompt again at every step.
    is_generated = torch.arange(row_length) >= row_length - forward_pass.generated
    is_generated = _align(is_generated.expand(rows, -1), states)
    return torch.where(is_generated[..., None], hook.function(states).to(states), states)


def _apply_by_sentence(
    site: Site, function: Hook, forward_pass: ForwardPass, states: Tensor
) -> Tensor:
    """Cut the pass's states into its sequences, alter each, and join them again."""
    rows = states.reshape(len(forward_pass.ids), -1, states.shape[-1])
    if forward_pass.position_ids is None:
        sentences = rows.split(1)
    else:
        (positions,) = forward_pass.position_ids.cpu()
        starts = torch.nonzero(positions == positions[0]).flatten()
        sentences = rows.tensor_split(starts[1:], dim=1)

    altered_sentences = []
    for sentence in sentences:
        altered = _apply_checked(site, function, sentence)
        # In a pack, one sentence's NaN would spread to the others.
        if not altered.isfinite().all() and sentence.isfinite().all():
            raise InputError(
                f"The function at {site.kind} layer {site.layer} gave values that are not finite, "
                f"for a sentence of {sentence.shape[1]} tokens."
            )
        altered_sentences.append(altered)
    return torch.cat(altered_sentences, dim=1).reshape(states.shape)


def _apply_checked(site: Site, function: Hook, states: Tensor) -> Tensor:
    """Return `function(states)`, or raise an error that names the site."""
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
            f"that it was given, and returned {_describe(altered)}."
        )
    return altered.to(states)


def _describe(value: object) -> str:
    if isinstance(value, Tensor):
        return f"one of the shape {tuple(value.shape)}"
    return f"a value of the type {type(value).__name__}"
