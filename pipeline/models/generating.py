"""Lets a causal model answer prompts with transformers' `generate`, a batch at a time.

Each answer is the one that the model would give to its prompt alone. Prompts of any lengths share
a batch where a check shows that the model allows it. Otherwise only those of one length do.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby
from math import ceil
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from pipeline.errors import InputError
from pipeline.models.card import ModelCard
from pipeline.models.fast_kernels import agree
from pipeline.models.language_model import LanguageModel
from pipeline.models.prefill import Hooks, Prefill, has_plain_cache
from pipeline.models.quiet_loading import quiet_transformers
from pipeline.models.settings import Decoding
from pipeline.models.site_kinds import RESIDUAL
from pipeline.models.sites import Site
from pipeline.models.writing import Answer, NotFinite, Request, Writing
from pipeline.runtime.progress import share_of_work
from pipeline.schema import as_list

# A step reads one token a row, so a batch may hold this many times the tokens of a forward pass.
_BUDGET_MULTIPLE = 16
# Each row counts for at least this many tokens of the budget, since it has logits of its own.
_LEAST_ROW_COST = 8
_CHECK_TOLERANCE = 1e-4


def require_generative(card: ModelCard, name: str, purpose: str = "generate") -> None:
    """Refuse a model that cannot continue a text. `name` is what the user calls it."""
    if not card.causal:
        raise InputError(
            f"'{name}' cannot {purpose}: this {card.architecture} does not read from left to "
            "right. Use a causal language model."
        )


class Generator:
    """A model with its head and its tokenizer, which answers under the hooks that are in force."""

    def __init__(self, model: LanguageModel, tokenizer: Any) -> None:
        if not model.network.can_generate():
            raise InputError(f"transformers cannot generate with this {model.card.architecture}.")
        self.model = model
        self._tokenizer = tokenizer
        end_ids = model.network.generation_config.eos_token_id
        self._end_ids = set(as_list(tokenizer.eos_token_id if end_ids is None else end_ids))
        # The checkpoint's own settings, such as a repetition penalty, would change the answers.
        model.network.generation_config = GenerationConfig()

    @torch.inference_mode()
    def answer(
        self, requests: Sequence[Request], decoding: Decoding, variants: Sequence[Hooks] = ({},)
    ) -> list[list[Answer]]:
        """Answer every request under each variant, which is a further set of hooks.

        Returns:
            The answers by variant, and then in the order of the requests.
        """
        self.model.require_embedded(request.prompt for request in requests)
        order = sorted(range(len(requests)), key=lambda i: (len(requests[i].prompt), requests[i]))
        by_request: dict[int, Sequence[Answer]] = {}
        for group, pads in self._groups(order, requests, decoding):
            members = [requests[index] for index in group]
            answer_batch = partial(self._answer_batch, members, decoding, variants, pads)
            costs = [self._cost(request, decoding) for request in members]
            answers: list[Sequence[Answer]] = []
            share = len(members) / len(requests)
            for batch_answers in self.model.budget.map(answer_batch, costs, share=share):
                answers += zip(*batch_answers, strict=True)
            by_request |= dict(zip(group, answers, strict=True))
        return [
            [by_request[index][variant] for index in range(len(requests))]
            for variant in range(len(variants))
        ]

    def _cost(self, request: Request, decoding: Decoding) -> int:
        """Say how much of the budget for a batch one request takes."""
        tokens = len(request.prompt) + decoding.max_new_tokens
        return max(_LEAST_ROW_COST, ceil(tokens / _BUDGET_MULTIPLE))

    def _groups(
        self, order: list[int], requests: Sequence[Request], decoding: Decoding
    ) -> Iterator[tuple[list[int], bool]]:
        """Yield the requests that may share a batch, and whether such a batch is padded."""
        if self.model.hooks_see_sentences:
            for index in order:
                yield [index], False
            return
        threshold = self.model.length_threshold

        def group_of(index: int) -> int | None:
            length = len(requests[index].prompt)
            passes_threshold = threshold and length + decoding.max_new_tokens > threshold
            return None if self._can_pad and not passes_threshold else length

        for length, group in groupby(order, group_of):
            yield list(group), length is None

    def _answer_batch(
        self,
        requests: Sequence[Request],
        decoding: Decoding,
        variants: Sequence[Hooks],
        pads: bool,
        batch: slice,
    ) -> list[list[Answer]]:
        """Answer a slice of the requests under each variant."""
        skips_blocks = pads and len(variants) > 1 and self._can_skip_blocks
        answers = []
        for writing in self._write_each(requests[batch], decoding, variants, pads, skips_blocks):
            answers.append([answer for _, answer in sorted(writing.answers.items())])
        return answers

    def _write_each(
        self,
        requests: Sequence[Request],
        decoding: Decoding,
        variants: Sequence[Hooks],
        pads: bool,
        skips_blocks: bool,
    ) -> Iterator[Writing]:
        """Yield the finished `Writing` of one batch under each variant."""
        prompts = [request.prompt for request in requests]
        prefill = Prefill(self.model, prompts, decoding.max_new_tokens, variants, skips_blocks)
        for hooks in variants:
            writing = Writing(requests, decoding, self._tokenizer, self._end_ids, pauses=pads)
            cache = prefill.cache(hooks) if pads else None
            with self.model.altered(hooks), share_of_work(1, len(variants)):
                try:
                    self._write(writing, prefill.ids, prefill.mask, cache, decoding.max_new_tokens)
                except NotFinite:
                    raise self.model.not_finite() from None
            yield writing

    def _write(
        self, writing: Writing, ids: Tensor, mask: Tensor, cache: Any, max_new_tokens: int
    ) -> None:
        """Call `generate` until all answers have ended. Between calls, drop the rows that have."""
        while True:
            config = GenerationConfig(
                max_new_tokens=max_new_tokens - writing.steps, do_sample=False, use_cache=True
            )
            with self.model.hooking_every_pass(lambda: writing.steps), quiet_transformers([]):
                ids = self.model.network.generate(
                    input_ids=ids,
                    attention_mask=mask,
                    generation_config=config,
                    logits_processor=LogitsProcessorList([writing.choose]),
                    stopping_criteria=StoppingCriteriaList([writing.record]),
                    **({} if cache is None else {"cache": cache}),
                )
            open_rows = writing.open_rows()
            if not open_rows:
                return
            writing.rows = [writing.rows[row] for row in open_rows]
            ids = ids[open_rows]
            new_columns = ids.shape[1] - mask.shape[1]
            mask = torch.nn.functional.pad(mask[open_rows], (0, new_columns), value=1)
            cache.batch_select_indices(torch.tensor(open_rows, device=ids.device))

    @cached_property
    def _can_pad(self) -> bool:
        """Whether prompts that `Prefill` lays out give the logits that they give alone."""
        return self.model.fast_paths and self.model.holds_on_sample(partial(self._agrees, {}))

    @cached_property
    def _can_skip_blocks(self) -> bool:
        """Whether they still do where the lower half of the blocks are skipped."""
        hooks = {Site(RESIDUAL, self.model.card.layers // 2): torch.clone}
        try:
            self.model.require_alterable(*hooks)
        except InputError:
            return False
        return self.model.holds_on_sample(partial(self._agrees, hooks))

    def _agrees(self, hooks: Hooks, sample_ids: Tensor) -> bool:
        """Generate a token for a long and a short prompt, and compare with plain passes."""
        if not has_plain_cache(self.model):
            return False
        first, second = sample_ids[:, :4].tolist()
        prompts = [first + second, second]
        requests = [Request(prompt) for prompt in prompts]
        with share_of_work(0):
            (writing,) = self._write_each(requests, Decoding(max_new_tokens=1), [hooks], True, True)
        plain = [self.model.logits(sample_ids.new_tensor([prompt]))[0, -1] for prompt in prompts]
        return agree(list(writing.logits), plain, _CHECK_TOLERANCE)
