"""Turns tokenized texts into vectors, at every site, layer and pooling in one pass.

`pooling.py` plans which tokens go into each output row. Here the model runs on batches of those
windows, and the rows that a batch finishes leave the device while the next batch runs. Unpooled
vectors take the same path, with a row for each token.
"""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.errors import InputError
from pipeline.models.hooks import SequenceSource
from pipeline.models.language_model import LanguageModel
from pipeline.models.packing import PrefixCache
from pipeline.models.sites import Site
from pipeline.models.tokenizing import Frame, Tokens
from pipeline.runtime.cuda import is_ampere_or_later
from pipeline.runtime.progress import share_of_work
from pipeline.vectors import tf32
from pipeline.vectors.delivery import Block, Delivery, NotFinite, Write
from pipeline.vectors.pooler import Pooler
from pipeline.vectors.pooling import (
    BatchIndex,
    PrefixGroup,
    Window,
    WindowPlan,
    give_each_token_a_row,
    group_by_prefix,
    plan_windows,
)
from pipeline.vectors.stored import View

LayersBySite = Mapping[str, Sequence[int]]

# A batch gives at most about this many numbers, which bounds the pinned memory that they pass
# through. Only a large model comes near it, on words or on very short texts.
_MAX_BATCH_FLOATS = 1_000_000_000


class Unpooled(NamedTuple):
    """The unpooled vectors of some texts or words, one after another."""

    stacks: dict[str, NDArray[np.float32]]
    """By kind of site, an array (layers, tokens, the site's width)."""
    offsets: NDArray[np.int64]
    """The tokens of text or word n lie from `offsets[n]` to `offsets[n + 1]`."""
    positions: NDArray[np.int64]
    """Each token's position in its whole prompt, from 0 and with any BOS, as a hook counts it."""


class _Piece(NamedTuple):
    """The plan for some of a call's texts, and the call's row at which its own rows start."""

    plan: WindowPlan
    first_row: int
    share: float = 1
    """Its share of the call's tokens, for a progress bar."""


class _PooledBatch(NamedTuple):
    """What one batch adds to the output rows, under one pooling."""

    pooler: Pooler
    tokens: BatchIndex
    totals: dict[str, Tensor]


class Extractor:
    """Computes vectors with one model. To a `TokenHook`, example n is the nth text of a call.

    Args:
        model: The model.
        allows_tf32: Whether a float32 model on CUDA may use TF32, where `tf32.py` finds it precise.
    """

    def __init__(self, model: LanguageModel, allows_tf32: bool = False) -> None:
        self.model = model
        self._allows_tf32 = allows_tf32 and not model.is_half and is_ampere_or_later(model.device)
        self._has_warned = False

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
        with self.model.with_tf32(self._may_use_tf32(sentences, frame, poolings, layers)):
            return self._collect(plan, poolings, layers)

    def stream(
        self,
        sentences: Sequence[Tokens],
        frame: Frame,
        poolings: Sequence[str],
        layers: LayersBySite,
        dtype: str,
        write: Write,
    ) -> bool:
        """Compute the same vectors, and give them to `write` in `dtype`, a batch at a time.

        The texts must be roughly sorted by length, as those of a dump are. A row without tokens is
        never written.

        Returns:
            Whether TF32 was used.
        """
        # Neighbours are written in one call. A CPU's shards are too small for that to matter.
        keeps_neighbours = self.model.budget.is_for_gpu
        parts = [slice(0, len(sentences))]
        # Texts in a template are planned together, to find the prefix that they share.
        if keeps_neighbours and not any(sentence.around for sentence in sentences):
            parts = self._cut_into_batches(sentences, frame)
        first_rows = [0, *accumulate(len(sentence.units) for sentence in sentences)]
        token_counts = [max(1, len(sentence.ids)) for sentence in sentences]
        token_total = max(1, sum(token_counts))

        def plan(part: slice) -> _Piece:
            windows = plan_windows(sentences[part], frame, poolings, self._looks_only_back)
            return _Piece(windows, first_rows[part.start], sum(token_counts[part]) / token_total)

        uses_tf32 = self._may_use_tf32(sentences, frame, poolings, layers)
        with self.model.with_tf32(uses_tf32):
            # Each part is planned only in its turn, while the device runs the one before.
            self._run_pieces(map(plan, parts), poolings, layers, dtype, write, keeps_neighbours)
        return uses_tf32

    def token_vectors(
        self, sentences: Sequence[Tokens], frame: Frame, layers: LayersBySite, pooling: str = "mean"
    ) -> Unpooled:
        """Compute the vectors of the tokens that `pooling` would pool, and leave them unpooled."""
        plan = plan_windows(sentences, frame, [pooling], self._looks_only_back)
        token_rows = give_each_token_a_row(plan, pooling)
        token_plan = WindowPlan(plan.windows, rows=len(token_rows.positions))
        with self.model.with_tf32(self._may_use_tf32(sentences, frame, [pooling], layers)):
            by_view = self._collect(token_plan, [pooling], layers)
        stacks = {view.site: stack for view, stack in by_view.items()}
        return Unpooled(stacks, token_rows.offsets, token_rows.positions)

    @property
    def _looks_only_back(self) -> bool:
        """Whether a token's states depend on nothing after it."""
        return self.model.card.causal and not self.model.needs_whole_sequences

    def _cut_into_batches(self, sentences: Sequence[Tokens], frame: Frame) -> list[slice]:
        """Cut texts into runs that each fill a batch. The one with the longest text comes first."""
        frame_length = len(frame.prefix) + len(frame.suffix)
        lengths = [max(1, len(sentence.ids) + frame_length) for sentence in sentences]
        parts: list[slice] = list(self.model.budget.map(lambda part: part, lengths, share=0))
        parts.sort(key=lambda part: -max(lengths[part]))
        return parts

    def _may_use_tf32(
        self,
        sentences: Sequence[Tokens],
        frame: Frame,
        poolings: Sequence[str],
        layers: LayersBySite,
    ) -> bool:
        """Try TF32 on a few of these texts. No earlier call has a say, so none changes a byte."""
        sample = tf32.sample_of(sentences) if self._allows_tf32 else []
        if not sample:
            return False
        plan = plan_windows(sample, frame, poolings, self._looks_only_back)
        with self.model.unaltered(), share_of_work(0):
            exact = self._collect(plan, poolings, layers)
            is_precise = False
            # What has just run exactly and fails now, fails for TF32's sake.
            with self.model.with_tf32(True), suppress(RuntimeError):
                rounded = self._collect(plan, poolings, layers)
                is_precise = tf32.worst_error(rounded, exact) <= tf32.TOLERANCE
        if not is_precise and not self._has_warned:
            print("TF32 would blur these vectors, so they get exact float32.", file=sys.stderr)
            self._has_warned = True
        return is_precise

    def _collect(
        self, plan: WindowPlan, poolings: Sequence[str], layers: LayersBySite
    ) -> dict[View, NDArray[np.float32]]:
        """Run a plan, and gather its rows in memory."""
        stacks = {}
        for kind, (layer_count, width) in self._stack_shapes(layers).items():
            for pooling in poolings:
                stacks[View(kind, pooling)] = np.zeros((layer_count, plan.rows, width), np.float32)

        def write(view: View, layer_index: int, rows: NDArray, vectors: NDArray) -> None:
            stacks[view][layer_index, rows] = vectors

        whole = [_Piece(plan, first_row=0)]
        self._run_pieces(whole, poolings, layers, "float32", write, keeps_neighbours=False)
        return stacks

    def _stack_shapes(self, layers: LayersBySite) -> dict[str, tuple[int, int]]:
        """Return, by kind of site, the number of its layers and the width that all must have."""
        self.model.require_sites(_list_sites(layers))
        shapes = {}
        for kind, numbers in layers.items():
            widths = sorted({self.model.site_shape(Site(kind, layer)).width for layer in numbers})
            if len(widths) > 1:
                raise InputError(
                    f"The site '{kind}' of this {self.model.card.architecture} has widths from "
                    f"{widths[0]} to {widths[-1]}. Choose layers of one width."
                )
            shapes[kind] = (len(numbers), widths[0])
        return shapes

    def _run_pieces(
        self,
        pieces: Iterable[_Piece],
        poolings: Sequence[str],
        layers: LayersBySite,
        dtype: str,
        write: Write,
        keeps_neighbours: bool,
    ) -> None:
        """Run all windows of each plan, and write each row once it is finished."""
        device = self.model.device
        self.model.batcher.resume_packing()
        try:
            with torch.inference_mode(), Delivery(device, dtype, write) as delivery:
                for piece in pieces:
                    plan, first_row, _ = piece
                    poolers = [Pooler(name, plan, device) for name in dict.fromkeys(poolings)]
                    for batch in self._pooled_batches(piece, poolers, layers, keeps_neighbours):
                        blocks: list[Block] = []
                        for pooler, tokens, totals in batch:
                            blocks += pooler.finished_blocks(tokens, totals)
                        delivery.send(blocks, first_row)
                    for pooler in poolers:
                        delivery.send(pooler.divided_blocks(), first_row)
        except NotFinite:
            raise self.model.not_finite() from None

    def _pooled_batches(
        self, piece: _Piece, poolers: list[Pooler], layers: LayersBySite, keeps_neighbours: bool
    ) -> Iterator[list[_PooledBatch]]:
        """Run the windows in batches that fit the device, sharing prefixes where that is right."""
        plan = piece.plan
        shapes = self._stack_shapes(layers).values()
        row_floats = len(poolers) * sum(layer_count * width for layer_count, width in shapes)
        shares_prefixes = self._looks_only_back and self.model.batcher.is_packing
        windows = list(plan.windows)
        groups = group_by_prefix(windows) if shares_prefixes else [PrefixGroup([], windows)]
        for group in groups:
            # A hook that counts or records its sentences must get them in their order.
            if not self.model.hooks_see_sentences:
                _order_for_batches(group, keeps_neighbours)
            prefix = PrefixCache(group.prefix_ids)
            run_batch = partial(self._run_batch, group.windows, poolers, layers, prefix)
            lengths = [len(window.ids) - len(group.prefix_ids) for window in group.windows]
            rows = plan.rows * len(group.windows) // max(1, len(windows))
            most_tokens = _MAX_BATCH_FLOATS * sum(lengths) // max(1, rows * row_floats)
            share = piece.share * len(group.windows) / max(1, len(windows))
            yield from self.model.budget.map(run_batch, lengths, most_tokens, share)

    def _run_batch(
        self,
        group: list[Window],
        poolers: list[Pooler],
        layers: LayersBySite,
        prefix: PrefixCache,
        part: slice,
    ) -> list[_PooledBatch]:
        """Run a slice of a group's windows, and pool their tokens in each way."""
        windows = group[part]
        sources = None
        if self.model.hooks_see_sentences:
            sources = [SequenceSource(window.example, window.positions()) for window in windows]
        else:
            windows.sort(key=_negative_length)
        prefix_length = len(prefix.ids)
        if prefix_length:
            batch = [window.ids[prefix_length:] for window in windows]
        else:
            # A slice would lose the token types of a pair.
            batch = [window.ids for window in windows]

        states = iter(self.model.states(batch, _list_sites(layers), prefix, sources))
        states_by_site = {kind: list(islice(states, len(layers[kind]))) for kind in layers}
        pooled = []
        for pooler in poolers:
            tokens = pooler.index(windows, prefix_length)
            if tokens:
                pooled.append(_PooledBatch(pooler, tokens, pooler.totals(tokens, states_by_site)))
        return pooled


def _list_sites(layers: LayersBySite) -> list[Site]:
    sites = []
    for kind, numbers in layers.items():
        sites += [Site(kind, layer) for layer in numbers]
    return sites


def _negative_length(window: Window) -> int:
    return -len(window.ids)


def _order_for_batches(group: PrefixGroup, keeps_neighbours: bool) -> None:
    """Order a group's windows. The longest comes first, so that its self-check covers the rest.

    Args:
        group: Its windows are reordered in place.
        keeps_neighbours: Whether to trust that they are roughly sorted, shortest first.
    """
    windows = group.windows
    if keeps_neighbours:
        windows.reverse()
    elif group.prefix_ids:
        # Windows that begin alike must meet in one batch, to share those tokens too.
        windows.sort(key=lambda window: window.ids)
    else:
        windows.sort(key=_negative_length)
    if windows:
        lengths = [len(window.ids) for window in windows]
        windows.insert(0, windows.pop(lengths.index(max(lengths))))
