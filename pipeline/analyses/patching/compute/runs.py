"""Runs a batch of prompts under many changes at once, and computes only what a change can reach.

A pass holds one copy of the batch for each change. It starts at the lowest layer that is changed,
from what the plain pass recorded. It also starts at the first token in which the clean and corrupt
prompts differ, from the keys and values of those before it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import torch
from accelerate.utils import recursively_apply
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.cache_utils import DynamicCache

from pipeline.analyses.patching.compute.alignment import UNPAIRED, AlignedPair, Side
from pipeline.models.blocks import block_places, count_blocks_below, substituting
from pipeline.models.fast_kernels import agree
from pipeline.models.language_model import LanguageModel
from pipeline.models.prefill import has_plain_cache, with_rows
from pipeline.models.site_kinds import RESIDUAL
from pipeline.models.sites import Site
from pipeline.models.variants import PLAIN, VariantRunner

Result = TypeVar("Result")
Changes = Mapping[Site, Callable[[Tensor], Tensor]]
"""Each maps a site's states (copies, rows, tokens, width) to those that take their place."""
# A batch leaves room in a pass for at least this many copies.
_LEAST_COPIES = 4
# A token whose keys and values are cached counts as this share of one that is computed.
_CACHED_TOKEN_COST = 1 / 8


class Shortcuts(NamedTuple):
    """What a pass may leave out."""

    shared_tokens: bool = False
    lower_blocks: bool = False


class LogProbabilities(NamedTuple):
    """Those of each prompt's two answers, as (copies, rows). A missing wrong answer has 0."""

    right: Tensor
    wrong: Tensor

    @property
    def measure(self) -> Tensor:
        return self.right - self.wrong


class PromptRun:
    """The clean or the corrupt prompts of a batch, from the token `start` on.

    Attributes:
        ids: As (rows, tokens), padded at the end, where a causal model cannot see it.
        columns: Of that shape. Padding, and a token without a partner, have `UNPAIRED`.
        partners: Of that shape, the index of each token's partner in the other run.
        states: By site, those of the plain pass, as (rows, tokens, width).
        plain: The measure of the plain pass, as (rows,).
    """

    def __init__(
        self,
        runner: VariantRunner,
        pairs: Sequence[AlignedPair],
        sides: Sequence[Side],
        sites: Sequence[Site],
        cache: DynamicCache | None,
        start: int,
        skips_blocks: bool,
    ) -> None:
        self._runner = runner
        self._model = runner.model
        self._cache = cache
        self.start = start
        self.ids = self._padded([side.ids for side in sides], sides[0].ids[-1])
        partners = self._padded([side.partners for side in sides], UNPAIRED)
        columns = self._padded([side.columns for side in sides], UNPAIRED)
        self.columns = columns.masked_fill(partners == UNPAIRED, UNPAIRED)
        self.partners = (partners - start).clamp(min=0)

        # Each row of this is a token to score: its prompt, its position, and the two answers.
        scored = []
        for row, (pair, side) in enumerate(zip(pairs, sides, strict=True)):
            first = len(side.ids) - start - len(pair.right)
            for offset, right in enumerate(pair.right):
                scored.append([row, first + offset, right, (pair.wrong or pair.right)[offset]])
        self._scored = torch.tensor(scored, device=self._model.device)
        self._has_wrong = bool(pairs[0].wrong)

        self.states: dict[Site, Tensor] = {}
        self._block_outputs: list[Any] = []
        with ExitStack() as stack, torch.no_grad():
            if skips_blocks:
                stack.enter_context(substituting(block_places(self._model), self._record_block))
            recorders = {site: partial(self._record_states, site) for site in sites}
            self.plain = self._run(recorders, copies=1).measure[0]

    @property
    def cost(self) -> int:
        """What one copy counts for in the budget of tokens."""
        return self.ids.numel() + int(len(self.ids) * self.start * _CACHED_TOKEN_COST)

    def under(self, changes: Changes, copies: int) -> LogProbabilities:
        """Run copies of the prompts under changes, which may treat each copy in its own way."""
        unchanged_blocks = min(count_blocks_below(self._model, site) for site in changes)
        if not (self._block_outputs and unchanged_blocks):
            return self._run(changes, copies)
        recorded = self._block_outputs[unchanged_blocks - 1]
        output = recursively_apply(lambda tensor: torch.cat([tensor] * copies), recorded)

        def skip(block: int, compute: Callable[[], Any], states: Tensor) -> Any:
            return output if block < unchanged_blocks else compute()

        with substituting(block_places(self._model), skip):
            return self._run(changes, copies)

    def _run(self, changes: Changes, copies: int) -> LogProbabilities:
        rows, tokens = self.ids.shape
        ids = self.ids.repeat(copies, 1)
        inputs: dict[str, Any] = {}
        if self._cache is not None:
            cache_rows = torch.arange(rows, device=ids.device).repeat(copies)
            inputs["cache"] = with_rows(self._cache, cache_rows)
            inputs["use_cache"] = True
            inputs["attention_mask"] = ids.new_ones(len(ids), self.start + tokens)

        def by_copy(change: Callable[[Tensor], Tensor], states: Tensor) -> Tensor:
            return change(states.reshape(copies, rows, tokens, -1)).reshape(states.shape)

        prompts, positions, right, wrong = self._scored.T
        copy_starts = rows * torch.arange(copies, device=ids.device)
        places = ((copy_starts[:, None] + prompts).flatten(), positions.repeat(copies))
        hooks = {site: partial(by_copy, change) for site, change in changes.items()}
        with self._model.altered(hooks):
            (logits,) = self._runner.logits(PLAIN, ids, places, **inputs)
        logs = logits.float().log_softmax(-1).unflatten(0, (copies, -1))

        scored = torch.arange(len(prompts), device=ids.device)
        is_of_row = (prompts[:, None] == torch.arange(rows, device=ids.device)).float()
        right_logs = logs[:, scored, right] @ is_of_row
        wrong_logs = logs[:, scored, wrong] @ is_of_row * self._has_wrong
        return LogProbabilities(right_logs, wrong_logs)

    def _record_states(self, site: Site, states: Tensor) -> Tensor:
        # Some models go on to add to this tensor in place.
        self.states[site] = states[0].clone()
        return states

    def _record_block(self, block: int, compute: Callable[[], Any], states: Tensor) -> Any:
        output = compute()
        self._block_outputs.append(recursively_apply(Tensor.clone, output))
        return output

    def _padded(self, rows: Sequence[Sequence[int]], padding: int) -> Tensor:
        tensors = [torch.tensor(row[self.start :]) for row in rows]
        return pad_sequence(tensors, True, padding).to(self._model.device)


class PairRuns(NamedTuple):
    """Both runs of one batch of pairs."""

    clean: PromptRun
    corrupt: PromptRun


class PairRunner:
    """Runs one model on pairs of prompts. Each shortcut is checked before its first use."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self._runner = VariantRunner(model)

    def in_batches(
        self, pairs: Sequence[AlignedPair], compute: Callable[[list[int]], Result]
    ) -> Iterator[tuple[list[int], Result]]:
        """Yield the indices of each batch of like pairs, with what `compute` gives for them."""
        shared = [pair.shared for pair in pairs]
        order = sorted(range(len(pairs)), key=lambda index: (shared[index], pairs[index].length))
        costs = []
        for index in order:
            cached = shared[index] if self._shortcuts.shared_tokens else 0
            costs.append(cached + _LEAST_COPIES * (pairs[index].length - cached))
        most = 1 if self._needs_whole_prompts(pairs) else None
        return self.model.budget.map(lambda part: (order[part], compute(order[part])), costs, most)

    def run(
        self, pairs: Sequence[AlignedPair], sites: Sequence[Site], latest_start: int | None = None
    ) -> PairRuns:
        """Make the plain passes of one batch.

        Args:
            pairs: The batch.
            sites: Where states are recorded.
            latest_start: The first token whose states are needed, even if the prompts share it.
        """
        self.model.require_embedded(side.ids for pair in pairs for side in pair[:2])
        self.model.require_embedded(pair.right + pair.wrong for pair in pairs)
        shortcuts = self._shortcuts
        start = 0
        if shortcuts.shared_tokens and not self._needs_whole_prompts(pairs):
            start = min(pair.shared for pair in pairs)
        if latest_start is not None:
            start = min(start, latest_start)
        runs = self._run_from(start, pairs, sites, shortcuts.lower_blocks)
        if not all(run.plain.isfinite().all() for run in runs):
            raise self.model.not_finite()
        return runs

    def _run_from(
        self, start: int, pairs: Sequence[AlignedPair], sites: Sequence[Site], skips_blocks: bool
    ) -> PairRuns:
        cache = None
        if start:
            cache = DynamicCache(config=self.model.network.config)
            ids = torch.tensor([pair.clean.ids[:start] for pair in pairs], device=self.model.device)
            # No logits are needed, so only one token's are asked for.
            first_token = (ids.new_zeros(1), ids.new_zeros(1))
            inputs: dict[str, Any] = {"cache": cache, "use_cache": True}
            with torch.no_grad():
                next(self._runner.logits(PLAIN, ids, first_token, **inputs))
        runs = []
        for sides in ([pair.clean for pair in pairs], [pair.corrupt for pair in pairs]):
            runs.append(PromptRun(self._runner, pairs, sides, sites, cache, start, skips_blocks))
        return PairRuns(*runs)

    def _needs_whole_prompts(self, pairs: Sequence[AlignedPair]) -> bool:
        """Tell whether later tokens, even those of padding, could change a token's states."""
        threshold = self.model.length_threshold
        is_past_threshold = threshold is not None and max(pair.length for pair in pairs) > threshold
        return self.model.hooks_see_sentences or is_past_threshold

    @cached_property
    def _shortcuts(self) -> Shortcuts:
        model = self.model
        if not model.fast_paths:
            return Shortcuts()
        checks_tokens = partial(self._agrees, 2, False)
        checks_blocks = partial(self._agrees, 0, True)
        return Shortcuts(
            shared_tokens=has_plain_cache(model) and model.holds_on_sample(checks_tokens),
            lower_blocks=model.holds_on_sample(checks_blocks),
        )

    def _agrees(self, start: int, skips_blocks: bool, sample: Tensor) -> bool:
        """Tell whether a shortcut changes nothing, on two sequences that share `start` tokens."""
        positions = tuple(range(sample.shape[1]))
        first, second = (Side(tuple(ids), positions, positions) for ids in sample.tolist())
        pair = AlignedPair(first, second, first.ids[:1], first.ids[1:2])
        site = Site(RESIDUAL, max(1, self.model.card.layers // 2))

        def change_last_token(states: Tensor) -> Tensor:
            changed = states.clone()
            changed[1, :, -1] = states[1, :, -1].roll(1, -1)
            return changed

        pairs = [pair, pair.swapped()]
        plain = self._run_from(0, pairs, [], skips_blocks=False).clean
        fast = self._run_from(start, pairs, [], skips_blocks).clean
        changes = {site: change_last_token}
        return agree(list(fast.under(changes, 2)), list(plain.under(changes, 2)))
