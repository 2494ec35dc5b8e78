"""Computes the keys and values of a batch of prompts once, for all that are generated from them.

A row is laid out as the opening that all prompts share, then padding, then the rest of its prompt.
The opening is computed for one row, and a prompt with several samples once. Under a hook, the
blocks below it keep what the plain model computed.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from accelerate.utils import recursively_apply
from torch import Tensor
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from pipeline.models.batch_effects import longest_plain_row
from pipeline.models.blocks import BlockSubstitute, block_places, count_blocks_below, substituting
from pipeline.models.hooks import AnswerHook, AnyHook
from pipeline.models.language_model import LanguageModel
from pipeline.models.pack_layout import common_prefix
from pipeline.models.sites import Site

Hooks = Mapping[Site, AnyHook]


class _PlainPass(NamedTuple):
    """What the model computed in one pass, without the hooks of any variant."""

    cache: DynamicCache
    outputs: dict[int, Any]
    """By a number of blocks that a variant skips, the output of the last of them."""


def has_plain_cache(model: LanguageModel) -> bool:
    """Tell whether the cache holds only keys and values, which are never changed in place."""
    layers = DynamicCache(config=model.network.config).layers
    return all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers)


class Prefill:
    """A batch of prompts, whose caches lack only each prompt's last token.

    Args:
        model: A model with `has_plain_cache`.
        prompts: Their tokens. They may repeat.
        new_tokens: The most that will be generated after each.
        variants: The sets of hooks under which caches will be asked for.
        skips_blocks: Whether this model's lower blocks may be skipped under a variant.

    Attributes:
        ids: The prompts as they are laid out, (prompts, tokens).
        mask: Of that shape too. It is 0 for padding.
    """

    def __init__(
        self,
        model: LanguageModel,
        prompts: Sequence[Sequence[int]],
        new_tokens: int,
        variants: Sequence[Hooks],
        skips_blocks: bool,
    ) -> None:
        self._model = model
        self._variants = variants
        self._skips_blocks = skips_blocks
        distinct = {prompt: row for row, prompt in enumerate(dict.fromkeys(map(tuple, prompts)))}
        self._rows = torch.tensor([distinct[tuple(prompt)] for prompt in prompts]).to(model.device)

        width = max(map(len, distinct))
        opening = len(common_prefix([prompt[:-1] for prompt in distinct]))
        if longest_plain_row(model.network.config, width + new_tokens) < width + new_tokens:
            # A sliding window would count padding that stands within a prompt.
            opening = 0
        ids = []
        mask = []
        for prompt in distinct:
            padding = [0] * (width - len(prompt))
            ids.append([*prompt[:opening], *padding, *prompt[opening:]])
            mask.append([1] * opening + padding + [1] * (len(prompt) - opening))
        self._distinct_ids = torch.tensor(ids, device=model.device)
        self._distinct_mask = torch.tensor(mask, device=model.device)
        self.ids = self._distinct_ids[self._rows]
        self.mask = self._distinct_mask[self._rows]

        whole_opening = (slice(0, 1), slice(0, opening))
        rests = (slice(0, len(distinct)), slice(opening, width - 1))
        self._parts = [part for part in (whole_opening, rests) if part[1].start < part[1].stop]

    def cache(self, hooks: Hooks) -> DynamicCache:
        """Return a cache of the caller's own, with a row for each prompt, under one variant."""
        if not self._parts:
            return DynamicCache(config=self._model.network.config)
        cache = self._altered_cache(hooks) if _prompt_sites(hooks) else self._plain_passes[-1].cache
        is_one_row = self._parts[-1][0].stop == 1
        return with_rows(cache, torch.zeros_like(self._rows) if is_one_row else self._rows)

    def _count_unchanged_blocks(self, hooks: Hooks) -> int:
        """Count the blocks that a variant takes from the plain passes."""
        sites = _prompt_sites(hooks)
        if not (self._skips_blocks and sites):
            return 0
        return min(count_blocks_below(self._model, site) for site in sites)

    @cached_property
    def _plain_passes(self) -> list[_PlainPass]:
        """One for each part of the prompts."""
        block_counts = {self._count_unchanged_blocks(hooks) for hooks in self._variants} - {0}
        passes = []
        cache = None
        for rows, columns in self._parts:
            outputs: dict[int, Any] = {}
            record = partial(_record_outputs, block_counts, outputs) if block_counts else None
            with self._substituting(record):
                cache = self._extended(cache, rows, columns)
            passes.append(_PlainPass(cache, outputs))
        return passes

    def _altered_cache(self, hooks: Hooks) -> DynamicCache:
        """Run the parts under the hooks, from the first block that they change."""
        unchanged_blocks = self._count_unchanged_blocks(hooks)
        cache = None
        for index, (rows, columns) in enumerate(self._parts):
            plain = self._plain_passes[index] if unchanged_blocks else None
            skip = partial(_skip_blocks, unchanged_blocks, plain.outputs) if plain else None
            with self._model.altered(hooks), self._substituting(skip):
                cache = self._extended(cache, rows, columns)
            if plain:
                cache.layers[:unchanged_blocks] = plain.cache.layers[:unchanged_blocks]
        assert cache is not None
        return cache

    def _substituting(self, substitute: BlockSubstitute | None) -> AbstractContextManager[None]:
        return substituting(block_places(self._model), substitute) if substitute else nullcontext()

    def _extended(self, opening: DynamicCache | None, rows: slice, columns: slice) -> DynamicCache:
        """Run one part of the prompts, after the opening if that was run. Return a new cache."""
        model = self._model
        if opening is None:
            cache = DynamicCache(config=model.network.config)
        else:
            cache = with_rows(opening, self._rows.new_zeros(rows.stop))
        mask = self._distinct_mask[rows, : columns.stop]
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, columns]
        # Models with ALiBi take no positions, and some cannot be spared the logits of every token.
        optional: dict[str, Any] = {"position_ids": positions, "logits_to_keep": 1}
        accepted = inspect.signature(model.network.forward).parameters
        inputs = {name: value for name, value in optional.items() if name in accepted}
        ids = self._distinct_ids[rows, columns]
        model.logits(ids, attention_mask=mask, cache=cache, use_cache=True, **inputs)
        return cache


def _prompt_sites(hooks: Hooks) -> list[Site]:
    """List the sites at which the hooks alter a prompt."""
    return [site for site, hook in hooks.items() if not isinstance(hook, AnswerHook)]


def with_rows(cache: DynamicCache, rows: Tensor) -> DynamicCache:
    """Return a new cache of these rows, which may repeat."""
    selected = copy(cache)
    selected.layers = [copy(layer) for layer in cache.layers]
    selected.batch_select_indices(rows)
    return selected


def _record_outputs(
    block_counts: set[int],
    outputs: dict[int, Any],
    block: int,
    compute: Callable[[], Any],
    states: Tensor,
) -> Any:
    """Compute a block, and copy its output into `outputs` if a variant starts after it."""
    output = compute()
    if block + 1 in block_counts:
        outputs[block + 1] = recursively_apply(Tensor.clone, output)
    return output


def _skip_blocks(
    count: int, outputs: dict[int, Any], block: int, compute: Callable[[], Any], states: Tensor
) -> Any:
    """Let each of the first `count` blocks give what the last of them gave in the plain pass."""
    return recursively_apply(Tensor.clone, outputs[count]) if block < count else compute()
