"""Turns tokenized texts into vectors, at every site, layer and pooling in one pass.

`pooling.py` plans which tokens go into each output row. Here the model runs on batches of those
windows, and each batch's tokens are added to their rows. Unpooled vectors take the same path,
with a row for each token.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag

from pipeline.errors import InputError
from pipeline.models.hooks import SequenceSource
from pipeline.models.language_model import LanguageModel
from pipeline.models.packing import PrefixCache
from pipeline.models.sites import Site
from pipeline.models.tokenizing import Frame, Tokens
from pipeline.runtime.device import indices_on
from pipeline.vectors.pooling import (
    PrefixGroup,
    Window,
    WindowPlan,
    give_each_token_a_row,
    group_by_prefix,
    plan_windows,
)
from pipeline.vectors.stored import View

LayersBySite = Mapping[str, Sequence[int]]


class TokenVectors(NamedTuple):
    """The unpooled vectors of some texts or words, one after another."""

    stacks: dict[str, NDArray[np.float32]]
    """By kind of site, an array (layers, tokens, the site's width)."""
    offsets: NDArray[np.int64]
    """The tokens of text or word n lie from `offsets[n]` to `offsets[n + 1]`."""
    positions: NDArray[np.int64]
    """Each token's position in its whole prompt, from 0 and with any BOS, as a hook counts it."""


class _PooledBatch(NamedTuple):
    """What one batch adds to the output rows, under one pooling."""

    pooling: str
    rows: list[int]
    """Each at most once."""
    token_counts: NDArray
    vectors: dict[str, Tensor]
    """By kind of site, the sums or maxima of the rows' tokens, as (layers, rows, width)."""


class _Accumulator:
    """The running sums or maxima of one pooling.

    They stay on the device until the end, so that the device never waits for a copy.
    """

    def __init__(
        self, pooling: str, rows: int, shapes: Mapping[str, tuple[int, int]], device: torch.device
    ) -> None:
        """Start from no tokens. `shapes` has the number of layers and the width of each site."""
        self._takes_maximum = pooling == "max"
        self._device = device
        self._token_counts = np.zeros(rows, np.float32)
        initial = -torch.inf if self._takes_maximum else 0.0
        self._totals = {
            kind: torch.full((layer_count, rows, width), initial, device=device)
            for kind, (layer_count, width) in shapes.items()
        }

    def add(self, batch: _PooledBatch) -> None:
        rows = indices_on(self._device, batch.rows)
        combine = torch.maximum if self._takes_maximum else torch.add
        for kind, totals in self._totals.items():
            totals[:, rows] = combine(totals[:, rows], batch.vectors[kind])
        self._token_counts[batch.rows] += batch.token_counts

    def finish(self) -> dict[str, NDArray[np.float32]]:
        """Return the means or maxima, by kind of site. A row without tokens is zero."""
        stacks = {}
        for kind, totals in self._totals.items():
            stack = totals.cpu().numpy()
            stack[:, self._token_counts == 0] = 0
            if not self._takes_maximum:
                stack /= np.maximum(self._token_counts, 1)[:, None]
            stacks[kind] = stack
        return stacks


class Extractor:
    """Computes vectors with one model. To a `TokenHook`, example n is the nth text of a call."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model

    def __call__(
        self,
        sentences: Sequence[Tokens],
        frame: Frame,
        poolings: Sequence[str],
        layers: LayersBySite,
    ) -> dict[View, NDArray[np.float32]]:
        """Compute one vector for each text, or for each of its words if it has them aligned.

        Args:
            sentences: The texts' own tokens.
            frame: The special tokens around each text that has no template.
            poolings: The ways to make one vector from a row's tokens.
            layers: By kind of site, the layers to read.

        Returns:
            Arrays (layers, rows, the site's width). A row without tokens is zero.
        """
        plan = plan_windows(sentences, frame, poolings, self._looks_only_back)
        return self._run_plan(plan, poolings, layers)

    def token_vectors(
        self, sentences: Sequence[Tokens], frame: Frame, layers: LayersBySite, pooling: str = "mean"
    ) -> TokenVectors:
        """Compute the vectors of the tokens that `pooling` would pool, and leave them unpooled."""
        plan = plan_windows(sentences, frame, [pooling], self._looks_only_back)
        token_rows = give_each_token_a_row(plan, pooling)
        token_plan = WindowPlan(plan.windows, rows=len(token_rows.positions))
        by_view = self._run_plan(token_plan, [pooling], layers)
        stacks = {view.site: stack for view, stack in by_view.items()}
        return TokenVectors(stacks, token_rows.offsets, token_rows.positions)

    @property
    def _looks_only_back(self) -> bool:
        """Whether a token's states depend on nothing after it."""
        return self.model.card.causal and not self.model.needs_whole_sequences

    def _run_plan(
        self, plan: WindowPlan, poolings: Sequence[str], layers: LayersBySite
    ) -> dict[View, NDArray[np.float32]]:
        """Run all windows of a plan, and pool their tokens into its rows."""
        self.model.require_sites(_list_sites(layers))
        shapes = {kind: self._stack_shape(kind, numbers) for kind, numbers in layers.items()}
        self.model.batcher.resume_packing()

        with torch.inference_mode():
            accumulators = {
                pooling: _Accumulator(pooling, plan.rows, shapes, self.model.device)
                for pooling in poolings
            }
            for batch in self._pooled_batches(plan.windows, layers):
                accumulators[batch.pooling].add(batch)
            stacks = {}
            for pooling, accumulator in accumulators.items():
                for kind, stack in accumulator.finish().items():
                    stacks[View(kind, pooling)] = stack

        for stack in stacks.values():
            if not all(np.isfinite(layer).all() for layer in stack):
                raise self.model.not_finite()
        return stacks

    def _stack_shape(self, kind: str, layers: Sequence[int]) -> tuple[int, int]:
        """Return the number of these layers, and the width that they must all have."""
        widths = sorted({self.model.site_shape(Site(kind, layer)).width for layer in layers})
        if len(widths) > 1:
            raise InputError(
                f"The site '{kind}' of this {self.model.card.architecture} has widths from "
                f"{widths[0]} to {widths[-1]}. Choose layers of one width."
            )
        return len(layers), widths[0]

    def _pooled_batches(
        self, windows: list[Window], layers: LayersBySite
    ) -> Iterator[_PooledBatch]:
        """Run the windows in batches that fit the device, sharing prefixes where that is right."""
        shares_prefixes = self._looks_only_back and self.model.batcher.is_packing
        groups = group_by_prefix(windows) if shares_prefixes else [PrefixGroup([], windows)]
        for group in groups:
            # A hook that counts or records its sentences must get them in their order.
            if not self.model.hooks_see_sentences:
                group.windows.sort(key=lambda window: -len(window.ids))
            run_batch = partial(
                self._run_batch, group.windows, layers, PrefixCache(group.prefix_ids)
            )
            lengths = [len(window.ids) - len(group.prefix_ids) for window in group.windows]
            for by_pooling in self.model.budget.map(run_batch, lengths):
                yield from by_pooling

    def _run_batch(
        self, group: list[Window], layers: LayersBySite, prefix: PrefixCache, part: slice
    ) -> list[_PooledBatch]:
        """Run a slice of a group's windows, and pool their tokens in each way."""
        windows = group[part]
        prefix_length = len(prefix.ids)
        if prefix_length:
            batch = [window.ids[prefix_length:] for window in windows]
        else:
            # A slice would lose the token types of a pair.
            batch = [window.ids for window in windows]
        sources = None
        if self.model.hooks_see_sentences:
            sources = [SequenceSource(window.example, window.positions()) for window in windows]

        states = iter(self.model.states(batch, _list_sites(layers), prefix, sources))
        states_by_site = {kind: list(islice(states, len(layers[kind]))) for kind in layers}
        return [
            self._pool(pooling, tokens_by_row, states_by_site)
            for pooling, tokens_by_row in _tokens_by_row(windows, prefix_length).items()
        ]

    def _pool(
        self, pooling: str, tokens_by_row: dict[int, list[int]], states: dict[str, list[Tensor]]
    ) -> _PooledBatch:
        """Take the sum or maximum of each row's tokens, in each layer's states (tokens, width)."""
        device = self.model.device
        token_counts = np.array([len(tokens) for tokens in tokens_by_row.values()])
        tokens = indices_on(device, list(chain.from_iterable(tokens_by_row.values())))
        starts = indices_on(device, np.cumsum(token_counts) - token_counts)
        mode = "max" if pooling == "max" else "sum"
        vectors = {}
        for kind, layers in states.items():
            pooled = [embedding_bag(tokens, layer.float(), starts, mode=mode) for layer in layers]
            vectors[kind] = torch.stack(pooled)
        return _PooledBatch(pooling, list(tokens_by_row), token_counts, vectors)


def _list_sites(layers: LayersBySite) -> list[Site]:
    sites = []
    for kind, numbers in layers.items():
        sites += [Site(kind, layer) for layer in numbers]
    return sites


def _tokens_by_row(windows: list[Window], prefix_length: int) -> dict[str, dict[int, list[int]]]:
    """Return, by pooling and output row, the indices of its tokens among a batch's states.

    The states hold one window after another, each without the shared prefix.
    """
    indices: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    shift = -prefix_length
    for window in windows:
        for pooling, bags in window.bags.items():
            for row, start, end in bags:
                indices[pooling][row] += range(shift + start, shift + end)
        shift += len(window.ids) - prefix_length
    return indices
